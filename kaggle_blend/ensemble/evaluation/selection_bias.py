"""How much of the best single model's score is luck.

The best of several close scores overstates its model. It is shrunk toward the mean of its rivals by the share of
their spread that paired noise explains (James and Stein, 1961).
"""

from collections.abc import Callable, Mapping
from itertools import chain

import numpy as np

from kaggle_blend.ensemble.evaluation.jackknife import Jackknife

# The noise is measured among so many of the best models.
MEASURED_MODELS = 5
# A model is a rival if it is within so many paired standard errors of the best.
RIVAL_ERRORS = 4.0


def selection_bias(
    jackknife: Jackknife, scores: Mapping[str, float], decided: Callable[[str], np.ndarray], blend: np.ndarray
) -> float:
    """By how much the blend's lead over the best model understates it. `scores` has the best model first."""
    values = np.array(list(scores.values()))
    behind = jackknife.metric.sign * (values[0] - values[~np.isnan(values)])
    if len(behind) < 2:
        return 0.0
    measured = list(scores)[: min(len(behind), MEASURED_MODELS)]
    ours, *theirs = jackknife.rough_noise(chain([blend], map(decided, measured)))
    errors = np.linalg.norm(theirs - theirs[0], axis=1)
    is_rival = behind[: len(errors)] <= RIVAL_ERRORS * errors
    noise = np.array(theirs)[is_rival] - np.mean(theirs, axis=0, where=is_rival[:, None])
    if not noise[0].any():
        return 0.0
    variance = np.sum(noise**2) / (len(noise) - 1)
    others = behind[len(errors) :]
    rivals = np.append(behind[: len(errors)][is_rival], others[others <= RIVAL_ERRORS * np.sqrt(2 * variance)])
    shrinkage = variance / max(variance, rivals.var(ddof=1))
    # A blend that is mostly the best model has had its luck too.
    unshared = np.clip((theirs[0] - ours) @ noise[0] / (noise[0] @ noise[0]), 0, 1)
    return float(unshared * shrinkage * rivals.mean())
