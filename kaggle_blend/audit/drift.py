"""A second look at a model that is about to be left out, since honest drift can pass for a mistake.

When only one model has a feature that is higher or calmer in test, it moves away from its peers just as a
rescaled or leaking one does. Predictions alone cannot tell these apart. How the model was made can, and so can
the competition's own columns: an honest model is the same function of them in both parts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from kaggle_blend.audit.peer_group import on_one_scale
from kaggle_blend.audit.sample import PredictionSample, RowSampler, covered_by
from kaggle_blend.audit.statistics import mean_square
from kaggle_blend.errors import BlendError
from kaggle_blend.findings import Finding
from kaggle_blend.lazy import pd
from kaggle_blend.store.competition_data import CompetitionData

# Our fold loop cannot make these mistakes. It can be given test features in the wrong order.
NOT_BY_ESTIMATORS = ("leak", "test-scale", "oof-misaligned", "classes-swapped", "reversed")
DRIFT_CAN_CAUSE = ("leak", "test-scale", "test-misaligned", "classes-swapped", "reversed")
MAX_ROWS, MAX_COLUMNS, MAX_CATEGORIES, MAX_TARGETS = 3_000, 200, 20, 20

Surrogate = Callable[[np.ndarray], np.ndarray]


class Drift:
    def __init__(self, sampler: RowSampler) -> None:
        self.sampler = sampler

    def review(self, finding: Finding, sample: PredictionSample) -> Finding:
        """The finding as it is, or a warning if drift may explain it."""
        if finding.action != "left out":
            return finding
        if sample.facts.by_estimator and finding.code in NOT_BY_ESTIMATORS:
            is_leak = finding.code == "leak"
            cause = "holds the target, or extra= repeats train" if is_leak else "is made differently for train and test"
            message = (
                f"{finding.message.rpartition('. ')[0]}. It was fitted fold by fold here, so it stays. "
                f"If one of its features {cause}, exclude it."
            )
            return replace(finding, message=message, action="warning")
        if finding.code in DRIFT_CAN_CAUSE and self._explains(sample, finding.code == "leak"):
            message = (
                f"{sample.name!r} stands apart from the other models on test rows otherwise than on OOF rows. The "
                "competition's columns explain that, so it stays: it follows one that differs in test."
            )
            return Finding("drift", sample.name, message, "warning")
        return finding

    @cached_property
    def _features(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The columns that train and test share, on the audit's rows. They are read only if a model is in doubt."""
        artifacts = self.sampler.artifacts
        data, manifest = CompetitionData(artifacts, None), artifacts.manifest
        if "test" not in manifest.files:
            return None
        try:
            train, test = data.train, data.frozen_test()
        except BlendError:
            return None
        if test is None:
            return None
        skipped = {*manifest.train_ids, *manifest.task.target.columns}
        names = [name for name in train if name in test and name not in skipped]
        parts = train.iloc[self.sampler.rows], test.iloc[self.sampler.test_rows]
        columns = [column for name in names for column in _encoded(parts[0][name], parts[1][name])]
        if not columns:
            return None
        both = np.column_stack(columns)
        return both[: len(parts[0])], both[len(parts[0]) :]

    def _explains(self, sample: PredictionSample, its_skill: bool) -> bool:
        """Whether a simple model that imitates its OOF predictions is as good, or else gives its test predictions."""
        if self._features is None or sample.test is None:
            return False
        known = ~np.isnan(sample.oof)
        # Where cells are empty, no row may have them all: the fullest column stands for the others.
        columns = (
            np.arange(len(known))[:MAX_TARGETS] if known[:, covered_by(sample)].all() else [known.sum(axis=1).argmax()]
        )
        rows = np.random.default_rng(0).permutation(np.flatnonzero(known[columns[0]]))[:MAX_ROWS]
        x, x_test = self._features[0][rows], self._features[1]
        oof, test, y = (
            on_one_scale([part], self.sampler)[0][columns].T.astype(float)
            for part in (sample.oof[:, rows], sample.test, self.sampler.y[:, rows])
        )
        if x.shape[1] > MAX_COLUMNS:
            closest = np.argsort(-np.abs(x.T @ (oof - oof.mean(axis=0))).max(axis=1))[:MAX_COLUMNS]
            x, x_test = x[:, closest], x_test[:, closest]
        in_logits = self.sampler.prediction.holds_probabilities
        if not its_skill:
            allowed = 0.2 * mean_square(test - oof.mean(axis=0))
            return any(mean_square(fit(x_test) - test) < allowed for fit in _surrogates(x, oof, in_logits))
        # Each row is predicted without its own OOF value, so nothing that leaked into that can help.
        folds = np.arange(len(rows)) % 4
        for fits in zip(*(_surrogates(x[folds != k], oof[folds != k], in_logits) for k in range(4)), strict=True):
            errors = np.concatenate([fit(x[folds == k]) - y[folds == k] for k, fit in enumerate(fits)])
            if 0.8 * mean_square(errors) < mean_square(oof - y):
                return True
        return False


def _encoded(train: pd.Series, test: pd.Series) -> Iterator[np.ndarray]:
    """A standardised number, or a flag for each common category, over train's rows and then test's."""
    both = pd.concat([train, test], ignore_index=True)
    if pd.api.types.is_numeric_dtype(both):
        values = both.to_numpy(float, na_value=np.nan)
        candidates = [np.where(np.isfinite(values), values, np.nan)]
    else:
        text = both.astype(str)
        common = text[: len(train)].value_counts()[:MAX_CATEGORIES]
        candidates = [(text == value).to_numpy(float) for value in common.index[common >= 5]]
    for values in candidates:
        own, other = (part[~np.isnan(part)] for part in np.split(values, [len(train)]))
        # A column that is blank or constant in test may be the very one that holds the target.
        if len(own) and len(other) and np.ptp(own) and np.ptp(other):
            yield np.nan_to_num((values - own.mean()) / own.std())


def _surrogates(x: np.ndarray, predictions: np.ndarray, in_logits: bool) -> Iterator[Surrogate]:
    """A line, which follows a feature beyond its range in train; the line with trees for the rest; and trees alone."""
    from scipy.special import expit, logit
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.linear_model import RidgeCV

    goal = logit(predictions.clip(1e-4, 1 - 1e-4)) if in_logits else predictions
    shape = (-1, goal.shape[1])

    def output(values: np.ndarray) -> np.ndarray:
        return expit(values) if in_logits else values

    def trees(values: np.ndarray) -> Surrogate:
        forest = ExtraTreesRegressor(20, min_samples_leaf=2, max_features=min(x.shape[1], 20), random_state=0)
        forest.fit(x, values.squeeze())
        return lambda new: forest.predict(new).reshape(shape)

    ridge = RidgeCV(np.logspace(-3, 3, 7)).fit(x, goal)

    def line(new: np.ndarray) -> np.ndarray:
        return ridge.predict(new).reshape(shape)

    yield lambda new: output(line(new))
    rest = trees(goal - line(x))
    yield lambda new: output(line(new) + rest(new))
    whole = trees(goal)
    yield lambda new: output(whole(new))
