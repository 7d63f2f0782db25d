"""Folds imitate the way in which the test rows were split off."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulation import write
from sklearn.model_selection import StratifiedKFold

import kaggle_blend as kb
from kaggle_blend.catalog.own_folds import leak_in_folds
from kaggle_blend.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
ROWS = 1200
FIRST = np.arange(ROWS) < 900


def noise(seed, count=ROWS):
    return np.random.default_rng(seed).normal(size=count)


def walk(steps):
    return noise(1, steps.max() + 1).cumsum()[steps]


def table(effect=0, **columns):
    return pd.DataFrame({"id": np.arange(ROWS), **columns, "x": noise(2), "y": effect + noise(2) + noise(3)})


def started(rows, in_train=FIRST, metric="rmse", **options):
    write(rows[in_train], rows[~in_train].drop(columns="y"))
    return kb.init("data", metric=metric, target="y", **options)


def found(comp):
    split = comp._artifacts.manifest.split
    return (split.kind, *split.columns) if comp._artifacts.manifest.imitates_split else "random"


def is_forward(comp, times):
    return all(times[fitted].max() < times[held].min() for fitted, held in comp.split())


def are_whole(comp, groups):
    return not any(set(groups[fitted]) & set(groups[held]) for fitted, held in comp.split())


DAY = np.random.default_rng(0).permuted((np.arange(ROWS) // 3).reshape(4, -1), axis=1).ravel()
DATES = pd.Timestamp("2020-11-03") + pd.to_timedelta(DAY, "D")
WEEKS = pd.Timestamp("2012-01-02") + pd.to_timedelta(7 * DAY, "D")
MONTHS = pd.PeriodIndex.from_ordinals(360 + DAY, freq="M")
TIMES = {
    "iso": {"when": DATES.strftime("%Y-%m-%d")},
    "day first": {"when": DATES.strftime("%d/%m/%Y")},
    "short year": {"when": DATES.strftime("%m/%d/%y")},
    "words": {"when": DATES.strftime("%B %d, %Y")},
    "dashed words": {"when": DATES.strftime("%d-%b-%y")},
    "zone": {"when": DATES.strftime("%Y-%m-%dT10:00:00+02:00")},
    "packed": {"when": DATES.strftime("%Y%m%d")},
    "two spellings": {"when": np.where(FIRST, DATES.strftime("%Y-%m-%d"), DATES.strftime("%m/%d/%Y"))},
    "firsts of months": {"when": MONTHS.strftime("01/%m/%Y")},
    "month": {"when": MONTHS.strftime("%Y-%m")},
    "month first": {"when": MONTHS.strftime("%m/%Y")},
    "month in words": {"when": MONTHS.strftime("%b-%y")},
    "packed month": {"period": MONTHS.strftime("%Y%m")},
    "week": {"when": WEEKS.strftime("%G-W%V")},
    "year and week": {"year": WEEKS.strftime("%G"), "weekofyear": WEEKS.strftime("%V")},
    "year and month": {"YrSold": MONTHS.year, "MoSold": MONTHS.strftime("%B")},
    "year, month and day": {"year": DATES.year, "month": DATES.month, "day": DATES.day},
    "number": {"date_block_num": DAY},
    "word and number": {"d": [f"d_{day}" for day in DAY]},
    "number with no name": {"v7": DAY},
}


@pytest.mark.parametrize("spelling", TIMES)
def test_later_test_rows_get_folds_as_long_as_the_test(spelling):
    comp = started(table(walk(DAY), **TIMES[spelling]))
    assert found(comp) == ("time", *TIMES[spelling])
    assert is_forward(comp, DAY)
    assert [(DAY[held].min(), DAY[held].max()) for _, held in comp.split()] == [(75, 149), (150, 224), (225, 299)]


def test_a_short_test_after_a_pause_gives_a_gap():
    rows = table(walk(DAY), date=DATES)[(DAY < 350) | (DAY >= 360)]
    comp = started(rows, DAY[rows.index] < 350)
    days = DAY[DAY < 350]
    assert [(days[fitted].max(), days[held].min()) for fitted, held in comp.split()] == [
        (start - 11, start) for start in range(150, 350, 40)
    ]


def test_a_date_time_id_and_a_class():
    hours = pd.date_range("2021-01-01", periods=ROWS, freq="h")
    rows = table(2 * np.sin(np.arange(ROWS) / 40)).assign(id=hours)
    assert is_forward(started(rows.assign(y=rows["y"] > 0), metric="auc"), hours)


def test_a_panel_whose_series_differ_far_more_than_its_days():
    store, day = np.arange(ROWS) % 12, np.arange(ROWS) // 12
    comp = started(table(100 * store + walk(day), store=store, day=day))
    assert found(comp) == ("time", "day")


def test_series_that_move_against_each_other():
    store, day = np.arange(ROWS) % 2, np.arange(ROWS) // 2
    assert found(started(table((2 * store - 1) * np.sin(day / 30), store=np.array(["a", "b"])[store], day=day))) == (
        "time",
        "day",
    )


def test_a_slope_that_changes_with_time():
    assert found(started(table(noise(2) * (DAY / 50 - 4), date=DATES))) == ("time", "date")


def test_days_that_are_scored_apart_need_time_folds_only_if_the_target_drifts():
    day = np.arange(ROWS) // 12
    assert found(started(table(walk(day), day=day), by="day")) == ("time", "day")
    comp = started(table(3 * noise(1)[day], day=day), by="day")
    assert are_whole(comp, day)
    assert sum(len(held) for _, held in comp.split()) == 900


def test_series_that_end_at_different_times():
    city, week = np.divmod(np.arange(ROWS), 600)
    dates = pd.Timestamp("2000-01-03") + pd.to_timedelta(7 * (week + 200 * city), "D")
    comp = started(table(walk(np.arange(ROWS)), city=np.array(["sj", "iq"])[city], start=dates), week < 520)
    assert comp._artifacts.manifest.split.series == ["city"]
    assert is_forward(comp, week[week < 520])
    assert comp.train["city"][comp.split()[-1][1]].value_counts().tolist() == [80, 80]


def test_stretches_of_test_between_trains_are_imitated_by_whole_periods():
    hour = np.arange(ROWS)
    in_train = hour % 60 < 40
    comp = started(table(walk(hour), when=pd.date_range("2021-01-01", periods=ROWS, freq="h")), in_train)
    assert found(comp) == ("periods", "when")
    assert are_whole(comp, hour[in_train] // 20)
    assert sum(len(held) for _, held in comp.split()) == 800


PERSON = np.arange(ROWS) // 6
LEVEL = 2 * noise(4)[PERSON]


@pytest.mark.parametrize("metric", ["rmse", "auc", "logloss"])
@pytest.mark.parametrize(
    "names", [PERSON, np.random.default_rng(0).permutation(9000)[PERSON], [f"p{one:x}" for one in PERSON]]
)
def test_other_people_in_test_keep_each_person_in_one_fold(names, metric):
    rows = table(LEVEL, height=noise(5)[PERSON], who=names, serial=np.arange(ROWS))
    if metric != "rmse":
        rows["y"] = pd.qcut(rows["y"], 2 + (metric == "logloss"), labels=False)
    comp = started(rows, metric=metric)
    assert found(comp) == ("groups", "who")
    assert are_whole(comp, PERSON)


def test_the_widest_groups_are_kept_whole():
    site = np.arange(ROWS) // 300
    comp = started(table(LEVEL + 3 * site, patient=PERSON, site=np.array(list("dbca"))[site]))
    assert sorted(len(held) for _, held in comp.split()) == [300] * 3
    assert are_whole(comp, site)


def test_a_group_in_the_id():
    comp = started(table(LEVEL).assign(id=[f"{one:04}_{row % 6}" for row, one in enumerate(PERSON)]))
    assert are_whole(comp, PERSON)


@pytest.mark.parametrize("originals", [300, 850])
def test_copies_stay_together(originals):
    source = np.where(FIRST, np.arange(ROWS) % originals, np.arange(ROWS))
    rows = table(z=noise(6).round(1)).iloc[source].assign(id=np.arange(ROWS), serial=np.arange(ROWS))
    comp = started(rows)
    assert found(comp)[0] == "copies"
    assert are_whole(comp, source)


COUNT = np.arange(ROWS)
FEW = np.random.default_rng(0).integers(3, size=(3, ROWS))
HARMLESS = {
    "a counter and a batch": table(serial=COUNT + 500, batch=COUNT // 40),
    "a date that says nothing": table(date=DATES),
    "dates in both": table(walk(DAY), date=DATES).sample(frac=1, random_state=0),
    "people in both": table(LEVEL, who=PERSON).sample(frac=1, random_state=0),
    "people who do not differ": table(who=PERSON),
    "a nearly unique id": table(noise(7)[COUNT - (COUNT % 50 == 1)], ticket=(COUNT - (COUNT % 50 == 1)) * 7 % 1201),
    "natural repeats": table(FEW.sum(axis=0), a=FEW[0], b=FEW[1]).assign(x=FEW[2]),
    "a respelt flag": table(FEW[0] > 0, a=(FEW[0] > 0) + 10 * ~FIRST, b=FEW[1]).assign(x=FEW[2]),
    "a sorted file": pd.concat([table()[:900].sort_values("y"), table()[900:]]).assign(id=COUNT, serial=COUNT),
    "a trend in the id": table(COUNT / 200),
    "a shifted feature": table(noise(8), size=noise(8) + 9 * ~FIRST),
    "a filler in test": table(FEW[0], days=np.where(FIRST, FEW[0], 999)),
    "rounding in train alone": table().assign(x=np.where(FIRST, noise(2).round(1), noise(2))),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_no_false_alarm(case):
    assert found(started(HARMLESS[case])) == "random"


def test_batches_that_differ_are_groups_and_not_time():
    assert found(started(table(2 * noise(9)[COUNT // 30], lot=COUNT // 30))) == ("groups", "lot")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_sample_of_a_large_file_is_enough(kind, monkeypatch):
    monkeypatch.setattr("kaggle_blend.schema.split.infer.MAX_ROWS", 250)
    monkeypatch.setattr("kaggle_blend.schema.split.imitate.MAX_BALANCED_GROUPS", 10)
    rows = table(LEVEL, who=PERSON)
    Path("data").mkdir()
    for name, part in (("train", rows[FIRST]), ("test", rows[~FIRST].drop(columns="y"))):
        getattr(part, f"to_{kind}")(f"data/{name}.{kind}", index=False)
    comp = kb.init("data", metric="rmse")
    assert are_whole(comp, PERSON)
    assert [len(held) for _, held in comp.split()] == [180] * 5


def test_the_evidence_is_shown(capsys):
    evidence = "100% of test's rows come after train's in 'date'"
    with pytest.warns(kb.BlendWarning, match=evidence):
        started(table(walk(DAY), date=DATES))
    assert main(["init", "data", "--metric", "rmse"]) == 0
    assert " ".join("".join(capsys.readouterr()).split()).count(evidence) == 1


def test_options_overrule_it():
    rows = table(walk(DAY), date=DATES, who=PERSON)
    assert len(started(rows, folds=4, gap=2).split()) == 4
    assert are_whole(started(rows, groups="who"), PERSON)
    assert found(started(rows, groups="none", time="none")) == found(started(rows)) == "random"


def test_stored_folds_stay():
    rows = table(walk(DAY), date=DATES)
    (comp := started(rows.drop(columns="date"))).save("m", oof=noise(0, 900), test=noise(0, 300))
    with pytest.warns(kb.BlendWarning, match="folds stay.*come after"):
        assert np.array_equal(started(rows, folds=5)._artifacts.folds.numbers, comp._artifacts.folds.numbers)
    started(rows, artifacts="timed").save("m", oof=noise(0, 900), test=noise(0, 300))
    assert is_forward(started(rows.drop(columns="date"), artifacts="timed"), DAY)


def test_folds_that_split_named_groups_are_refused():
    rows = table(LEVEL, who=PERSON, fold=COUNT % 5)
    for folds in ("fold", COUNT[:900] % 5, list(StratifiedKFold(3, shuffle=True).split(COUNT[:900], PERSON[:900]))):
        with pytest.raises(kb.BlendError, match="split some groups of 'who'"):
            started(rows, groups="who", folds=folds)
    assert are_whole(started(rows, groups="who", folds=PERSON[:900] % 4), PERSON)


def test_a_models_folds_leak_if_they_split_groups_or_mix_times():
    grouped = started(table(LEVEL, who=PERSON))._artifacts
    assert "split groups" in leak_in_folds(grouped, COUNT[:900] % 5)
    assert leak_in_folds(grouped, PERSON[:900] % 7) is None
    timed = started(table(walk(DAY), date=DATES), artifacts="timed")._artifacts
    assert "mix earlier and later" in leak_in_folds(timed, COUNT[:900] % 2)
    assert leak_in_folds(timed, DAY[:900] // 50 - 1) is None


@pytest.mark.parametrize("spelling", ["%d%b%Y", "%Y %b", "%b%Y", "%b-%y", "%Y年%m月%d日", "season"])
def test_rarer_spellings_of_a_date_are_time_whether_named_or_not(spelling):
    step = np.arange(ROWS) // 25
    if spelling == "season":
        dates = [f"{year}/{year + 1}" for year in 1960 + step]
    else:
        dates = [date.strftime(spelling) for date in pd.date_range("2010-01-01", periods=48, freq="MS")[step]]
    rows = table(walk(step), when=dates)
    assert is_forward(started(rows), step)
    assert is_forward(started(rows, time="when", artifacts="named"), step)


def test_the_late_days_of_every_month_are_periods_and_not_later_time():
    step = np.arange(ROWS) // 4
    rows = table(walk(step), month=step // 30 + 1, day=step % 30 + 1)
    assert found(started(rows, rows.day < 20)) == ("periods", "month", "day")


def test_a_column_that_test_has_in_other_units_is_not_time():
    income = np.exp(5 + noise(5) / 2).round()
    assert found(started(table(3 * noise(5), income=np.where(FIRST, income, 12 * income)))) == "random"


def test_a_month_is_no_part_of_a_year_of_birth():
    month = np.arange(ROWS) // 100
    rows = table(walk(month), birth_year=np.random.default_rng(0).integers(1950, 2000, ROWS), month=month + 1)
    assert found(started(rows)) == ("time", "month")


def test_a_group_may_be_told_by_two_columns():
    pupil = np.random.default_rng(0).permutation(120)[np.arange(ROWS) // 10]
    comp = started(table(noise(4)[pupil], school=pupil // 10, seat=pupil % 10))
    assert are_whole(comp, pupil)
    assert found(comp) == ("groups", "school", "seat")


def test_groups_are_kept_whole_if_most_of_tests_are_new():
    shop = np.r_[np.arange(900) // 10, np.arange(120) // 3, 100 + np.arange(180) // 10]
    assert found(started(table(noise(4)[shop], shop=np.random.default_rng(0).permutation(200)[shop]))) == (
        "groups",
        "shop",
    )


@pytest.mark.parametrize(("by_shop", "by_year", "expected"), [(3, 0.2, ("groups", "shop")), (1, 2, ("time", "year"))])
def test_new_groups_in_later_years_get_the_folds_that_matter_more(by_shop, by_year, expected):
    place = np.arange(ROWS)
    shop, year = np.where(FIRST, place // 10, 100 + place // 3), np.where(FIRST, place % 10, 10 + place % 3)
    codes = [f"s{code}" for code in np.random.default_rng(0).permutation(600)[shop]]
    assert found(started(table(by_shop * noise(4)[shop] + by_year * year, shop=codes, year=2000 + year))) == expected
