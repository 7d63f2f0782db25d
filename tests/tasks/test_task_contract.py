"""What every target and every prediction type must do."""

import json

import numpy as np
import pandas as pd
import pytest

from kaggle_blend.errors import BlendError
from kaggle_blend.tasks import targets
from kaggle_blend.tasks.codecs import TARGETS, task_from_json, task_to_json, usual_task
from kaggle_blend.tasks.distributions import Quantiles, ValueAndSpread
from kaggle_blend.tasks.ground_truth import GroundTruth, group_means
from kaggle_blend.tasks.prediction_types import LogValues, OrdinalValues, Scores
from kaggle_blend.tasks.task import Task

NAN = np.nan
# Each target, and answers for it. The last row is unknown wherever a row can be.
ANSWERS = {
    "regression": (targets.Continuous(("a", "b")), {"a": [1.5, 2, NAN, NAN], "b": [0.0, NAN, 3, NAN]}),
    "binary": (targets.Binary(("a",), ("no", "yes")), {"a": ["yes", "no", "yes", None]}),
    "multiclass": (targets.Multiclass(("a",), ("x", "y", "z")), {"a": ["z", "x", "y", None]}),
    "ordinal": (targets.Ordinal(("a",), (1, 2, 5)), {"a": [5, 1, 2, NAN]}),
    "one_hot": (targets.OneHot(("t",), ("b", "a")), {"b": [0, 1, 0, NAN], "a": [1, 0, 1, NAN]}),
    "soft_classes": (targets.SoftClasses(("t",), ("b", "a")), {"b": [0.25, 1, 0, NAN], "a": [0.75, 0, 1, NAN]}),
    "soft_binary": (targets.SoftBinary(("a",), (0, 1)), {"a": [0.2, 1, 0, NAN]}),
    "label_sets": (targets.LabelSets(("2", "10"), (0, 1), "tags", "|"), {"tags": ["2|10", "10", "", "2"]}),
    "relevance": (targets.Relevance(("a",)), {"a": [0.0, 2, 1, NAN]}),
    "survival": (targets.Survival(("time",), (), "died"), {"time": [3.0, 1, 2, NAN], "died": [0.0, 1, 1, NAN]}),
}
TWO = targets.Continuous(("a", "b"))
PREDICTIONS = [
    *(usual_task(target).prediction for target, _ in ANSWERS.values()),
    LogValues(TWO),
    Scores(TWO, order_only=False),
    Quantiles(TWO, (0.1, 0.5, 0.9)),
    ValueAndSpread(TWO),
    OrdinalValues(ANSWERS["ordinal"][0]),
]


def test_every_target_has_an_example():
    assert {kind: type(target) for kind, (target, _) in ANSWERS.items()} == {k: v[0] for k, v in TARGETS.items()}


@pytest.mark.parametrize("kind", ANSWERS)
def test_a_target_gives_back_its_answers_and_knows_the_empty_ones(kind):
    target, answers = ANSWERS[kind]
    frame = pd.DataFrame(answers)
    y = target.encode(frame)
    decoded = target.decode(y)
    assert tuple(decoded) == target.columns == tuple(frame)
    assert (
        decoded.astype(object).fillna("?").to_numpy().tolist() == frame.astype(object).fillna("?").to_numpy().tolist()
    )
    assert y.reshape(4, -1).shape[1] == len(target.y_columns)
    truth = GroundTruth(usual_task(target), y)
    assert len(truth.scored) == (4 if kind == "label_sets" else 3)
    strata = target.strata(y)
    assert strata is None or (strata.shape == (4,) and strata.min() >= 0)


@pytest.mark.parametrize("kind", ANSWERS)
def test_plain_rows_weigh_as_much_as_the_rows_that_they_stand_for(kind):
    target, answers = ANSWERS[kind]
    for own in GroundTruth(usual_task(target), target.encode(pd.DataFrame(answers))).by_target():
        plain = own.task.target.plain(own.scored.y)
        rows = np.arange(len(plain.y)) if plain.rows is None else plain.rows
        assert plain.y.ndim == 1 and np.allclose(np.bincount(rows, plain.weight), np.ones(len(own.scored)))


def test_label_sets_sort_numbers_as_numbers_and_ignore_stray_spaces():
    cells = pd.Series(["10, 2", "2,", None, "1"], index=[7, 5, 3, 1], name="tags")
    target = targets.LabelSets.of(cells, ",")
    assert target.names == ("1", "2", "10")
    assert target.encode(cells.to_frame()).tolist() == [[0, 1, 1], [0, 1, 0], [0, 0, 0], [1, 0, 0]]


def test_without_censoring_a_survival_score_is_the_share_that_lived_longer_less_the_share_that_did_not():
    time = np.random.default_rng(0).integers(0, 9, 50).astype(float)
    scores = targets.Survival().plain(np.column_stack([time, np.ones(50)])).y
    assert np.allclose(scores, np.sign(time - time[:, None]).mean(axis=1))


def valid_values(prediction, rows=6):
    values = np.sort(np.random.default_rng(0).uniform(0.1, 0.9, (rows, prediction.width)), axis=1)
    return values / values.sum(axis=1, keepdims=True) if prediction.has_class_columns else values


@pytest.mark.parametrize("prediction", PREDICTIONS, ids=lambda one: f"{type(one).__name__}-{one.target}")
def test_a_prediction_type_is_consistent(prediction):
    values = valid_values(prediction)
    prediction.validate("'m'", values, (values.min(), values.max()))
    encoded = prediction.encode(values)
    assert np.allclose(prediction.to_model(prediction.decode(encoded)), values)
    assert np.allclose(prediction.average([values, values]), values)
    columns = np.arange(prediction.width)
    assert np.concatenate([columns[one.columns] for one in prediction.outputs]).tolist() == columns.tolist()
    for one in prediction.outputs:
        assert np.allclose(one.prediction.encode(values[:, one.columns]), encoded[:, one.columns])
        assert set(columns[one.columns]) <= set(columns[prediction.columns_of(one.target)])
    for index in range(len(prediction.target.names)):
        assert len(columns[prediction.columns_of(index)]) == prediction.single(index).width
    target, answers = next(pair for pair in ANSWERS.values() if pair[0] == prediction.target)
    assert prediction.expected(target.encode(pd.DataFrame(answers))).shape == prediction.point(values[:4]).shape


@pytest.mark.parametrize("prediction", PREDICTIONS[:-1], ids=lambda one: f"{type(one).__name__}-{one.target}")
def test_a_task_is_read_as_it_was_written(prediction):
    task = Task(prediction)
    assert task_from_json(json.loads(json.dumps(task_to_json(task))), prediction.in_log_space) == task


def test_an_unknown_task_is_refused():
    with pytest.raises(BlendError, match=r"'boxes'.*Upgrade"):
        task_from_json({"kind": "boxes", "targets": ["a"], "classes": []})


@pytest.mark.parametrize(
    ("prediction", "spoil", "message"),
    [
        (usual_task(ANSWERS["binary"][0]).prediction, lambda v: 5 * v, "should hold probabilities"),
        (usual_task(ANSWERS["one_hot"][0]).prediction, lambda v: v / 2, "add up to 0.5"),
        (Quantiles(TWO, (0.1, 0.9)), lambda v: v[:, ::-1], "in the order 'a_0.1', 'a_0.9'"),
        (ValueAndSpread(TWO), lambda v: v - 1, "must be above 0"),
    ],
)
def test_values_of_another_type_are_refused(prediction, spoil, message):
    values = spoil(valid_values(prediction))
    with pytest.raises(BlendError, match=message):
        prediction.validate("'m'", values, (values.min(), values.max()))


def test_a_unit_is_averaged_and_scored_once():
    units = np.array([2, 0, 2, 0, 5])
    truth = GroundTruth(usual_task(targets.Continuous()), np.array([1.0, 2, 1, 2, 3]), units=units)
    assert truth.scored.y.tolist() == [1, 2, 3]
    assert group_means(np.arange(5.0)[:, None], units)[:, 0].tolist() == [1, 2, 1, 2, 4]
