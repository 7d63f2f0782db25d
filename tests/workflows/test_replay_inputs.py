"""Fresh predictions: how their rows are matched, and which slips are noticed."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from simulation import competition, library, write
from sklearn.linear_model import Ridge

import kaggle_blend as kb
from kaggle_blend.audit.fresh import check_fresh
from kaggle_blend.ensemble.summaries import sample_of, summarize
from kaggle_blend.tasks.distributions import Quantiles, ValueAndSpread
from kaggle_blend.tasks.prediction_types import ClassProbabilities, Probabilities, Scores, Values
from kaggle_blend.tasks.targets import Binary, Continuous, Multiclass, Survival

pytestmark = pytest.mark.filterwarnings("error::kaggle_blend.BlendWarning")

BINARY, VALUES = Probabilities(Binary(classes=(0, 1))), Values(Continuous())
SHAPES = {
    "offset": (VALUES, lambda z: 10 + z),
    "centred": (VALUES, lambda z: z),
    "skewed": (VALUES, np.exp),
    "balanced": (BINARY, expit),
    "rare": (BINARY, lambda z: expit(z - 4)),
    "classes": (
        ClassProbabilities(Multiclass(classes=(0, 1, 2))),
        lambda z: softmax(z * [-1, 0, 1] + [1, 0, -1], axis=1),
    ),
    "risks": (Scores(Survival()), lambda z: 2 * z),
    "hazards": (Scores(Survival()), np.exp),
    "margins": (BINARY, lambda z: 2 * z - 1),
    "quantiles": (Quantiles(Continuous(), (0.1, 0.5, 0.9)), lambda z: 20 + z + [-1, 0, 1]),
    "spread": (ValueAndSpread(Continuous()), lambda z: np.hstack([20 + z, 3 * np.exp(z / 4)])),
}


def predictions(shape, rows, seed, shift=0.0, spread=1.0):
    random = np.random.default_rng(seed)
    signal = shift + spread * random.normal(size=(rows, 1))
    noises = {"a": 0.2, "b": 0.3, "c": 0.3, "d": 0.9}
    return {name: SHAPES[shape][1](signal + noise * random.normal(size=(rows, 1))) for name, noise in noises.items()}


def checked(shape, fresh):
    prediction = SHAPES[shape][0]
    before = summarize({name: sample_of(p, prediction) for name, p in predictions(shape, 600, 1000).items()}, folds=5)
    return check_fresh(fresh, before, prediction)


def doubts(shape, fresh):
    return {finding.model: finding.message for finding in checked(shape, fresh)[1]}


@pytest.mark.parametrize("shape", SHAPES)
def test_honest_rows_raise_no_alarm(shape):
    for seed, rows in enumerate((1, 3, 8, 30, 500, 5000)):
        for shift, spread in ((0, 1), (0.5, 1.2), (-0.5, 0.8)):
            assert not doubts(shape, predictions(shape, rows, seed, shift, spread)), (rows, shift)


SLIPS = [
    *((shape, np.log1p, "log scale") for shape in ("offset", "skewed")),
    ("skewed", np.log, "log scale"),
    *((shape, lambda p: 5 * p, "sum over folds") for shape in ("offset", "centred", "skewed", "rare")),
    ("centred", lambda p: 10 * p, "sum over folds"),
    ("rare", lambda p: p / 5, "divided"),
    ("offset", lambda p: 0 * p + 10, "is constant"),
    ("offset", lambda p: np.r_[p[:200], 0 * p[200:]], "reached every row"),
    ("balanced", np.round, "hard labels"),
    ("classes", lambda p: np.eye(3)[p.argmax(axis=1)], "hard labels"),
    ("balanced", lambda p: 1 - p, "swapped"),
    ("rare", lambda p: 1 - p, "other class"),
    ("classes", lambda p: p[:, ::-1], "swapped"),
    ("offset", lambda p: p[::-1], "another order"),
    *((shape, np.negative, "sign") for shape in ("risks", "hazards")),
    *((shape, expit, "probabilities for logits") for shape in ("risks", "margins")),
    ("balanced", lambda p: (p.argsort(axis=0).argsort(axis=0) + 1) / len(p), "ranks"),
    ("hazards", np.log, "log scale"),
    ("quantiles", lambda p: 5 * p, "sum over folds"),
    ("spread", lambda p: p ** [1, 2], "variance"),
    ("spread", lambda p: p[:, ::-1], "swapped"),
]


@pytest.mark.parametrize(("shape", "slip", "words"), SLIPS)
def test_a_slip_is_named_with_its_model(shape, slip, words):
    fresh = predictions(shape, 600, 0)
    found = doubts(shape, fresh | {"b": slip(fresh["b"])})
    assert list(found) == ["b"]
    assert words in found["b"]


@pytest.mark.parametrize("spoilt", ["b", "abcd"])
@pytest.mark.parametrize(
    ("shape", "slip"), [("offset", lambda p: 5 * p), ("centred", lambda p: 5 * p), ("offset", np.log1p)]
)
def test_a_plain_slip_is_undone_on_rows_never_seen(shape, slip, spoilt):
    fresh = predictions(shape, 600, 0)
    mended, findings = checked(shape, fresh | {name: slip(fresh[name]) for name in spoilt})
    assert [(finding.model, finding.action) for finding in findings] == [(name, "repaired") for name in spoilt]
    assert np.hstack(list(mended.values())) == pytest.approx(np.hstack(list(fresh.values())))


@pytest.mark.parametrize("slip", [lambda p: p[::-1], lambda p: 0 * p + 10, lambda p: 10 * p])
def test_a_plain_slip_with_no_repair_is_an_error(slip):
    fresh = predictions("offset", 600, 0)
    findings = checked("offset", fresh | {"b": slip(fresh["b"])})[1]
    assert [(finding.model, finding.action) for finding in findings] == [("b", "error")]


@pytest.mark.parametrize("shape", SHAPES)
def test_strong_drift_is_neither_repaired_nor_stopped(shape):
    for shift, spread in ((1.2, 1), (-1.6, 1), (3, 1), (0, 2), (0, 0.3)):
        findings = checked(shape, predictions(shape, 600, 0, shift, spread))[1]
        assert {finding.action for finding in findings} <= {"warning"}, (shift, spread)


def test_slips_in_every_model_and_between_models():
    fresh = predictions("skewed", 600, 0)
    assert set(doubts("skewed", {name: np.log1p(p) for name, p in fresh.items()})) == set(fresh)
    assert set(doubts("skewed", fresh | {"a": fresh["d"], "d": fresh["a"]})) == {"a", "d"}
    assert "same predictions as 'a'" in doubts("skewed", fresh | {"b": fresh["a"]})["b"]
    same = predictions("skewed", 600, 1000)
    assert set(doubts("skewed", same | {"b": same["c"], "c": same["b"]})) == {"b", "c"}


@pytest.mark.parametrize("test_rows", [3, 300])
def test_a_lower_levels_input_is_checked_and_the_submission_still_written(test_rows):
    comp, made = competition("regression", "rmsle", test_rows=test_rows)
    comp.blend("mean", models="m[01]").save("low")
    saved = kb.load_blend(comp.blend("mean", models=["low", "m2"]).save("top"))
    saved.predict(library("regression", seed=1).test)
    with pytest.warns(kb.BlendWarning, match="'m0'.*log") as caught:
        saved.to_csv(test=made.test | {"m0": np.log1p(made.test["m0"])}, ids="data/test.csv")
    assert (len(caught), len(pd.read_csv("submission.csv"))) == (1, test_rows)


def test_repeated_ids_are_warned_of():
    blend = competition(models=2)[0].blend("mean")
    fresh = {"m0": [0.25, 0.5], "m1": [0.25, 1]}
    for given in ({"test": fresh, "ids": [7, 7]}, {"test": pd.DataFrame({"id": [7, 7], **fresh})}):
        with pytest.warns(kb.BlendWarning, match="ids repeat"):
            assert blend.to_csv(**given).read_text() == "id,target\n7,0.25\n7,0.75\n"


LAYOUTS = {
    "other case": lambda frame: frame.rename(columns={"id": "ID"}),
    "named index": lambda frame: frame.set_index("id"),
    "unnamed index": lambda frame: frame.set_index("id").rename_axis(None),
    "polars": lambda frame: pytest.importorskip("polars").from_pandas(frame),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_fresh_rows_and_features_are_joined_on_the_id(layout):
    comp, made = competition("regression", models=2)
    blend = comp.blend(Ridge(), features="x")
    wanted, frame = blend.to_csv("wanted.csv").read_text(), comp.test.assign(**made.test)

    def shuffled(seed, *columns):
        return layout(frame[["id", *columns]].sample(frac=1, random_state=seed))

    for test in (shuffled(0, "m1", "m0"), {"m0": shuffled(1, "m0"), "m1": shuffled(2, "m1")}):
        assert blend.to_csv(test=test, ids="data/test.csv", features=shuffled(3, "x")).read_text() == wanted
    test = {"m0": layout(frame[["id", "m0"]]), "m1": shuffled(2, "m1")}
    assert blend.predict(test, features=shuffled(3, "x")) == pytest.approx(blend.test)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_blend_of_frames_is_joined_on_the_id(layout):
    made = library("regression", models=2)
    wanted = kb.blend(made.oof, made.y, metric="rmse", method="slsqp")
    frame = pd.DataFrame({"id": 100 + np.arange(600), "y": made.y, **made.oof})
    oof = layout(frame[["id", "m0", "m1"]].sample(frac=1, random_state=0))
    found = kb.blend(oof, layout(frame[["id", "y"]]), metric="rmse", method="slsqp")
    assert found.oof == pytest.approx(wanted.oof)
    assert found.models == ["m0", "m1"]


@pytest.mark.parametrize(("name", "first"), [("row_id", 700), ("Unnamed: 0", 700), ("index", 700), ("rowIndex", 1)])
def test_ids_under_another_name_and_row_numbers_order_fresh_rows(name, first):
    comp, made = competition("regression", models=2)
    blend = comp.blend("mean")
    frame = pd.DataFrame(made.test | {name: first + np.arange(300)}).sample(frac=1, random_state=0, ignore_index=True)
    wanted = blend.to_csv("wanted.csv").read_text()
    for test in (frame, {model: frame[[name, model]] for model in made.test}):
        for ids in ("data/test.csv", comp.test):
            assert blend.to_csv(test=test, ids=ids).read_text() == wanted


def test_an_order_that_cannot_be_told_is_refused():
    comp, made = competition(models=2)
    blend, frame = comp.blend("mean"), comp.test.assign(**made.test).sample(frac=1, random_state=0)
    with pytest.raises(kb.BlendError, match="another order"):
        blend.to_csv(test=frame[["m0", "m1"]], ids="data/test.csv")
    with pytest.raises(kb.BlendError, match="y has no ids"):
        kb.blend({"a": frame[["id", "m0"]], "b": frame[["id", "m1"]][::-1]}, made.y_test, metric="auc")
    written = pd.read_csv(blend.to_csv(test=frame[["m0", "m1"]], ids=frame["id"]))
    assert written.sort_values("id")["target"].to_numpy() == pytest.approx(blend.test)


def test_a_slip_that_all_models_share_is_seen_on_the_rows_that_the_blend_was_made_for():
    comp, made = competition("binary", "auc", models=2)
    saved = kb.load_blend(comp.blend("mean").save("final"))
    with pytest.warns(kb.BlendWarning, match="other class"):
        assert saved.predict({name: 1 - values for name, values in made.test.items()}) == pytest.approx(saved.test)
    with pytest.raises(kb.BlendError, match=r"by 0\.9"):
        saved.predict({name: 0.9 * values for name, values in made.test.items()})
    with pytest.raises(kb.BlendError, match="under other ids"):
        saved.to_csv(test={name: values[::-1] for name, values in made.test.items()}, ids="data/test.csv")


def test_rows_that_groupby_has_reordered_are_not_taken_by_position():
    comp, made = competition("regression", "rmse", models=2)
    saved = kb.load_blend(comp.blend("mean").save("final"))

    def by_segment(models):
        return {
            name: pd.Series(own).groupby(np.arange(len(own)) % 2).apply(lambda part: part)
            for name, own in models.items()
        }

    with pytest.raises(kb.BlendError, match="another order"):
        saved.to_frame(test=by_segment(made.test), ids="data/test.csv")
    with pytest.raises(kb.BlendError, match="different orders"):
        kb.blend(by_segment(made.oof), pd.Series(comp.y.to_numpy()), metric="rmse")
    with pytest.raises(kb.BlendError, match="another order"):
        saved.to_frame(test={name: pd.Series(own) for name, own in made.test.items()}, ids=comp.test[::-1])


def test_ids_that_pandas_read_as_numbers_get_their_zeros_back():
    ids = [f"{number:05d}" for number in range(30)]
    comp = kb.init(write({"id": ids[:20], "y": np.arange(20.0)}, {"id": ids[20:]}), metric="rmse")
    comp.save("a", oof=np.arange(20.0) + np.arange(20) % 3, test=np.arange(10.0))
    saved = kb.load_blend(comp.blend().save("final"))
    path = saved.to_csv(test={"a": np.arange(10.0)}, ids=pd.read_csv("data/test.csv"))
    assert pd.read_csv(path, dtype=str)["id"].tolist() == ids[20:]
