"""The error of a difference in score, by the jackknife over batches of rows.

The interval is Student's. A few batches may hold most of the variance, as with rare positives or a few large groups,
so its degrees of freedom come from the batches' kurtosis (Satterthwaite), and its longer side from their skew.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from kaggle_blend.ensemble.evaluation.batches import batches_of
from kaggle_blend.ensemble.evaluation.quantiles import is_significant_f, student_quantile
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.parallel import thread_map
from kaggle_blend.tasks.ground_truth import GroundTruth

CONFIDENCE = 0.95
ROUGH_BATCHES = 10
MIN_THREADED_ROWS = 1_000_000
# From here each batch is large enough to be scored alone, which costs one pass and not one for each batch.
ROWS_PER_BATCH, RARE_ROWS_PER_BATCH = 500, 50
# Folds that differ by more than chance at this level hide groups, and so become the units themselves.
FOLD_LEVEL = 0.01


@dataclass(frozen=True)
class Jackknife:
    """`batches` has each row's batch. If each batch lies within a fold, `folds` says which."""

    metric: Scorer
    truth: GroundTruth
    batches: np.ndarray
    folds: np.ndarray | None = None

    @classmethod
    def of(cls, metric: Scorer, truth: GroundTruth, folds: np.ndarray, steps: np.ndarray | None = None) -> "Jackknife":
        """For any rows, given each one's fold, and its time step if the folds are in time order."""
        batches = batches_of(truth, folds, steps)
        batch_folds = np.zeros(batches.max() + 1, folds.dtype)
        batch_folds[batches] = folds
        return cls(
            metric,
            truth,
            batches,
            batch_folds if steps is None and np.array_equal(batch_folds[batches], folds) else None,
        )

    @cached_property
    def count(self) -> int:
        return int(self.batches.max()) + 1

    @cached_property
    def _masses(self) -> np.ndarray | None:
        """Each batch's share of the score, if that is near enough to the mean of the batches' own scores."""
        truth, count = self.truth.scored, self.count
        if self.truth.scored_rows is None:
            batches = self.batches
        else:
            batches = self.batches[self.truth.scored_rows]
        if truth.by is not None and len(truth.task.targets) == 1:
            return np.bincount(batches[np.unique(truth.by, return_index=True)[1]], minlength=count)
        masses = np.bincount(batches, truth.weight, count)
        targets = [target.scored for target in self.truth.by_target() if len(target.scored)]
        is_large = all(len(target) >= count * ROWS_PER_BATCH for target in targets)
        if is_large and truth.task.target.has_codes:
            totals = np.concatenate([np.bincount(target.y) for target in targets])
            is_large = int(totals[totals > 0].min()) >= count * RARE_ROWS_PER_BATCH
        if is_large and truth.by is None and masses.max() < 2 * masses.min():
            return masses
        return None

    @cached_property
    def _rows(self) -> list[np.ndarray]:
        order = np.argsort(self.batches.astype(np.int16), kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.batches))[:-1])

    def rough_noise(self, decided: Iterable[np.ndarray]) -> np.ndarray:
        """`(predictions, a few batches)`, whose sums of products are the covariances of the scores.

        It is quick, and holds one of `decided` at a time.
        """
        few, stride = self, -(-self.count // ROUGH_BATCHES)
        if self._masses is None or self.truth.by is not None:
            few, stride = replace(self, batches=self.batches % ROUGH_BATCHES), 1
        values = few._influences(np.vstack([few._scores([y_pred], stride) for y_pred in decided]))
        values = values[:, ~np.isnan(values[0])]
        return values / np.sqrt(few.count * max(values.shape[1] - 1, 1))

    def _scores(self, decided: Sequence[np.ndarray], stride: int = 1) -> np.ndarray:
        """`(predictions, batches)`: on each batch alone if it has a mass, or else on all the others."""
        own_rows = None if self._masses is None else self._rows

        def score(batch: int) -> list[float]:
            if own_rows is None:
                rows = np.flatnonzero(self.batches != batch)
            else:
                rows = own_rows[batch]
            truth = self.truth.take(rows)
            return [self.metric.signed_score(truth, y_pred[rows]) for y_pred in decided]

        # Leaving a batch out copies nearly all the rows, which is done for one batch at a time.
        run = thread_map if own_rows and len(self.batches) >= MIN_THREADED_ROWS else map
        scores = np.full((len(decided), self.count), np.nan)
        scores[:, ::stride] = np.transpose(list(run(score, range(0, self.count, stride))))
        return scores

    def _influences(self, scores: np.ndarray) -> np.ndarray:
        """What each batch adds to each score, as pseudo-values about their mean."""
        known, masses = np.isfinite(scores).all(axis=0), self._masses
        if known.sum() < 2:
            return np.full_like(scores, np.nan)
        if masses is not None:
            scores, masses = np.where(known, scores, 0), masses * known
            scores, known = ((scores @ masses)[:, None] - scores * masses) / (masses.sum() - masses), masses > 0
        return np.where(known, (known.sum() - 1) * (scores[:, known].mean(axis=1, keepdims=True) - scores), np.nan)

    def margin(self, first: np.ndarray, second: np.ndarray) -> float:
        """Half the interval for the difference between two scores. Infinite if the rows are all one unit."""
        ours, theirs = self._influences(self._scores([first, second]))
        known = ~np.isnan(ours)
        differences = (ours - theirs)[known]
        if len(differences) < 2:
            return np.inf
        margin = _student_margin(differences)
        if self.folds is None:
            return margin
        return max(margin, _margin_between(differences, self.folds[known]))


def _student_margin(values: np.ndarray) -> float:
    count, spread = len(values), values.std()
    if not spread > 0:
        return 0.0
    standard = (values - values.mean()) / spread
    skew, excess = np.mean(standard**3), max(np.mean(standard**4) - 3 * (count - 1) / (count + 1), 0)
    quantile = student_quantile(2 / (2 / (count - 1) + excess / count), (1 + CONFIDENCE) / 2)
    # The first term of the Cornish-Fisher expansion of a studentised mean.
    lean = abs(skew) * (2 * NormalDist().inv_cdf((1 + CONFIDENCE) / 2) ** 2 + 1) / (6 * count**0.5)
    return float((quantile + lean) * spread / (count - 1) ** 0.5)


def _margin_between(values: np.ndarray, folds: np.ndarray) -> float:
    """With the folds as the units, or 0 if an analysis of variance finds nothing between them."""
    folds = np.unique(folds, return_inverse=True)[1]
    sizes = np.bincount(folds)
    means = (np.bincount(folds, values) / sizes)[folds]
    between, within = np.sum((means - values.mean()) ** 2), np.sum((values - means) ** 2)
    freedom = len(sizes) - 1, len(values) - len(sizes)
    if not (min(freedom) > 0 and within > 0):
        return 0.0
    if not is_significant_f(between / freedom[0] / (within / freedom[1]), freedom, FOLD_LEVEL):
        return 0.0
    return float(student_quantile(freedom[0], (1 + CONFIDENCE) / 2) * np.sqrt(between / freedom[0] / len(values)))
