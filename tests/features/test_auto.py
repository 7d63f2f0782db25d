"""The feature set `auto`: what it finds, what it must not find, and what it must not know."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from kaggle_blend.errors import BlendError
from kaggle_blend.features.auto.digits import Digit
from kaggle_blend.features.auto.evidence import SMOOTHING, Evidence
from kaggle_blend.features.auto.keys import Key, Levels
from kaggle_blend.features.auto.recipe import BLOCKS, auto_features
from kaggle_blend.features.auto.terms import Category, Number
from kaggle_blend.features.steps import Labels
from kaggle_blend.features.target_encoding import fit_target_means
from kaggle_blend.inner_splits import InnerSplitter

ROWS = 3000


def labelled(y, classes=0, weight=None, units=None, in_time=False, is_absolute=False):
    splitter = InnerSplitter.of_rows(len(y), in_time)
    if units is not None:
        splitter = dataclasses.replace(splitter, units=units)
    return Labels(np.asarray(y), classes, weight, splitter, is_absolute)


def fit(frame, labels, **options):
    steps = []
    for step in auto_features(**options).steps:
        fitted, frame = step.fit(frame, labels if step.uses_target else None)
        steps.append(fitted)
    return steps, frame


def transform(steps, frame):
    for step in steps:
        frame = step.transform(frame)
    return frame


def table(seed=0, rows=ROWS):
    random = np.random.default_rng(seed)
    paid = random.uniform(1e3, 1e5, rows).round(2)
    frame = pd.DataFrame({name: random.normal(size=rows) for name in ("a", "b", "c", "d")})
    frame["paid"], frame["owed"] = paid, paid + 20 * random.normal(size=rows)
    frame["price"] = random.uniform(1, 900, 200).round(2)[random.integers(0, 200, rows)]
    frame["size"] = random.integers(0, 300, rows).astype(float)
    for name in ("shop", "item", "clerk"):
        frame[name] = pd.Categorical(random.integers(0, 15, rows).astype(str))
    frame["when"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, rows), "D")
    names = [f"N{first} Family{last}" for first, last in random.integers(0, 150, (rows, 2))]
    frame["name"] = pd.array(names, "string")
    frame["unused"] = np.float32("nan")
    frame["cost"] = random.normal(size=rows) + 10 * frame.shop.cat.codes
    frame.loc[random.random(rows) < 0.02, ["d", "clerk", "when", "name"]] = None
    return frame


def effect(*columns):
    """A random one for each combination of values."""
    codes = pd.concat(columns, axis=1, ignore_index=True).groupby([*range(len(columns))], observed=True, dropna=False)
    return np.random.default_rng(1).normal(size=codes.ngroups)[codes.ngroup()]


SIGNALS = {
    "arithmetic": (lambda f: (f.owed - f.paid) / 20, ["owed", "paid"]),
    "values": (lambda f: effect(f.price), ["mean target by price"]),
    "combinations": (lambda f: effect(f.shop, f.item), ["shop", "item", "+"]),
    "words": (lambda f: effect(f.name.str.split().str[-1]), ["word of name"]),
    "digits": (lambda f: 2.0 * (f.paid // 1 % 10 == 9), ["1s digit of paid"]),
    "totals": (lambda f: 2 * f[["a", "b", "c", "d"]].fillna(0).std(axis=1), ["spread of a and 3 more"]),
    "groups": (lambda f: f.cost - 10 * f.shop.cat.codes, ["cost - its mean by shop"]),
    "surfaces": (lambda f: f.a + f.b + 2 * np.sin(4 * f.a) * np.sin(4 * f.b), ["mean target near", "a", "b"]),
    "additive": (lambda f: f.a + effect(f.price) + effect(f["size"]), ["effect of exact values"]),
}


def noisy(signal):
    return np.asarray(signal, float) + np.random.default_rng(2).normal(size=len(signal))


@pytest.fixture(scope="module")
def everything():
    frame = table()
    y = noisy(sum(signal(frame) for signal, _ in SIGNALS.values()))
    return frame, *fit(frame, labelled(y))


@pytest.mark.parametrize("block", SIGNALS)
def test_a_block_finds_its_signal_and_carries_it_to_new_rows(block):
    frame, (signal, words) = table(rows=ROWS + 500), SIGNALS[block]
    truth = np.asarray(signal(frame), float)
    steps, _ = fit(frame[:ROWS], labelled(noisy(truth)[:ROWS]), blocks=[block])
    made = transform(steps, frame[ROWS:]).drop(columns=frame.columns)
    found = [name for name in made if all(word in name for word in words)]
    assert found, list(made)
    assert abs(np.corrcoef(made[found[0]], truth[ROWS:])[0, 1]) > 0.4


def test_a_pair_can_hold_a_part_of_a_date():
    frame = table()
    _, made = fit(frame, labelled(noisy(effect(frame.shop, frame.when.dt.day_of_week))), blocks=["combinations"])
    assert {"mean target by shop+when day_of_week", "mean target by when day_of_week+shop"} & set(made)
    assert "when day_of_week" not in made


def test_pairs_of_ids_stay_together_with_their_counts():
    random = np.random.default_rng(3)
    team = random.integers(0, 60, 6000)
    frame = pd.DataFrame({name: pd.Categorical((team + random.integers(0, 6, 6000)) % 60) for name in "pqr"})
    y = noisy(effect(frame.p) + effect(frame.q) + effect(frame.r) + effect(frame.p, frame.q) + effect(frame.q, frame.r))
    _, made = fit(frame, labelled(y), blocks=["counts", "ids"])
    assert {"mean target by p+q", "mean target by q+r"} <= set(made)
    sizes = frame.groupby(["p", "q"], observed=True).p.transform("size")
    np.testing.assert_array_equal(made["count of p+q in train and test"], sizes)


@pytest.mark.parametrize("kind", ["numbers", "absolute", "rare class", "many classes", "weights", "groups", "time"])
def test_noise_gives_nothing(kind):
    frame, random = table(4, 1500), np.random.default_rng(5)
    y, units = random.normal(size=1500), random.integers(0, 100, 1500)
    labels = {
        "numbers": labelled(y),
        "absolute": labelled(np.exp(2 * y), is_absolute=True),
        "rare class": labelled((y > 2).astype(int), 2),
        "many classes": labelled(random.integers(0, 30, 1500), 30),
        "weights": labelled(y, weight=random.exponential(size=1500) ** 3),
        "groups": labelled(y + 2 * effect(pd.Series(units)), units=units),
        "time": labelled(y + 2 * effect(pd.Series(np.arange(1500) // 15)), in_time=True),
    }[kind]
    # These name a group or a period, and so tell nothing about another.
    if kind == "groups":
        frame["price"], frame["c"] = random.random((2, 100))[:, units]
    if kind == "time":
        frame["price"], frame["c"] = random.random((2, 100))[:, np.arange(1500) // 15]
    assert list(fit(frame, labels)[1]) == list(frame)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["two classes", "five classes", "absolute", "some weights of 0", "time"])
def test_every_kind_of_target_gains(kind):
    frame = table(rows=ROWS + 500)
    truth = effect(frame.shop, frame.item)
    y = noisy(truth + SIGNALS["surfaces"][0](frame))[:ROWS]
    labels = {
        "two classes": labelled((y > 0).astype(int), 2),
        "five classes": labelled(np.digitize(y, [-2, -1, 1, 2]), 5),
        "absolute": labelled(y + np.random.default_rng(3).standard_cauchy(ROWS) / 5, is_absolute=True),
        "some weights of 0": labelled(
            np.where(frame.c[:ROWS] > 1, -50 * y, y), weight=1.0 * (frame.c[:ROWS] <= 1).values
        ),
        "time": labelled(y, in_time=True),
    }[kind]
    steps, _ = fit(frame[:ROWS], labels)
    made = transform(steps, frame[ROWS:]).drop(columns=frame.columns)
    assert made.corrwith(pd.Series(truth)).max() > 0.4


def test_the_inputs_come_first_and_unchanged(everything):
    frame, steps, made = everything
    assert made.shape[1] > frame.shape[1] + 4
    pd.testing.assert_frame_equal(made.iloc[:, : frame.shape[1]], table())
    pd.testing.assert_series_equal(transform(steps, frame).dtypes, made.dtypes)
    assert all(isinstance(line, str) for step in steps for line in step.describe()) and steps[-1].describe()


def test_a_new_row_depends_on_no_other(everything):
    frame, steps, _ = everything
    new = pd.concat([frame[:50], table(9, 50)], ignore_index=True).astype(frame.dtypes)
    together = transform(steps, new)
    order = np.random.default_rng(0).permutation(100)
    pd.testing.assert_frame_equal(transform(steps, new.iloc[order]), together.iloc[order], check_exact=True)
    for rows in (slice(3, 4), slice(70, 71), slice(0, 0)):
        pd.testing.assert_frame_equal(transform(steps, new[rows]), together[rows], check_exact=True)


def test_fitted_steps_hold_only_plain_values(everything):
    def is_plain(value):
        if dataclasses.is_dataclass(value):
            return all(map(is_plain, vars(value).values()))
        if isinstance(value, tuple):
            return all(map(is_plain, value))
        return type(value) in (str, int, float, bool) or (isinstance(value, np.ndarray) and value.dtype.kind in "fiub")

    assert all(map(is_plain, everything[1]))


@pytest.mark.parametrize("block", ["values", "combinations", "surfaces", "additive"])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_training_row_is_encoded_without_its_own_target_or_its_groups(block, grouped):
    frame = table()
    units = np.arange(ROWS) // (10 if grouped else 1)
    y = noisy(SIGNALS[block][0](frame))
    # Two rows of one inner fold swap targets, so that the overall mean stays.
    folds = labelled(y, units=units).fold_numbers
    same_fold = np.flatnonzero(folds == folds[0])
    swapped = [0, same_fold[np.abs(y[same_fold] - y[0]).argmax()]]
    changed = y.copy()
    changed[swapped] = y[swapped[::-1]]
    before, after = (fit(frame, labelled(values, units=units), blocks=[block])[1] for values in (y, changed))
    made = before.columns.intersection(after.columns).difference(frame.columns)
    rows = np.isin(units, units[swapped])
    np.testing.assert_allclose(before.loc[rows, made], after.loc[rows, made], atol=1e-5)
    assert not np.allclose(before[made], after[made], atol=1e-5)


@pytest.mark.parametrize("in_time", [False, True])
def test_target_means_by_brute_force(in_time):
    random = np.random.default_rng(6)
    codes, y, weight = random.integers(0, 9, 200), random.integers(0, 3, 200), random.random(200)
    labels = labelled(y, 3, weight, in_time=in_time)
    means, cross_fitted = fit_target_means(codes, 10, labels, 4.0)
    hits, weight, folds = np.eye(3)[y], weight / weight.mean(), labels.fold_numbers
    prior = np.average(hits, axis=0, weights=weight)

    def mean(rows):
        return (weight[rows] @ hits[rows] + 4 * prior) / (weight[rows].sum() + 4)

    for row in range(200):
        usable = folds < folds[row] if in_time else folds != folds[row]
        np.testing.assert_allclose(cross_fitted[row], mean(usable & (codes == codes[row])), rtol=1e-5)
    np.testing.assert_allclose(means.encode(np.array([2, 9, -1])), [mean(codes == 2), prior, prior], rtol=1e-5)


def test_the_evidence_of_a_key_by_brute_force():
    random = np.random.default_rng(7)
    codes, folds, errors = random.integers(0, 6, 90), random.integers(0, 5, 90), random.normal(size=90)
    products = [
        errors[(codes == level) & (folds == one)].sum()
        * errors[(codes == level) & (folds == other)].sum()
        / ((codes == level).sum() + SMOOTHING)
        for level in range(6)
        for one in range(5)
        for other in range(one)
    ]
    score = Evidence(errors[None], np.ones(90), folds, False).of_key(codes)
    assert score == pytest.approx(np.sum(products) / np.linalg.norm(products))


def test_levels_follow_values_and_not_codes():
    fitted = pd.DataFrame({"k": pd.Categorical(["x", "y", None, "x"]), "n": [0.0, 1.0, np.nan, 2.0]})
    new = pd.DataFrame({"k": pd.Categorical([None, "x", "y", "a"]), "n": [-np.nan, -0.0, 0.0, 1.0]})
    levels, codes = Levels.fit(Key((Category("k"), Number("n"))), fitted)
    assert len(set(codes)) == 4 and levels.codes(new).tolist() == [codes[2], codes[0], -1, -1]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_digits_are_those_that_are_written(dtype):
    cents = np.arange(-500, 9_000)
    frame = pd.DataFrame({"x": (cents / 100).astype(dtype)})
    for power in (-2, -1, 0):
        np.testing.assert_array_equal(Digit("x", power).values(frame), np.abs(cents) // 10 ** (power + 2) % 10)


def test_many_classes_are_capped():
    frame = table()
    _, made = fit(frame, labelled(pd.factorize(frame.price)[0] % 40, 40), blocks=["values"])
    assert sum(name.endswith(" by price") for name in made) == 8


def test_keys_as_categories():
    frame = table()
    steps, made = fit(frame, labelled(noisy(effect(frame.price))), blocks=["values"], as_categories=True)
    np.testing.assert_array_equal(pd.factorize(made["price as category"])[0], pd.factorize(frame.price)[0])
    new = transform(steps, frame[:2].assign(price=[frame.price[5], -1.0]))["price as category"]
    assert new.dtype == made["price as category"].dtype and new[0] == made["price as category"][5] and pd.isna(new[1])


def test_a_made_name_never_replaces_an_input():
    frame = table().assign(**{"mean target by price": 1.0})
    _, made = fit(frame, labelled(noisy(effect(frame.price))), blocks=["values"])
    assert (made["mean target by price"] == 1).all() and made["mean target by price'"].std() > 0.5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("columns", [["unused"], ["name"], ["shop"], ["when"], ["a"], []])
def test_a_table_with_little_in_it(columns):
    frame = table(rows=300)[columns]
    assert list(fit(frame, labelled(np.random.default_rng(8).integers(0, 2, 300), 2))[1]) == columns


def test_the_choice_of_steps():
    assert [step.uses_target for step in auto_features().steps] == [False, True]
    assert [step.uses_target for step in auto_features(uses_target=False).steps] == [False]
    with pytest.raises(BlendError, match=f"'pairs'.*{BLOCKS[0]}"):
        auto_features(blocks=["pairs"])
