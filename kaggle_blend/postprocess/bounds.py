"""Whether the bounds of train's target hold for other rows. A forecast may leave them.

Clipping takes out overshoots such as the OOF rows show. A prediction far beyond those is no overshoot.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kaggle_blend.postprocess.rules import Chain, Clip, DecisionRule, PerTarget
from kaggle_blend.tasks.ground_truth import GroundTruth

# The reach beyond a bound: so many times the worst overshoot, and at least so many times the mean error.
OVERSHOOTS, ERRORS = 2.0, 2.0
ERROR_ROWS = 10_000
# A bound is gone if this share of the test rows, and this many, lie beyond its reach.
MIN_SHARE, MIN_ROWS = 0.01, 5

# From a clip, the index of its target, and the columns that it is applied to.
Change = Callable[[Clip, int, np.ndarray], Clip]


def with_reach(rule: DecisionRule, truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    """The rule, with clips that let far values pass. `output` is `(rows, columns)` for the rows of `truth`."""
    if truth.task.prediction.in_log_space:
        return rule

    def reach(clip: Clip, target: int, values: np.ndarray) -> Clip:
        some = slice(None, None, len(values) // ERROR_ROWS + 1)
        errors = np.abs(values[some] - truth.y.reshape(len(truth), -1)[some, target, None])
        least = ERRORS * np.nansum(errors) / max(np.count_nonzero(~np.isnan(errors)), 1)
        low, high = float(values.min()), float(values.max())
        if clip.low is not None:
            low = clip.low - max(OVERSHOOTS * (clip.low - low), least)
        if clip.high is not None:
            high = clip.high + max(OVERSHOOTS * (high - clip.high), least)
        return replace(clip, reach=(float(low), float(high)))

    return _each_clip(rule, output, reach)


def for_test_rows(rule: DecisionRule, output: np.ndarray, is_forecast: bool) -> DecisionRule:
    """Without the bounds that the test rows leave behind. Unless later rows may yet do so, the others become firm."""

    def settle(clip: Clip, target: int, values: np.ndarray) -> Clip:
        if clip.reach is None:
            return clip
        needed = max(MIN_ROWS, MIN_SHARE * len(values))
        if np.count_nonzero((values < clip.reach[0]).any(axis=1)) >= needed:
            clip = replace(clip, low=None)
        if clip.reach and np.count_nonzero((values > clip.reach[1]).any(axis=1)) >= needed:
            clip = replace(clip, high=None)
        has_bound = clip.low is not None or clip.high is not None
        if is_forecast and has_bound:
            return clip
        return replace(clip, reach=None)

    return _each_clip(rule, output, settle)


def _each_clip(rule: DecisionRule, output: np.ndarray, change: Change, target: int = 0) -> DecisionRule:
    if isinstance(rule, PerTarget):
        parts = enumerate(zip(rule.rules, rule.columns, strict=True))
        return replace(rule, rules=[_each_clip(one, output[:, part], change, index) for index, (one, part) in parts])
    if isinstance(rule, Chain):
        *first, last = rule.steps
        return Chain([*first, _each_clip(last, Chain(first).apply(output), change, target)])
    if isinstance(rule, Clip) and rule != Clip():
        return change(rule, target, output)
    return rule
