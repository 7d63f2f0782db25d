"""The default, plus boosted and neural corrections that see the original columns.

There are three, each fitted to the blend's loss: a network and trees that see the score, the models' distances from it
and the columns, and trees that see only the score and the columns. Each is the mean of several learners, times a step
that is set on rows which they did not see (corrections/steps.py). With no step, the result is the default's.

The columns are the numbers, categories and dates that train and test share, and never ids, folds, weights, groups, row
numbers or text that does not repeat. Of too many, those stay that the models' predictions follow most.
"""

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
from kaggle_blend.ensemble.remedies.within_groups import ranks_within_groups
from kaggle_blend.metrics.row_losses import Absolute
from kaggle_blend.parallel import thread_map
from kaggle_blend.progress import Advance, progress

# With fewer rows, or fewer outside the commonest class, a correction cannot be told from noise.
MIN_ROWS, MIN_RARE_ROWS = 5_000, 250
# The learners are fitted to about so many cells between all targets, and to at least so many for each.
MAX_CELLS, MIN_CELLS = 300_000, 20_000
# The learners of a kind, times the cells that they must predict, are kept to so many. Each learner kept counts as
# at least `MIN_LEARNER_CELLS`, for the room that it takes in the recipe.
PREDICTED_CELLS, MIN_LEARNER_CELLS = 10_000_000, 100_000
# The splits of all folds, of a training set of the cross-fit, and of a training set that is a single fold.
SPLITS, CROSS_FIT_SPLITS, LONE_FOLD_SPLITS = 5, 2, 3
MIN_FITTED_ROWS = 300
LEARNERS: dict[str, Callable[..., Learner]] = {
    "network": fit_network,
    "trees": partial(fit_trees, with_models=True),
    "column trees": partial(fit_trees, with_models=False),
}


class Thorough(Method):
    name = "thorough"
    gives_way = True
    tags = MethodTags(needs_smooth_loss=True, picks_features=True, recalibrates=True)

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> Sequence[Combiner]:
        return next(self.fit_targets([problem], train_masks))

    def fit_targets(
        self, problems: Sequence[BlendProblem], train_masks: Sequence[FoldMask]
    ) -> Iterator[list[Combiner]]:
        cells = sum(max(len(one.truth) * one.matrix.shape[1], MIN_LEARNER_CELLS) for one in problems)
        for number, problem in enumerate(problems, 1):
            if not _has_enough_rows(problem) or problem.linear_only or ranks_within_groups(problem):
                yield list(Auto().fit(problem, train_masks))
                continue
            sample = TrainingSample.of(problem, max(MAX_CELLS // len(problems), MIN_CELLS), cells)
            sets = [_TrainingSet.of(sample, mask, max(2, PREDICTED_CELLS // cells)) for mask in train_masks]
            if len(problems) == 1:
                label = self.name
            else:
                label = f"{self.name}, target {number} of {len(problems)}"
            with progress(label, sum(len(one.by_fold) + len(one.by_row) for one in sets)) as advance:
                defaults = Auto().fit(problem, train_masks)
                combiners = [one.corrected(default, advance) for one, default in zip(sets, defaults, strict=True)]
            yield combiners


def _has_enough_rows(problem: BlendProblem) -> bool:
    truth = problem.truth
    rare = len(truth) - np.bincount(truth.y).max() if truth.task.target.has_codes else len(truth)
    return len(truth) >= MIN_ROWS and int(rare) >= MIN_RARE_ROWS


@dataclass(frozen=True)
class _TrainingSet:
    """Some `rows` of the sample. Each split is a flag for each of them: is it held out?

    Only the fit to all folds predicts test rows, so it alone may also have splits `by_row`. At most `kept` learners
    of a kind go into the combiner.
    """

    sample: TrainingSample
    rows: np.ndarray
    is_final: bool
    by_fold: list[np.ndarray]
    by_row: list[np.ndarray]
    kept: int

    @classmethod
    def of(cls, sample: TrainingSample, mask: FoldMask, kept: int) -> "_TrainingSet":
        rows, is_final = sample.rows_in(mask), bool(mask.all())

        def parts(count: int) -> list[np.ndarray]:
            # Where rows may be related, runs of them are the nearest thing to folds.
            numbers = np.arange(len(rows)) * count // max(len(rows), 1)
            if sample.has_random_folds:
                numbers = np.random.default_rng(0).permutation(numbers)
            return [numbers == part for part in range(count)]

        by_fold = [np.isin(rows, sample.rows_in(held)) for _, held in sample.problem.inner_splits(mask, SPLITS)]
        by_fold = by_fold or parts(LONE_FOLD_SPLITS)
        by_fold = [held for held in by_fold if held.any() and np.count_nonzero(~held) >= MIN_FITTED_ROWS]
        if not is_final:
            return cls(sample, rows, False, by_fold[-CROSS_FIT_SPLITS:], [], kept)
        by_row = []
        if np.any(by_fold, axis=0).all() and sample.has_random_folds:
            by_row = parts(len(by_fold))
        return cls(sample, rows, True, by_fold, by_row, kept)

    def corrected(self, default: Combiner, advance: Advance) -> Combiner:
        """The default itself, if the held-out rows favour no correction."""
        if not self.by_fold:
            return default
        sample, (start, snapped) = self.sample, _unsnapped(default)
        inputs = sample.inputs(start, self.rows)
        everywhere = sample.residuals(inputs.scores, self.rows)
        kinds = [kind for kind in LEARNERS if kind != "column trees" or sample.features.size]
        splits = [*self.by_row, *self.by_fold]

        def fit(split: int) -> tuple[list[Learner], np.ndarray]:
            fitted, held = np.flatnonzero(~splits[split]), np.flatnonzero(splits[split])
            learners = [LEARNERS[kind](inputs, fitted, everywhere.take(fitted), split) for kind in kinds]
            return learners, np.array([learner.predict(inputs, held) for learner in learners])

        fits, (by_row, by_fold) = [], np.zeros((2, len(kinds), *inputs.scores.shape))
        for split, (learners, predicted) in enumerate(thread_map(fit, range(len(splits)))):
            (by_row if split < len(self.by_row) else by_fold)[..., splits[split]] = predicted
            fits.append(learners)
            advance()
        bags = zip(*fits[: self.kept], strict=True)
        whole = [Correction(kind, 1.0, bag) for kind, bag in zip(kinds, bags, strict=True)]
        rows = np.flatnonzero(np.any(self.by_fold, axis=0))
        residuals, by_fold = everywhere.take(rows), by_fold[..., rows]
        if self.by_row:
            folds = len(np.unique(sample.problem.cv_folds))
            loss = loss_on_test_rows(residuals, by_fold, by_row, folds, len(whole[0].learners))
        elif self.is_final:
            some = some_of(len(rows))
            loss = loss_of_mean(residuals, by_fold, np.array([one.predict(inputs, rows[some]) for one in whole]), some)
        else:
            loss = held_out_loss(residuals, by_fold)
        steps = loss.best_steps().tolist()
        corrections = [replace(one, step=step) for one, step in zip(whole, steps, strict=True) if step]
        if corrections and isinstance(residuals.loss, Absolute):
            # The rounded loss cannot see what is lost when a prediction that was exactly right is moved a little.
            outputs = residuals.scores, residuals.corrected(loss.expansion_point)
            score = sample.problem.judge(residuals.places)
            before, after = (score(snapped.grid.snap(output) if snapped else output) for output in outputs)
            corrections = corrections if after > before else []
        if not corrections:
            return default
        combiner = CorrectedCombiner(
            start, inputs.link, sample.directions, sample.basis, sample.center, sample.relative, corrections
        )
        if snapped:
            return replace(snapped, inner=combiner)
        return combiner


def _unsnapped(default: Combiner) -> tuple[Combiner, Snapped | None]:
    """The default without its snapping to the target's values, which must come after the corrections."""
    if isinstance(default, Aligned):
        inner, snapped = _unsnapped(default.inner)
        return replace(default, inner=inner), snapped
    if isinstance(default, Snapped):
        return (default.inner, default)
    return (default, None)
