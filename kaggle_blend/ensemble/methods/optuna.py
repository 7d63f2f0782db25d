"""Weights searched by Optuna on the exact metric, with TPE (Bergstra and others, 2011), until the budget is spent."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from kaggle_blend.ensemble.combiners import Average
from kaggle_blend.ensemble.methods.base import Method, check_positive
from kaggle_blend.ensemble.methods.greedy import Greedy
from kaggle_blend.ensemble.optim.simplex import fit_weights
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.progress import Advance, progress

DEFAULT_TRIALS = 100
# A black-box search learns nothing in hundreds of dimensions.
MAX_SEARCHED = 12


@contextmanager
def quiet_optuna() -> Iterator[Any]:
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield optuna
    finally:
        optuna.logging.set_verbosity(verbosity)


@dataclass(frozen=True, kw_only=True)
class Optuna(Method):
    """A seeded search for weights on the metric itself, from the best model and the smooth loss's optimum.

    On the rows that it is fitted to, it is never worse than the best model or the mean.

    Parameters
    ----------
    trials : int, optional
        Trials for each fit, of which there is one for each fold and one for all rows. 100 if no budget is set.
    seconds : float, optional
        A budget for all the fits together. The result then depends on the machine's speed.
    seed : int, default 0
        The sampler's seed.

    Examples
    --------
    >>> comp.blend(kb.Optuna(trials=3, seed=1)).method
    'optuna'
    """

    trials: int | None = None
    seconds: float | None = None
    seed: int = 0
    name = "optuna"

    def __post_init__(self) -> None:
        check_positive("Optuna", trials=self.trials, seconds=self.seconds)

    @property
    def _trials(self) -> int | None:
        return self.trials or (None if self.seconds else DEFAULT_TRIALS)

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> list[Average]:
        if problem.metric.loss:
            guides = fit_weights(problem, train_masks)
        else:
            guides = [Greedy().climb(problem, folds) for folds in train_masks]
        with progress("optuna", self._trials and self._trials * len(train_masks)) as advance:
            return [Average(self._search(problem, *pair, advance)) for pair in zip(train_masks, guides, strict=True)]

    def _search(self, problem: BlendProblem, folds: FoldMask, guide: np.ndarray, advance: Advance) -> np.ndarray:
        count, gain = problem.model_count, problem.judge(problem.rows_of(folds))
        single = np.eye(count)[problem.best_member(folds, shortlist=None)[0]]
        tried: list[tuple[float, np.ndarray]] = []

        def attempt(weights: np.ndarray) -> float:
            tried.append((gain(problem.output(Average(weights).combine, folds)), weights))
            return tried[-1][0]

        for start in (guide, single, np.full(count, 1 / count)):
            attempt(start)
        searched = np.argsort(-(guide + single), kind="stable")[:MAX_SEARCHED]
        # The models that are not searched one by one move together, in the guide's proportions.
        rest = np.where(np.isin(np.arange(count), searched), 0, guide)
        parts = np.vstack([np.eye(count)[searched], *([rest / rest.sum()] if rest.any() else [])])

        def objective(trial: Any) -> float:
            shares = np.array([trial.suggest_float(str(part), 0, 1) for part in range(len(parts))])
            advance()
            return attempt(shares @ parts / shares.sum() if shares.any() else single)

        with quiet_optuna() as optuna:
            sampler = optuna.samplers.TPESampler(seed=self.seed, multivariate=True)
            study = optuna.create_study(direction="maximize", sampler=sampler)
            for start in (guide, single):
                study.enqueue_trial(
                    {str(part): min(1.0, float(start[row > 0].sum())) for part, row in enumerate(parts)}
                )
            fits = (problem.cv_folds[-1] + 2) * len(problem.prediction.target.names)
            study.optimize(objective, n_trials=self._trials, timeout=self.seconds and self.seconds / fits)
        return max(tried, key=lambda pair: pair[0])[1]
