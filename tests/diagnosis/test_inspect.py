"""`inspect` finds what was planted, and nothing else."""

import json

import numpy as np
import pandas as pd
import pytest
from made_data import start, table
from scipy.stats import norm

from kaggle_blend.cli.main import main
from kaggle_blend.diagnosis import sample

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
IS_TEST = np.arange(2_000) >= 1_000


def found_in(comp):
    return {finding.code: finding.columns for finding in comp.inspect().findings}


@pytest.mark.parametrize(("rows", "columns"), [(40, 3), (200, 80), (3_000, 3)])
def test_clean_data_has_no_findings(rows, columns):
    frame, random = table(rows)
    noise = pd.DataFrame(random.exponential(size=(rows, columns))).add_prefix("n")
    frame["city"] = [f"c{code}" for code in random.zipf(1.3, rows)]
    assert found_in(start(frame.join(noise.mask(random.random(noise.shape) < 0.2)))) == {}


def test_each_kind_of_drift_is_measured_and_described():
    frame, random = table()
    frame["b"] += IS_TEST
    frame["junk"] = frame.junk.mask(IS_TEST & (random.random(2_000) < 0.4))
    frame["shop"] = frame.shop.mask(IS_TEST & (random.random(2_000) < 0.25), "online")
    found = start(frame).inspect()
    assert [(one.code, sorted(one.columns)) for one in found.findings] == [("drift", ["b", "junk", "shop"])]
    columns = found.columns.set_index("name")
    assert columns.drift[["a", "b", "junk", "shop"]].tolist() == pytest.approx(
        [0, 2 * norm.cdf(0.5) - 1, 0.4, 0.25], abs=0.05
    )
    assert columns.unseen["shop"] == (frame.shop[IS_TEST] == "online").mean()
    assert [columns.difference[name].split()[0] for name in ("b", "junk")] == ["median", "empty"]
    assert found.adversarial_auc > 0.8


def test_drift_that_shows_only_in_a_pair():
    frame, random = table()
    frame["junk"] = np.where(IS_TEST, -0.9, 0.9) * frame.b + 0.436 * random.normal(size=2_000)
    assert sorted(found_in(start(frame))["drift"]) == ["b", "junk"]


def test_leaks_are_told_from_strong_columns():
    frame, random = table()
    key = random.integers(0, 250, 2_000)
    means = frame.y[:1_000].groupby(key[:1_000]).mean().reindex(key).fillna(0).to_numpy()
    frame = frame.assign(
        strong=frame.y + 0.2 * random.normal(size=2_000),
        moved=frame.y + 0.3 * random.normal(size=2_000) + 3 * IS_TEST,
        renamed=np.exp(frame.y),
        later=(frame.y + random.normal(size=2_000)).mask(IS_TEST & (random.random(2_000) < 0.95)),
        absent=frame.y + random.normal(size=2_000),
        key=key,
        key_mean=means,
    )
    found = found_in(start(frame, only_in_train=["absent"]))
    assert sorted(found.pop("leak")) == ["absent", "key_mean", "later", "renamed"]
    assert found == {"drift": ["moved"]}


def test_a_column_that_rules_out_or_singles_out_one_class_is_no_leak():
    frame, random = table()
    y = random.integers(0, 3, 2_000)
    frame = frame.assign(y=y, flag=(y > 0) * random.integers(0, 2, 2_000), size=random.random(2_000) + (y == 2))
    assert found_in(start(frame.assign(label=np.array(["p", "q", "r"])[y]), "accuracy")) == {"leak": ["label"]}


def test_time_and_groups_are_expected_to_differ():
    frame, random = table()
    step = np.arange(2_000) // 10
    timed = frame.assign(day=pd.Timestamp("2020-09-01") + pd.to_timedelta(step, "D"), week=step // 7, y=frame.y + step)
    assert found_in(start(timed)) == {}
    assert found_in(start(timed, folds=np.arange(1_000) % 5, artifacts="given"))["folds"] == ["day"]
    person = step // 3
    grouped = frame.assign(
        person=person, age=random.normal(size=67)[person], y=frame.y + random.normal(size=67)[person]
    )
    assert found_in(start(grouped, groups="person", artifacts="grouped")) == {}


def test_constants_repeats_copies_and_order():
    frame, _ = table()
    frame = pd.concat([frame[:1_000].sort_values("y"), frame[1_000:]], ignore_index=True)
    frame.iloc[[1, 2, 1_500]] = frame.iloc[[0, 0, 7]].to_numpy()
    comp = start(frame.assign(flat=3, again=frame.a, blank=frame.junk.mask(IS_TEST)))
    assert found_in(comp) == {
        "constant": ["flat"],
        "repeated-column": ["again"],
        "not-in-test": ["blank"],
        "row-order": ["id"],
    }
    found = comp.inspect()
    assert (found.train_copies, found.test_copies) == (2, 1)


def test_a_sample_makes_no_rare_value_constant_or_unseen(monkeypatch):
    monkeypatch.setattr(sample, "MAX_ROWS", 200)
    frame, _ = table()
    found = start(frame.assign(rare=np.arange(2_000) == 5, city=[f"c{row % 300}" for row in range(2_000)])).inspect()
    assert (found.findings, found.sampled_rows, found.columns.unseen.max()) == ([], 200, 0)


def test_the_command_fits_a_terminal_and_names_stay_text(capsys):
    frame, _ = table()
    name = "<script>$\\frac$ " + "long " * 20 + "name"
    comp = start(frame.assign(b=frame.b + IS_TEST).rename(columns={"b": name}))
    assert main(["inspect"]) == 0
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 80
    assert main(["inspect", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["findings"][0]["columns"] == [name]
    page = comp.inspect()._repr_html_()
    assert "<script>" not in page and page.count("<img") == 3
