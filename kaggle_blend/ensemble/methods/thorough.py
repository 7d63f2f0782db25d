"""The default, plus boosted and neural corrections that see the original columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kaggle_blend.ensemble.combiners import Combiner
from kaggle_blend.ensemble.corrections.combiner import CorrectedCombiner, Correction
from kaggle_blend.ensemble.corrections.learner import Learner
from kaggle_blend.ensemble.corrections.network import fit_network
from kaggle_blend.ensemble.corrections.sample import TrainingSample, some_of
from kaggle_blend.ensemble.corrections.steps import held_out_loss, loss_of_mean, loss_on_test_rows
from kaggle_blend.ensemble.corrections.trees import fit_trees
from kaggle_blend.ensemble.methods.auto import Auto
from kaggle_blend.ensemble.methods.base import Method, MethodTags
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.ensemble.remedies.fold_scales import Aligned
from kaggle_blend.ensemble.remedies.rounding import Snapped
from kaggle_blend.metrics.row_losses import Absolute
from kaggle_blend.parallel import thread_map
from kaggle_blend.progress import Advance, progress

# With fewer rows, or fewer outside the commonest class, a correction cannot be told from noise.
MIN_ROWS, MIN_RARE_ROWS = 5_000, 250
# The learners are fitted to about so many cells between all targets, and to at least so many for each.
MAX_CELLS, MIN_CELLS = 400_000, 20_000
# The learners of a kind, times the cells that they must predict, are kept to so many. Each learner kept counts as
# at least `MIN_LEARNER_CELLS`, for the room that it takes in the recipe.
PREDICTED_CELLS, MIN_LEARNER_CELLS = 10_000_000, 100_000
SPLITS = 5
# A training set of one fold is cut into so many parts, if it has so many rows.
LONE_FOLD_SPLITS, MIN_LONE_FOLD_ROWS = 3, 500
LEARNERS: dict[str, Callable[..., Learner]] = {
    "network": fit_network,
    "trees": partial(fit_trees, with_models=True),
    "column trees": partial(fit_trees, with_models=False),
}


class Thorough(Method):
    name = "thorough"
    tags = MethodTags(needs_smooth_loss=True, picks_features=True, recalibrates=True)

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> Sequence[Combiner]:
        return next(self.fit_targets([problem], train_masks))

    def fit_targets(
        self, problems: Sequence[BlendProblem], train_masks: Sequence[FoldMask]
    ) -> Iterator[list[Combiner]]:
        cells = sum(max(len(one.truth) * one.matrix.shape[1], MIN_LEARNER_CELLS) for one in problems)
        for number, problem in enumerate(problems, 1):
            if not _has_enough_rows(problem) or problem.linear_only:
                yield list(Auto().fit(problem, train_masks))
                continue
            sample = TrainingSample.of(problem, max(MAX_CELLS // len(problems), MIN_CELLS), PREDICTED_CELLS / cells)
            label = self.name if len(problems) == 1 else f"{self.name}, target {number} of {len(problems)}"
            yield _Corrections(sample, max(2, PREDICTED_CELLS // cells)).fit(train_masks, label)


def _has_enough_rows(problem: BlendProblem) -> bool:
    truth = problem.truth
    rare = len(truth) - np.bincount(truth.y).max() if truth.task.target.has_codes else len(truth)
    return len(truth) >= MIN_ROWS and rare >= MIN_RARE_ROWS


@dataclass(frozen=True)
class _Split:
    """Learners start from the default of `folds`, and are fitted to their rows, less any that are in `part`.

    They are weighed on the rows of the `held` folds, or else on `part`: which one, and of how many.
    """

    folds: tuple[bool, ...]
    held: tuple[bool, ...] | None = None
    part: tuple[int, int] | None = None


class _Corrections:
    """Fits each set of learners once, though several training sets may use it. At most `kept` make a combiner."""

    def __init__(self, sample: TrainingSample, kept: int) -> None:
        self.sample, self.problem, self.kept = sample, sample.problem, kept
        self.kinds = [name for name in LEARNERS if name != "column trees" or sample.features.size]
        self.starts: dict[tuple[bool, ...], Combiner] = {}
        self.learners: dict[_Split, list[Learner]] = {}

    def fit(self, train_masks: Sequence[FoldMask], label: str) -> list[Combiner]:
        plans = [(self._fold_splits(mask), self._row_splits(mask)) for mask in train_masks]
        fits = list(dict.fromkeys(replace(split, held=None) for plan in plans for own in plan for split in own))
        with progress(label, len(fits) + len(train_masks)) as advance:
            # Asked for apart from the inner sets, so that each is the default to the last digit.
            defaults = list(Auto().fit(self.problem, train_masks))
            self.starts = {tuple(mask): _unsnapped(one)[0] for mask, one in zip(train_masks, defaults, strict=True)}
            if inner := list(dict.fromkeys(fit.folds for fit in fits if fit.folds not in self.starts)):
                found = Auto().fit(self.problem, list(map(np.array, inner)))
                self.starts |= {mask: _unsnapped(one)[0] for mask, one in zip(inner, found, strict=True)}
            self._fit_learners(fits, advance)
            corrected = thread_map(lambda place: self._corrected(train_masks[place], *plans[place]), range(len(plans)))
            for place, combiner in enumerate(corrected):
                if combiner:
                    snapped = _unsnapped(defaults[place])[1]
                    defaults[place] = replace(snapped, inner=combiner) if snapped else combiner
                advance()
        return defaults

    def _fold_splits(self, mask: FoldMask) -> list[_Split]:
        """A fold's own training set holds out only the folds on either side, and so shares its fits with theirs."""
        sizes = np.diff(self.sample.bounds)
        pairs = [pair for pair in self.problem.inner_splits(mask, SPLITS) if all(sizes[own].sum() for own in pair)]
        if not pairs and sizes[mask].sum() >= MIN_LONE_FOLD_ROWS:
            return [_Split(tuple(mask), part=(part, LONE_FOLD_SPLITS)) for part in range(LONE_FOLD_SPLITS)]
        if not mask.all() and len(pairs) > 2:
            after = sum(held.argmax() < mask.argmin() for _, held in pairs)
            pairs = [pairs[after - 1], pairs[after % len(pairs)]]
        return [_Split(tuple(fitted), tuple(held)) for fitted, held in pairs]

    def _row_splits(self, mask: FoldMask) -> list[_Split]:
        """Only the fit to all folds predicts test rows."""
        count = len(self._fold_splits(mask)) if mask.all() and self.sample.has_random_folds else 0
        return [_Split(tuple(mask), part=(part, count)) for part in range(count)] if count > 1 else []

    def _rows(self, split: _Split) -> tuple[np.ndarray, np.ndarray]:
        """The sample's rows to fit, and those held out."""
        fitted = self.sample.rows_in(np.array(split.folds))
        if split.part is None:
            return fitted, fitted[:0] if split.held is None else self.sample.rows_in(np.array(split.held))
        part, count = split.part
        parts = np.arange(len(fitted)) * count // len(fitted)
        # Where rows may be related, runs of them are the nearest thing to folds.
        parts = np.random.default_rng(0).permutation(parts) if self.sample.has_random_folds else parts
        return fitted[parts != part], fitted[parts == part]

    def _fit_learners(self, fits: Sequence[_Split], advance: Advance) -> None:
        def fit_kinds(split: _Split) -> list[Learner]:
            rows, inputs = self._rows(split)[0], self.sample.inputs(self.starts[split.folds])
            residuals = self.sample.residuals(inputs.scores[:, rows], rows)
            # From the split alone, so that a fit is the same whatever else is asked for.
            seed = np.random.SeedSequence([*map(int, split.folds), *(split.part or ())])
            return [LEARNERS[kind](inputs, rows, residuals, int(seed.generate_state(1)[0]) >> 1) for kind in self.kinds]

        for split, learners in zip(fits, thread_map(fit_kinds, fits), strict=True):
            self.learners[split] = learners
            advance()

    def _held_out(self, splits: Sequence[_Split]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The held-out rows in order, with their scores and each kind's correction, all from fits without them."""
        parts = []
        for split in splits:
            rows = self._rows(split)[1]
            inputs = self.sample.inputs(self.starts[split.folds], rows)
            learners = self.learners[replace(split, held=None)]
            parts.append((rows, inputs.scores, np.array([learner.predict(inputs) for learner in learners])))
        rows, scores, corrections = (np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
        order = np.argsort(rows)
        return rows[order], scores[:, order], corrections[..., order]

    def _corrected(self, mask: FoldMask, by_fold: list[_Split], by_row: list[_Split]) -> Combiner | None:
        """None if the held-out rows favour no correction."""
        sample, start = self.sample, self.starts[tuple(mask)]
        if not by_fold:
            return None
        rows, scores, held = self._held_out(by_fold)
        residuals = sample.residuals(scores, rows)
        kept = [self.learners[replace(split, held=None)] for split in [*by_row, *by_fold][: self.kept]]
        whole = [Correction(kind, 1.0, bag) for kind, bag in zip(self.kinds, zip(*kept, strict=True), strict=True)]
        if by_row:
            folds = len(np.unique(self.problem.cv_folds))
            loss = loss_on_test_rows(residuals, held, self._held_out(by_row)[2], folds, len(kept))
        elif mask.all():
            some = some_of(len(rows))
            inputs = sample.inputs(start, rows[some])
            loss = loss_of_mean(residuals, held, np.array([one.predict(inputs) for one in whole]), some)
        else:
            loss = held_out_loss(residuals, held)
        steps = loss.best_steps().tolist()
        corrections = [replace(one, step=step) for one, step in zip(whole, steps, strict=True) if step]
        # The rounded loss cannot see what is lost when a prediction that was exactly right is moved a little.
        needs_proof = isinstance(residuals.loss, Absolute)
        if needs_proof and sample.score(residuals.corrected(loss.expansion_point), rows) <= sample.score(scores, rows):
            return None
        if not corrections:
            return None
        return CorrectedCombiner(
            start, self.problem.link, sample.directions, sample.basis, sample.center, sample.relative, corrections
        )


def _unsnapped(default: Combiner) -> tuple[Combiner, Snapped | None]:
    """The default without its snapping to the target's values, which must come after the corrections."""
    if isinstance(default, Aligned):
        inner, snapped = _unsnapped(default.inner)
        return replace(default, inner=inner), snapped
    return (default.inner, default) if isinstance(default, Snapped) else (default, None)
