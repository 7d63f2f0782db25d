"""`explain` finds what was planted, and nothing else."""

import json

import numpy as np
import pytest
import shapes_simulation
from made_data import explained, start, table
from scipy.special import expit
from sklearn.ensemble import ExtraTreesRegressor

import kaggle_blend as kb
from kaggle_blend.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")


def test_a_perfect_model_has_its_shares_and_nothing_else():
    frame, _ = table()
    found = explained(frame, 2 * frame.a + frame.b)
    assert found.importance[["a", "b", "junk", "shop"]].tolist() == pytest.approx([0.8, 0.2, 0, 0], abs=0.05)
    assert found.imitation > 0.95 and found.slices.empty and found.missed.empty
    assert found.error == pytest.approx(((frame.y - 2 * frame.a - frame.b)[:1_000] ** 2).mean(), 1e-5)


@pytest.mark.parametrize("as_text", [False, True])
def test_codes_are_seen(as_text):
    frame, random = table(6_000)
    code = random.integers(0, 300, 6_000)
    effect = 3 * random.normal(size=300)[code]
    frame = frame.assign(code=[f"k{one}" for one in code] if as_text else 10**9 + code, y=frame.y + effect)
    assert explained(frame, 2 * frame.a + frame.b + effect).importance.index[0] == "code"
    assert list(explained(frame, 2 * frame.a + frame.b, artifacts="blind").missed.index) == ["code"]


def test_a_missed_column_and_a_missed_pair():
    frame, _ = table(6_000)
    assert explained(frame, 2 * frame.a).missed.to_dict() == {"b": pytest.approx(0.5, abs=0.1)}
    frame["y"] += frame.a * frame.junk
    assert set(explained(frame, 2 * frame.a + frame.b, artifacts="pair").missed.index) == {"a", "junk"}


def test_columns_that_move_together_give_one_slice():
    frame, random = table(6_000)
    frame = frame.assign(twin=2 * frame.junk + 1, y=frame.y + 3 * (frame.junk > 0.85) * random.normal(size=6_000))
    assert explained(frame, 2 * frame.a + frame.b).slices["column"].tolist() == ["junk"]


def test_the_worst_slices_are_a_level_and_a_range():
    frame, random = table(6_000)
    frame["y"] += (3 * (frame.shop == "east") + 2 * (frame.junk > 0.85)) * random.normal(size=6_000)
    first, second = explained(frame, 2 * frame.a + frame.b).slices.itertuples()
    errors = ((frame.y - 2 * frame.a - frame.b) ** 2)[:3_000][frame.shop[:3_000] == "east"]
    assert (first.column, first.value, first.rows) == ("shop", "east", len(errors))
    assert first.error == pytest.approx(errors.mean(), 1e-5) and 1 < first.at_least < first.ratio
    assert second.column == "junk" and float(second.value.split()[0]) == pytest.approx(0.85, abs=0.1)


def test_heavy_tails_and_many_columns_give_no_slices():
    frame, random = table()
    frame = frame.assign(**{f"k{place}": random.integers(0, 25, 2_000) for place in range(30)})
    found = explained(frame.assign(y=frame.a + random.standard_t(2, 2_000)), frame.a)
    assert found.slices.empty and found.missed.empty


def test_errors_are_those_that_the_metric_counts():
    frame, random = table(6_000)
    skewed = frame.assign(y=frame.a + np.exp(frame.b) * (random.exponential(size=6_000) - np.log(2)))
    assert explained(skewed, frame.a, "mae").missed.empty
    assert list(explained(skewed, frame.a, "rmse", artifacts="mean").missed.index) == ["b"]
    labelled = frame.assign(y=(random.random(6_000) < expit(2 * frame.a)).astype(int))
    assert explained(labelled, expit(frame.a / 5), "auc", artifacts="order").missed.empty
    assert list(explained(labelled, expit(frame.a / 5), "logloss", artifacts="scale").missed.index) == ["a"]


def test_an_overfitted_key_is_not_said_to_be_missed():
    frame, random = table()
    comp = start(frame.assign(shop=random.integers(0, 100, 2_000), y=random.normal(size=2_000))[["shop", "y"]])
    comp.fit("model", ExtraTreesRegressor(3, random_state=0))
    assert comp.explain("model").missed.empty


@pytest.mark.parametrize("shape", shapes_simulation.SHAPES)
def test_every_shape(shape):
    comp, _, _ = shapes_simulation.start(shape)
    found = comp.explain("a")
    assert found.importance.index[0] == "x" and found.error > 0 and 0 <= found.imitation < 1
    assert not {"drift", "constant"} & {finding.code for finding in comp.inspect().findings}
    assert max(map(len, f"{found}\n{comp.inspect()}".splitlines())) <= 80


def test_a_blend_without_oof_is_refused():
    frame, _ = table()
    comp, values = start(frame), 2 * frame.a.to_numpy()
    comp.save("one", oof=values[:1_000], test=values[1_000:])
    comp.record("theirs", public=1.0, test=values[1_000:] + frame.b.to_numpy()[1_000:])
    with pytest.raises(kb.BlendError, match="OOF"):
        comp.explain(comp.blend("mean").mix({"theirs": 0.3}))


def test_blends_and_the_command(capsys):
    frame, _ = table()
    comp = start(frame.rename(columns={"b": "<b>$x^$"}))
    for name, values in {"one": 2 * frame.a, "flat": 0 * frame.a}.items():
        comp.save(name, oof=values[:1_000].to_numpy(), test=values[1_000:].to_numpy())
    assert "follows no column" in str(comp.explain("flat"))
    blend = comp.blend("mean", models="one")
    blend.save("kept")
    assert main(["explain", "kept", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["missed"] == pytest.approx(comp.explain(blend).missed.to_dict(), 0.05)
    with pytest.raises(kb.BlendError, match="no model 'other'"):
        comp.explain("other")
    with pytest.raises(kb.BlendError, match="It has importance"):
        comp.explain("one").plot("other")
    page = comp.explain(blend)._repr_html_()
    assert "What it has missed" in page and "<b>$" not in page
