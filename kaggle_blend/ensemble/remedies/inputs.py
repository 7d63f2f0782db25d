"""Choosing how the stack reads the models: with which clip, and within which limits.

Each candidate is fitted to the trial rows, and compared with the best so far on folds that neither has seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from kaggle_blend.ensemble.matrix.blocks import Clips
from kaggle_blend.ensemble.optim.mixture import StackFit, fit_mixture, held_out_outputs
from kaggle_blend.ensemble.optim.ridge_path import RidgePath
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.ensemble.remedies.evidence import output_losses, repaired, training_rows, z_score
from kaggle_blend.ensemble.remedies.outliers import Excess, Limited, Limits, candidate_limits, sample_misses_outliers
from kaggle_blend.ensemble.remedies.tails import MIN_TAIL_SHARE, wide_clips
from kaggle_blend.ensemble.training_sets import fit_by_choice

# Up to here the OOF rows may well hold none of the wild rows that the test rows do, so limits are kept unless they
# are seen to hurt. Beyond, they must be seen to help.
MAX_GUARDED_ROWS = 30_000
GUARD_Z, LIMITS_Z, CLIPS_Z = -1.2, 0.5, -0.5
# A model that was right beyond its limit, by this many standard errors, knows something and is left alone.
GUARD_VINDICATED_Z, VINDICATED_Z = -1.2, -2.0
# With many rows a trial costs as much as the fit, and a thin tail is not worth it.
MIN_SAMPLED_TAIL_SHARE = 0.05


@dataclass(frozen=True)
class _Inputs:
    """Whether the clips are wide, the place of the limits among the candidates, and the models that they hold.

    The stack is fitted to limited predictions only if some of those models are `wild`.
    """

    wide: bool = False
    candidate: int = 0
    limited: tuple[int, ...] = ()
    wild: tuple[int, ...] = ()


class _InputSearch:
    def __init__(self, problem: BlendProblem, trial: BlendProblem) -> None:
        self.problem, self.trial = problem, trial
        self.clips = wide_clips(problem, MIN_TAIL_SHARE if trial is problem else MIN_SAMPLED_TAIL_SHARE)
        self.is_guarded = problem.matrix.shape[2] <= MAX_GUARDED_ROWS
        self._fits: dict[tuple[bool, _Inputs, bytes], StackFit] = {}

    def clips_of(self, wide: bool) -> Clips:
        if wide:
            return self.clips
        return None

    def limits(self, wide: bool) -> list[tuple[Limits, Excess]]:
        def make() -> list[tuple[Limits, Excess]]:
            return [(one, Excess.of(self.trial, one)) for one in candidate_limits(self.problem, self.clips_of(wide))]

        return self.trial.cached(("limits", wide), make)

    def fit(self, rows: BlendProblem, inputs: _Inputs, train_masks: list[FoldMask]) -> list[StackFit]:
        keys = [(rows is self.problem, inputs, training.tobytes()) for training in train_masks]
        if missing := {key: mask for key, mask in zip(keys, train_masks, strict=True) if key not in self._fits}:
            self._fits.update(zip(missing, self._fit(rows, inputs, list(missing.values())), strict=True))
        return [self._fits[key] for key in keys]

    def _fit(self, rows: BlendProblem, inputs: _Inputs, train_masks: list[FoldMask]) -> list[StackFit]:
        if not inputs.limited:
            return fit_mixture(rows, train_masks, self.clips_of(inputs.wide))
        limits = self.limits(inputs.wide)[inputs.candidate][0].only(inputs.limited)
        if inputs.wild:
            fits = fit_mixture(repaired(rows, limits), train_masks, self.clips_of(inputs.wide))
        else:
            fits = self.fit(rows, _Inputs(inputs.wide), train_masks)
        names = [rows.names[model] for model in inputs.wild]
        return [fit.wrapped(partial(Limited, limits=limits, names=names)) for fit in fits]

    def better(
        self, held: list[_Inputs], tried: list[_Inputs], train_masks: Sequence[FoldMask], min_z: float
    ) -> list[_Inputs]:
        """For each training set, what it `tried` if that beats what it `held` by `min_z` standard errors."""
        places = [place for place, pair in enumerate(zip(held, tried, strict=True)) if pair[0] != pair[1]]
        masks, chosen = [train_masks[place] for place in places], list(held)
        rivals = (
            fit_by_choice(partial(self.fit, self.trial), [choices[place] for place in places], masks)
            for choices in (held, tried)
        )
        for place, training, *fits in zip(places, masks, *rivals, strict=True):
            if advantage(self.trial, fits[0], fits[1], training) >= min_z:
                chosen[place] = tried[place]
        return chosen

    def with_limits(self, inputs: _Inputs, training: FoldMask) -> _Inputs:
        excesses = [excess for _, excess in self.limits(inputs.wide)]
        candidate = int(np.argmax([(training @ excess.gains).sum() for excess in excesses]))
        excess = excesses[candidate]
        z_scores = excess.z_scores(training)
        limited = z_scores > (GUARD_VINDICATED_Z if self.is_guarded else VINDICATED_Z)
        wild = excess.wild & limited
        # Of two models, only the targets can tell which one is wild.
        if not self.is_guarded or len(excesses) > 1:
            limited = wild & (z_scores[wild] > LIMITS_Z).any()
        if not limited.any():
            return inputs
        return _Inputs(inputs.wide, candidate, *(tuple(np.flatnonzero(flags).tolist()) for flags in (limited, wild)))

    def choose(self, train_masks: Sequence[FoldMask]) -> list[_Inputs]:
        chosen = [_Inputs()] * len(train_masks)
        if self.clips is not None:
            chosen = self.better(chosen, [_Inputs(wide=True)] * len(chosen), train_masks, CLIPS_Z)
        tried = list(map(self.with_limits, chosen, train_masks))
        return self.better(chosen, tried, train_masks, GUARD_Z if self.is_guarded else LIMITS_Z)


def advantage(trial: BlendProblem, held: StackFit, tried: StackFit, training: FoldMask) -> float:
    """By how many standard errors `tried` beats `held`, on training folds that each was fitted without."""
    first, second = held_out_outputs(trial, held), held_out_outputs(trial, tried)
    if first is None or second is None:
        return 0.0
    rows = training_rows(trial, training)
    return z_score(output_losses(trial, first, rows) - output_losses(trial, second, rows))


def fit_with_best_inputs(problem: BlendProblem, trial: BlendProblem, train_masks: Sequence[FoldMask]) -> list[StackFit]:
    if problem.link == "identity" and trial is not problem:
        # The stack's pass leaves the products that the next test needs.
        RidgePath.of(problem, nonlinear=True)
        if sample_misses_outliers(problem, trial):
            trial = problem
    search = _InputSearch(problem, trial)
    return fit_by_choice(partial(search.fit, problem), search.choose(train_masks), train_masks)
