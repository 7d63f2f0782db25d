from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from kaggle_blend import BlendError
from kaggle_blend.features.column_types import ColumnTypes

NAN = np.nan
AMOUNTS = np.random.default_rng(0).uniform(-2_000, 9_000, 60).round(2)
DAYS = pd.Timestamp("2019-11-20") + pd.to_timedelta(np.random.default_rng(0).permutation(60) * 11, "D")


def typed(train, test=None, name="x", **options):
    """The column's type, and its typed frames. Conforming those again must change nothing."""
    frames = [pd.DataFrame({name: part}) for part in (train, test) if part is not None]
    for frame in frames:
        frame["other"] = np.random.default_rng(1).normal(size=len(frame))
    types = ColumnTypes.infer(*frames, **options)
    conformed = [types.conform(frame) for frame in frames]
    for frame, raw in zip(conformed, frames, strict=True):
        pd.testing.assert_frame_equal(types.conform(frame), frame)
        pd.testing.assert_frame_equal(types.conform(raw[-1:]), frame[-1:].reset_index(drop=True))
    return types.columns[0], *(frame.drop(columns="other") for frame in conformed)


@pytest.mark.parametrize(
    "write",
    [
        str,
        "${:,.2f}".format,
        "{} km".format,
        "{}%".format,
        "{:e}".format,
        lambda value: Decimal(str(value)),
        lambda value: f"({-value:,.2f})" if value < 0 else f"{value:,.2f}",
        lambda value: f"{value:,.2f} €".translate(str.maketrans(",.", ".,")),
        lambda value: f"{value:,.2f}".translate(str.maketrans(",.", "\u00a0,")),
    ],
)
def test_written_numbers_are_read(write):
    column, train, test = typed([*map(write, AMOUNTS), "?", "ask", None], AMOUNTS)
    assert column.kind == "number"
    np.testing.assert_allclose(train.x, [*AMOUNTS, NAN, NAN, NAN])
    np.testing.assert_array_equal(test.x, AMOUNTS)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1.5M", "$500K", "$20"], [1.5e6, 5e5, 20]),
        (["1 year", "2 years", "5 years"], [1, 2, 5]),
        (["512 GB", "1 TB", "256GB"], [512, 1024, 256]),
        (["1,234", "12,000", "7"], [1234, 12000, 7]),
        (["1,234", "0,5", "7"], [1.234, 0.5, 7]),
        (["Yes", "no", None], [1, 0, NAN]),
        (["1", "2", "?"], [1, 2, NAN]),
        ([1.0, np.inf, 3.0], [1, NAN, 3]),
        ([4.5, -999, 6, -9999], [4.5, NAN, 6, NAN]),
        ([0, 90_000, -999], [0, 90_000, NAN]),
        ([3, 27, 999], [3, 27, NAN]),
        ([1990, 2020, -1], [1990, 2020, NAN]),
        ([-1, 0, 1], [-1, 0, 1]),
        ([199, 499, 999], [199, 499, 999]),
        ([-999, -800, 700], [-999, -800, 700]),
        (pd.to_timedelta([1, 2], "min"), [60, 120]),
    ],
)
def test_odd_numbers(cells, numbers):
    np.testing.assert_array_equal(typed(cells)[1].x, numbers)


@pytest.mark.parametrize(
    "cells",
    [
        pd.Series([1, 2, 1], dtype=object),
        pd.Categorical([1.5, 2, 3]),
        ["0", "1", "3+"],
        ["2WD", "4WD", "2WD"],
        ["N", "F", "T"],
        ["yes", "no", "maybe"],
        ["2011-12", "2012-13", "2013-14"],
        ["May", "June", "July"],
        ["1.2.10", "1.3.11", "2.1.12"],
    ],
)
def test_codes_are_categories(cells):
    assert typed(cells)[0].kind == "category"


def test_a_level_is_the_same_however_it_is_written():
    _, train, test = typed(["007", "012", "X99", "007"], [7.0, 12.0, NAN, 5.0])
    assert train.x.tolist() == ["7", "12", "X99", "7"]
    assert test.x.astype(object).fillna("gap").tolist() == ["7", "12", "gap", "5"]
    assert typed(["Red", "Blue"], [" red", "BLUE"])[2].x.tolist() == ["Red", "Blue"]
    assert typed(["aB", "Ab"], ["ab", "Ab"])[2].x.tolist() == ["ab", "Ab"]


def test_a_level_is_the_same_in_another_unicode_form():
    _, train, test = typed(["S\u00e3o", "east", "west"], ["Sa\u0303o", "\uff45\uff41\uff53\uff54", "West."])
    assert test["x"].tolist() == train["x"].tolist()


def test_a_third_word_in_test_leaves_a_flag():
    np.testing.assert_array_equal(typed([True, False], ["TRUE", "unknown", "false"])[2].x, [1, NAN, 0])


@pytest.mark.parametrize(("filled", "rows", "kind"), [(2, 60, "unused"), (20, 60, "number"), (0, 2, "number")])
def test_a_column_that_test_all_but_lacks_is_not_used(filled, rows, kind):
    assert typed(AMOUNTS, np.where(np.arange(rows) < filled, AMOUNTS[:rows], NAN))[0].kind == kind


def test_an_ordered_category_keeps_its_order():
    _, _, test = typed(pd.Categorical(["low", "high"], ["low", "mid", "high"], ordered=True), ["mid", "new", "low"])
    assert test.x.cat.ordered
    assert test.x.cat.codes.tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%m/%d/%Y",
        "%d/%m/%y",
        "%d.%m.%Y %H:%M",
        "%d-%b-%y",
        "%d%b%Y",
        "%B %d, %Y",
        "%b %d, %y",
        "%A, %d %B %Y",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%m/%d/%Y %I:%M:%S %p",
        "%Y%m%d",
        "%Y年%m月%d日",
        "%Y-%m-%dT02:00:00+02:00",
        "%Y-%m-%d %H:%M:%S UTC",
    ],
)
def test_dates_in_any_spelling(spelling):
    written = [day.strftime(spelling) for day in DAYS]
    _, train, test = typed([*written, "soon"], DAYS.strftime("%Y-%m-%d"))
    assert train.x[:-1].tolist() == test.x.tolist() == DAYS.tolist()
    assert pd.isna(train.x.iloc[-1])
    assert typed(DAYS, written)[2].x.tolist() == DAYS.tolist()


@pytest.mark.parametrize(
    "given", [DAYS.strftime("%Y%m%d").astype(int), DAYS.date, DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")]
)
def test_dates_in_any_type(given):
    assert typed(given)[1].x.tolist() == DAYS.tolist()


def test_day_and_month_are_told_apart_by_train_and_test_together():
    assert typed(["01/02/2021", "03/04/2021"], ["25/04/2021"])[1].x[0].date() == date(2021, 2, 1)
    assert typed(["01/02/2021", "03/04/2021"], ["04/25/2021"])[1].x[0].date() == date(2021, 1, 2)
    assert typed(["01/02/2021", "01/03/2022"])[1].x[0].date() == date(2021, 2, 1)
    assert typed(["2021-01-05", "2021-08-31"], ["01/09/2021", "02/09/2021"])[2].x[0].date() == date(2021, 9, 1)
    with pytest.raises(BlendError, match=r"'x'.*day or the month first"):
        typed(["01/02/2021", "03/04/2021"])
    with pytest.raises(BlendError, match="day first and some the month"):
        typed(DAYS.strftime("%d/%m/%Y"), DAYS.strftime("%m/%d/%Y"))


@pytest.mark.parametrize("write", [list, np.array, str, lambda cell: str(np.array(cell))])
def test_lists_of_numbers_get_a_column_for_each_place(write):
    _, train = typed([write([1.5, -2.0]), None, write([3.0, 4.0])])
    assert list(train) == ["x", "x[1]"]
    np.testing.assert_array_equal(train, [[1.5, -2], [NAN, NAN], [3, 4]])


def test_lists_of_several_lengths_are_summed_up():
    _, train = typed([[1, 5, 3], [], [2]])
    np.testing.assert_array_equal(
        train, [[1, 5, 3, 3, 3, 1, 5, 3], [*[NAN] * 3, 0, *[NAN] * 4], [2, NAN, NAN, 1, 2, 2, 2, 2]]
    )


def test_the_parts_of_an_unseen_code_are_read():
    cabins = pd.DataFrame({"cabin": [f"{'ABC'[n % 3]}/{n * 7 % 40}/{'PS'[n % 2]}" for n in range(90)] + ["lost"]})
    row = ColumnTypes.infer(cabins).conform(pd.DataFrame({"cabin": ["B/777/S"]})).iloc[0]
    assert pd.isna(row.cabin)
    assert row[1:].tolist() == ["B", 777, "S"]


def test_text_is_told_from_names_and_ids():
    rng = np.random.default_rng(0)

    def kind(make, repeats=1):
        return typed([make() for _ in range(150)] * repeats)[0].kind

    assert kind(lambda: " ".join(rng.choice(["good", "bad", "cheap", "late"], 6)), repeats=4) == "text"
    assert kind(lambda: "".join(rng.choice(list("很好满意太差失望"), 12))) == "text"
    assert kind(lambda: "C{}H{}O{}".format(*rng.integers(1, 30, 3))) == "text"
    assert kind(lambda: "".join(rng.choice(list("ACGT"), 20))) == "text"
    assert kind(lambda: f"New Town{rng.integers(50)}", repeats=4) == "category"
    assert kind(lambda: rng.bytes(8).hex()) == "unused"


def test_columns_that_would_mislead_are_unused():
    rows, noise = np.arange(200), np.random.default_rng(0).normal(size=200)
    for train, test in [(rows, rows), (rows, rows + 200), (noise, rows * NAN), (noise, rows * 0), (rows * 0, noise)]:
        column, *frames = typed(train, test)
        assert column.kind == "unused"
        assert all(frame.x.isna().all() for frame in frames)


def test_columns_that_only_look_so_are_used():
    rows, noise = np.arange(200), np.random.default_rng(0).normal(size=200)
    assert typed(rows, rows + 200, keep=["x"])[0].kind == "number"
    assert typed(rows, rows + 200, name="day")[0].kind == "number"
    assert typed(noise, [NAN])[0].kind == "number"
    assert typed(noise > 1.8, noise > 9)[0].kind == "number"
    assert typed(2018 + rows % 3, rows * 0 + 2021)[0].kind == "number"
    assert typed(1 + rows % 12, rows * 0 + 3)[0].kind == "number"
    assert typed(np.where(noise > 0, 1, NAN))[0].kind == "number"
    train = pd.DataFrame({"holiday": rows % 50 % 4 == 0, "on": DAYS[rows % 50]})
    assert ColumnTypes.infer(train, train.assign(holiday=False)).columns[0].kind == "number"


def test_columns_are_found_by_name_and_numbers_are_not_copied():
    train = pd.DataFrame({"Age": AMOUNTS, 7: AMOUNTS[::-1]}, index=np.arange(60) + 5)
    types = ColumnTypes.infer(train)
    assert np.shares_memory(types.conform(train)["Age"].to_numpy(), train["Age"].to_numpy())
    assert types.conform(pd.DataFrame({"7": [1], "extra": [2], "AGE": [3]})).to_dict("list") == {"Age": [3], "7": [1]}
    with pytest.raises(BlendError, match=r"no column 'Age' in new.csv"):
        types.conform(train[[7]], "new.csv")
    with pytest.raises(BlendError, match="'Age' has 'old', where train has numbers"):
        types.conform(train.assign(Age="old"))
