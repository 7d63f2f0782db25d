"""Series are found, their parts are recovered, and nothing is drawn from the periods that are forecast."""

import numpy as np
import pandas as pd
import pytest

import kaggle_blend as kb
from kaggle_blend.features.column_types import ColumnTypes
from kaggle_blend.features.forecast.panel import find_panel
from kaggle_blend.features.forecast.seasons import find_seasons
from kaggle_blend.features.forecast.step import BASELINE, PREFIX, SeriesStep
from kaggle_blend.features.steps import Labels
from kaggle_blend.inner_splits import InnerSplitter

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")


def grid(**levels):
    return pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)


def noise(rows, size=1.0, seed=0):
    return np.random.default_rng(seed).normal(0, size, len(rows))


def panel_of(rows, is_test, times):
    typed = ColumnTypes.infer(rows[~is_test], rows[is_test], keep=times).conform(rows)
    return find_panel(typed[~is_test], typed[is_test], {name: name for name in times}), typed


def fitted_to(rows, y, is_test, times=("t",)):
    is_test = np.asarray(is_test)
    panel, typed = panel_of(rows, is_test, times)
    labels = Labels(np.asarray(y, float)[~is_test], 0, None, InnerSplitter.of_rows(int((~is_test).sum()), True))
    return SeriesStep(panel, True).fit(typed[~is_test], labels)[0], typed


def forecast(rows, y, is_test, times=("t",)):
    fitted, typed = fitted_to(rows, y, is_test, times)
    return fitted.transform(typed[np.asarray(is_test)])[BASELINE].to_numpy()


def test_keys_are_told_from_covariates_and_from_what_a_series_always_has():
    rows, random = grid(t=range(40), shop=range(4), item=list("abc")), np.random.default_rng(0)
    rows = rows.assign(visits=random.integers(0, 900, len(rows)), promo=random.integers(0, 2, len(rows)))
    panel = panel_of(rows.assign(region=rows.shop // 2), rows.t.to_numpy() >= 33, ["t"])[0]
    assert (panel.keys, panel.covariates, panel.horizon) == (("shop", "item"), ("visits", "promo"), 7)
    assert set(panel.shared) == {"shop", "item", "region"}


def test_single_sales_are_no_series():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"t": np.sort(random.integers(0, 60, 900)), "buyer": random.integers(0, 200, 900)})
    assert panel_of(rows, rows.t.to_numpy() >= 50, ["t"])[0] is None


MONTHS = pd.date_range("2015-01-01", periods=60, freq="MS")


@pytest.mark.parametrize(
    ("columns", "year"),
    [
        ({"t": MONTHS}, 12),
        ({"t": MONTHS + pd.offsets.MonthEnd()}, 12),
        ({"t": MONTHS.strftime("%Y-%m")}, 12),
        ({"year": MONTHS.year, "month": MONTHS.strftime("%b")}, 12),
        ({"year": 2015 + np.arange(60) // 52, "week": 1 + np.arange(60) % 52}, 52),
        ({"t": [f"{2000 + step // 4}Q{1 + step % 4}" for step in range(60)]}, 4),
        ({"t": pd.date_range("2015-01-01", periods=60, freq="h")}, 8766),
        ({"t": [f"d_{step}" for step in range(60)]}, None),
        ({"t": 1990 + 5 * np.arange(60)}, None),
    ],
)
def test_each_way_of_telling_the_time_counts_periods(columns, year):
    rows = pd.DataFrame(columns).merge(grid(shop=list("ab")), how="cross")
    panel, typed = panel_of(rows, np.arange(120) >= 110, list(columns))
    assert panel.clock.periods(typed).tolist() == np.arange(60).repeat(2).tolist()
    assert panel.clock.year == pytest.approx(year)


def test_weekly_series_may_have_their_own_weekdays_and_ends():
    starts = {"a": "2001-01-01", "b": "2001-06-02"}
    parts = [pd.DataFrame({"t": pd.date_range(day, periods=80, freq="7D"), "city": key}) for key, day in starts.items()]
    panel = panel_of(pd.concat(parts), np.arange(160) % 80 >= 70, ["t"])[0]
    assert (panel.keys, panel.clock.pace, panel.horizon) == (("city",), 7, 10)


def test_a_season_of_any_length_is_found_and_none_in_a_random_walk():
    steps, known = np.arange(400), np.ones((1, 400), bool)
    wave = np.sin(2 * np.pi * steps / 17.3) + noise(steps, 0.3)
    assert find_seasons(wave[None], known, [7]) == [pytest.approx(17.3, abs=0.1)]
    assert not any(find_seasons(noise(steps, seed=seed).cumsum()[None], known, []) for seed in range(20))


def test_a_product_of_factors_is_recovered_through_gaps_and_for_a_new_series():
    rows = grid(t=range(130), shop=range(3), item=range(4))
    rows["promo"] = 1.0 * (noise(rows, seed=1) > 1)
    level = np.where(rows.t >= 70, 1.5, 1.0)
    mean = level * (1 + rows.shop) * (5 + rows.item) * np.exp(0.3 * np.sin(2 * np.pi * rows.t / 11) + 0.4 * rows.promo)
    is_new = (rows.shop == 1) & (rows.item == 2)
    kept = (rows.t >= 110) | ((noise(rows, seed=2) < 1.5) & ~is_new)
    rows, mean, is_new = rows[kept], mean[kept], is_new[kept]
    errors = np.abs(forecast(rows, mean * np.exp(noise(rows, 0.03)), rows.t >= 110) / mean[rows.t >= 110] - 1)
    assert errors[~is_new].mean() < 0.03 and errors[is_new].mean() < 0.1


def test_a_trend_through_negative_values_goes_on():
    rows = grid(t=range(110))
    mean = 20 - 0.5 * rows.t
    assert np.abs(forecast(rows, mean + noise(rows, 0.3), rows.t >= 100) - mean[100:]).max() < 1


def test_fixed_and_movable_holidays_are_learned():
    rows = grid(t=pd.date_range("2015-01-01", "2018-04-30"))
    easters = pd.to_datetime(["2015-04-05", "2016-03-27", "2017-04-16", "2018-04-01"])
    mean = 100 + 60 * rows.t.isin(easters) - 50 * (rows.t.dt.strftime("%m-%d") == "02-14")
    is_test = rows.t.dt.year == 2018
    assert np.abs(forecast(rows, mean + noise(rows), is_test) - mean[is_test]).max() < 10


@pytest.mark.parametrize("value", [0.0, 3.0, -2.0])
def test_a_constant_stays_one(value):
    rows = grid(t=range(30), shop=range(4))
    assert forecast(rows, np.full(len(rows), value), rows.t >= 25) == pytest.approx(value)


def test_lags_are_no_shorter_than_the_horizon_and_rows_do_not_affect_each_other():
    rows = grid(t=range(60), shop=range(2))
    y = pd.Series(noise(rows))
    fitted, typed = fitted_to(rows, y, rows.t >= 55)
    made = fitted.transform(typed)
    assert min(lag.back for lag in fitted.lags.lags) == 5
    assert np.allclose(made[f"{PREFIX}target 5 back"], y.groupby(rows.shop).shift(5), equal_nan=True)
    pd.testing.assert_frame_equal(fitted.transform(typed[113:114]), made[113:114])


def contest(folder, metric, change=lambda rows: rows.y):
    """Rising sales, with the hidden rows' expected values."""
    rows = grid(day=range(1, 101), shop=list("ab"))
    mean = (20 + 30 * (rows.shop == "b")) * np.exp(0.01 * rows.day + 0.3 * (rows.day % 7 == 0))
    rows = rows.assign(price=noise(rows, seed=3), y=mean * np.exp(noise(rows, 0.02)))
    rows, is_test = rows.assign(y=change(rows)).rename_axis("id"), rows.day > 90
    folder.mkdir()
    rows[~is_test].to_csv(folder / "train.csv")
    rows[is_test].drop(columns="y").to_csv(folder / "test.csv")
    rows.loc[is_test, ["y"]].assign(y=0.5).to_csv(folder / "sample_submission.csv")
    return kb.init(folder, artifacts=folder / "artifacts", metric=metric, time="day", folds=2), mean[is_test].to_numpy()


@pytest.mark.parametrize(
    ("name", "metric"),
    [("seasonal", "smape"), ("seasonal", "rmse"), ("lgbm", "mape"), ("lgbm", "rmsle"), ("linear", "mae")],
)
def test_built_in_models_follow_a_level_beyond_train(tmp_path, name, metric):
    comp, mean = contest(tmp_path / "data", metric)
    comp.fit_built_in(name, jobs=1)
    assert np.abs(np.ravel(comp.load(name).test) / mean - 1).mean() < 0.025


def test_no_feature_of_a_fold_draws_on_its_own_period_or_a_later_one(tmp_path):
    def features(name, change):
        seen = {}

        def record(fold):
            seen[fold.number] = pd.concat([fold.x_train, fold.x_valid])
            return np.ones(len(fold.x_valid)), np.ones(len(fold.x_test))

        contest(tmp_path / name, "rmse", change)[0].fit("spy", record, feature_sets=["auto"], jobs=1, refit=False)
        return seen

    before = features("before", lambda rows: rows.y)
    last_trained = before[0].day.iloc[: -(len(before[1]) - len(before[0]))].max()
    after = features("after", lambda rows: rows.y.where(rows.day <= last_trained, -rows.y))
    pd.testing.assert_frame_equal(before[0], after[0])
    assert not np.allclose(before[1][BASELINE], after[1][BASELINE])


def test_classes_get_lags_and_no_seasonal_model(tmp_path):
    comp = contest(tmp_path / "data", "auc", lambda rows: 1 * (rows.day % 7 < 3))[0]
    assert comp.fit_built_in("linear", jobs=1)["score"].item() > 0.95
    with pytest.raises(kb.BlendError, match="needs a numeric target"):
        comp.fit_built_in("seasonal", jobs=1)
