"""A second look at a model that is about to be left out, since honest drift can pass for a mistake.

When only one model has a feature that is higher or calmer in test, it moves away from its peers just as a
rescaled or leaking one does. Predictions alone cannot tell these apart. How the model was made can, and so can
the competition's own columns: an honest model is the same function of them in both parts.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from kaggle_blend.audit.feature_sample import FeatureSample, feature_sample, is_too_large
from kaggle_blend.audit.peer_group import on_one_scale
from kaggle_blend.audit.sample import PredictionSample, RowSampler, covered_by
from kaggle_blend.audit.statistics import mean_square
from kaggle_blend.findings import Finding

# Our fold loop cannot make these mistakes. It can be given test features in the wrong order.
NOT_BY_ESTIMATORS = ("leak", "test-scale", "oof-misaligned", "classes-swapped", "reversed")
DRIFT_CAN_CAUSE = ("leak", "test-scale", "test-misaligned", "test-differs", "classes-swapped", "reversed")
MIN_ROWS, MAX_ROWS, MAX_TARGETS = 200, 3_000, 20

Surrogate = Callable[[np.ndarray], np.ndarray]


class Drift:
    def __init__(self, sampler: RowSampler) -> None:
        self.sampler, self.features = sampler, feature_sample(sampler)

    def features_in_doubt(self) -> FeatureSample | None:
        """However large the data is."""
        self.features = self.features or feature_sample(self.sampler, in_doubt=True)
        return self.features

    @property
    def is_put_off(self) -> bool:
        """Whether the data was too large to read without cause."""
        return self.features is None and is_too_large(self.sampler.artifacts.manifest)

    @property
    def is_ruled_out(self) -> bool:
        """Whether the competition's columns are known to be alike in train and test."""
        features = self.features
        if features is None or not features.train.size or features.drifts:
            return False
        return min(len(features.train), len(features.test)) >= MIN_ROWS

    def review(self, finding: Finding, sample: PredictionSample) -> Finding:
        """The finding as it is, or a warning if drift may explain it."""
        if finding.code == "test-differs" and self.is_ruled_out:
            finding = replace(finding, action="left out")
        if finding.action != "left out":
            return finding
        is_leak = finding.code == "leak"
        if is_leak and sample.facts.covers_start:
            return finding
        if sample.facts.by_estimator and finding.code in NOT_BY_ESTIMATORS and not self.is_ruled_out:
            cause = "is made differently for train and test"
            if is_leak:
                cause = "holds the target"
            message = (
                f"{finding.message.rpartition('. ')[0]}. It was fitted fold by fold here, so it stays. "
                f"If one of its features {cause}, exclude it."
            )
            return replace(finding, message=message, action="warning")
        if finding.code in DRIFT_CAN_CAUSE and self._explains(sample, is_leak):
            message = (
                f"{sample.name!r} behaves otherwise on test rows than on OOF rows. The competition's columns "
                "explain that, so it stays: it follows one that differs in test."
            )
            return Finding("drift", sample.name, message, "warning")
        return finding

    def _explains(self, sample: PredictionSample, its_skill: bool) -> bool:
        """Whether a simple model that imitates its OOF predictions is as good, or else gives its test predictions."""
        features = self.features_in_doubt()
        if features is None or not features.train.size or sample.test is None:
            return False
        known = ~np.isnan(sample.oof)
        # Where cells are empty, no row may have them all: the fullest column stands for the others.
        columns = (
            np.arange(len(known))[:MAX_TARGETS] if known[:, covered_by(sample)].all() else [known.sum(axis=1).argmax()]
        )
        rows = np.random.default_rng(0).permutation(np.flatnonzero(known[columns[0]]))[:MAX_ROWS]
        x, x_test = features.train[rows].astype(float), features.test.astype(float)
        oof, test, y = (
            on_one_scale([part], self.sampler)[0][columns].T.astype(float)
            for part in (sample.oof[:, rows], sample.test, self.sampler.y[:, rows])
        )
        in_logits = self.sampler.prediction.holds_probabilities
        if not its_skill:
            allowed = 0.2 * mean_square(test - oof.mean(axis=0))
            return any(mean_square(fit(x_test) - test) < allowed for fit in _surrogates(x, oof, in_logits))
        # Each row is predicted without its own OOF value, so nothing that leaked into that can help.
        folds, groups = np.arange(len(rows)) % 4, self.sampler.truth.groups
        if groups is not None and not self.sampler.artifacts.folds.in_time_order:
            # Nor can its group's, or a model whose folds split the groups would be imitated by learning them.
            folds = np.unique(groups[rows], return_inverse=True)[1] % 4
        fitted = (_surrogates(x[folds != k], oof[folds != k], in_logits) for k in range(folds.max() + 1))
        for fits in zip(*fitted, strict=True):
            errors = np.concatenate([fit(x[folds == k]) - y[folds == k] for k, fit in enumerate(fits)])
            if 0.8 * mean_square(errors) < mean_square(oof - y):
                return True
        return False


def _surrogates(x: np.ndarray, predictions: np.ndarray, in_logits: bool) -> Iterator[Surrogate]:
    """A line, which follows a feature beyond its range in train; the line with trees for the rest; and trees alone."""
    from scipy.special import expit, logit
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.linear_model import RidgeCV

    if in_logits:
        goal = logit(predictions.clip(1e-4, 1 - 1e-4))
    else:
        goal = predictions
    shape = (-1, goal.shape[1])

    def output(values: np.ndarray) -> np.ndarray:
        if in_logits:
            return expit(values)
        return values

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
