"""Public scores on the scale of our metric. A leaderboard may show its negative, its root or a percentage."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.ledger.archive import Archive
from kaggle_blend.store.ledger.entry import Entry
from kaggle_blend.store.model_info import is_scored_alike
from kaggle_blend.store.models import ModelStore

# These alone can be negative though lower is better. Kaggle shows the likelihood itself, for which higher is better.
LIKELIHOODS = ("gaussian_nll", "laplace_nll")
# One sign must bring the public scores this many times nearer to CV than the other does.
CLEARLY_NEARER = 2.0
# Another scale must bring them within this share of CV, and as they stand they must be further off than that.
MAX_RESCALED_GAP, MIN_PLAIN_GAP = 0.1, 0.3


@dataclass(frozen=True)
class Scale:
    """What the leaderboard shows, and the way from there to our metric."""

    shown: str
    to_ours: Callable[[np.ndarray], np.ndarray]


_PERCENTAGE, _FRACTION = Scale("a hundredfold", lambda s: s / 100), Scale("a hundredth", lambda s: s * 100)
_OTHER_SCALES = {
    "mse": [Scale("the root", np.square)],
    "rmsle": [Scale("the square", np.sqrt)],
    **{name: [_PERCENTAGE, _FRACTION] for name in ("mape", "smape", "rmspe")},
}


@dataclass(frozen=True)
class PublicScores:
    """`shown` says what the leaderboard shows of the metric, such as "the negative". Empty if the metric itself."""

    values: np.ndarray
    shown: str = ""


class UnknownDirection(BlendError):
    """Nothing tells whether a higher public score is better."""


def public_scores(artifacts: Artifacts, entries: Sequence[Entry]) -> PublicScores:
    """Of entries that have a score. Compare them, and CV with them, only through this."""
    scores, metric = np.array([entry.public for entry in entries], float), artifacts.metric
    if not entries or artifacts.has_custom_metric or metric.greater_is_better:
        return PublicScores(scores)
    if metric.name in LIKELIHOODS:
        return _likelihoods(scores, _usual_cv(artifacts, entries), metric.name)
    if (scores < 0).any():
        return PublicScores(np.abs(scores), "the negative")
    if metric.name in _OTHER_SCALES and (cv := _usual_cv(artifacts, entries)):
        for scale in _OTHER_SCALES[metric.name]:
            is_near = abs(np.median(scale.to_ours(scores)) / cv - 1) < MAX_RESCALED_GAP
            if is_near and abs(np.median(scores) / cv - 1) > MIN_PLAIN_GAP:
                return PublicScores(scale.to_ours(scores), scale.shown)
    return PublicScores(scores)


def _likelihoods(scores: np.ndarray, cv: float | None, name: str) -> PublicScores:
    public = float(np.median(scores))
    if cv is not None and CLEARLY_NEARER * abs(public - cv) < abs(-public - cv):
        return PublicScores(scores)
    if cv is not None and CLEARLY_NEARER * abs(-public - cv) < abs(public - cv):
        return PublicScores(-scores, "the negative")
    if cv is None:
        cause, cure = "there is no CV score to compare them with", "Save or train a model first."
    else:
        cause = f"they lie near {public:.4g}, where CV gives {cv:.4g}"
        cure = "Wrap the competition's own formula in kb.Metric, and run `init` with that."
    raise UnknownDirection(f"The public scores may be {name} or its negative, and {cause}. {cure}")


def _usual_cv(artifacts: Artifacts, entries: Sequence[Entry]) -> float | None:
    """The entries' median, or else the best saved model's score. Lower is better."""
    archive, store = Archive(artifacts), ModelStore(artifacts)
    if scores := [cv for entry in entries if (cv := archive.cv(entry.source)) is not None]:
        return float(np.median(scores))
    for path in store.paths().values():
        with suppress(BlendError):
            info = store.open(path).info
            if info.score is not None and is_scored_alike(artifacts, info):
                scores.append(info.score)
    return min(scores, default=None)
