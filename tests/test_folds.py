import numpy as np
import pytest
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

import kaggle_blend as kb
from kaggle_blend.folds import given_folds, group_folds, shuffled_folds, time_folds


def assert_same(ours, theirs):
    for mine, other in zip(ours.split(), theirs, strict=True):
        assert all(map(np.array_equal, mine, other))


@pytest.mark.parametrize("seed", range(8))
def test_shuffled_folds_equal_scikit_learns(seed):
    random = np.random.default_rng(seed)
    y, count = random.choice(4, random.integers(100, 300), p=[0.2, 0.5, 0.15, 0.15]), int(random.integers(2, 8))
    options = {"shuffle": True, "random_state": seed}
    assert_same(shuffled_folds(len(y), count, seed), KFold(count, **options).split(y))
    assert_same(shuffled_folds(len(y), count, seed, y), StratifiedKFold(count, **options).split(y, y))


@pytest.mark.parametrize("gap", [0, 3])
def test_time_folds_equal_time_series_split(gap):
    assert_same(time_folds(np.arange(53), 4, gap), TimeSeriesSplit(4, gap=gap).split(np.arange(53)))


def test_time_folds_never_split_a_timestamp():
    steps = np.random.default_rng(0).integers(0, 30, 500)
    for fitted, held in time_folds(steps, 4, 2).split():
        assert steps[fitted].max() + 2 < steps[held].min()
        assert np.isin(steps, steps[held]).sum() == len(held)


def test_group_folds_keep_groups_whole_and_classes_even():
    random = np.random.default_rng(0)
    groups, y = np.unique(random.integers(0, 150, 3_000), return_inverse=True)[1], (random.random(3_000) < 0.1) * 1
    for fitted, held in group_folds(groups, 5, 42, y).split():
        assert not np.intersect1d(groups[fitted], groups[held]).size
        assert len(held) == pytest.approx(600, rel=0.05)
        assert y[held].mean() == pytest.approx(y.mean(), rel=0.1)


def test_given_folds_mark_rows_that_are_never_validated():
    assert given_folds(np.array([3, -1, 7, np.nan, 3]), "folds").numbers.tolist() == [0, -1, 1, -1, 0]
    with pytest.raises(kb.BlendError, match="2 to 100"):
        given_folds(np.zeros(5), "folds")
