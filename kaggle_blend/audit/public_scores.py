"""Models whose public score shows that their OOF score is too good."""

from collections.abc import Iterator, Mapping

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.findings import Finding
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.ledger.entry import Entry
from kaggle_blend.store.ledger.ledger import Ledger
from kaggle_blend.store.ledger.public_scores import public_scores
from kaggle_blend.store.models import ModelSource

# As a share of the error. With many rows, a model that was merely tuned hard is a surprise too, and still useful.
MIN_SHORTFALL = 0.03


def by_public_scores(artifacts: Artifacts, sources: Mapping[str, ModelSource]) -> Iterator[Finding]:
    """A ledger that cannot be read is no evidence; the commands that need it say why."""
    try:
        ledger = Ledger.read(artifacts.root)
        if not _may_show_a_leak(artifacts, ledger, sources):
            return
        from kaggle_blend.store.ledger.standings import standings_of

        standings = standings_of(artifacts, ledger)
    except BlendError:
        return
    shortfalls = standings.sign * (standings.expected_public - standings.public)
    is_leaky = standings.leaked & (shortfalls > MIN_SHORTFALL * _errors(artifacts, standings.public))
    places = {_model_of(standings.entries[place], sources): place for place in np.flatnonzero(is_leaky)}
    for name, place in places.items():
        if name:
            message = (
                f"{name!r} has a CV score of {standings.cv[place]:.5g} and a public score of "
                f"{standings.public[place]:.5g}, where the other entries let one expect "
                f"{standings.expected_public[place]:.5g}. Look for a feature that holds the target. "
                "If the score is a slip, `record` it again."
            )
            yield Finding("leak", name, message)


def _model_of(entry: Entry, sources: Mapping[str, ModelSource]) -> str | None:
    """The model that the entry is alone, unless that was saved again since."""
    if entry.source is None or len(entry.source.inputs) != 1:
        return None
    (name,) = entry.source.inputs
    score = sources[name].info.score if name in sources else None
    if score is not None and score == entry.source.cv:
        return name
    return None


def _may_show_a_leak(artifacts: Artifacts, ledger: Ledger, sources: Mapping[str, ModelSource]) -> bool:
    """From the scores alone, since measuring their noise takes time."""
    entries = [entry for entry in ledger.entries if entry.has_score and entry.source and entry.source.cv is not None]
    is_a_model = np.array([_model_of(entry, sources) is not None for entry in entries], bool)
    if not is_a_model.any():
        return False
    public, cv = public_scores(artifacts, entries).values, [entry.source and entry.source.cv for entry in entries]
    gaps = artifacts.metric.sign * (public - np.array(cv, float))
    return bool((gaps.max() - gaps > MIN_SHORTFALL * _errors(artifacts, public))[is_a_model].any())


def _errors(artifacts: Artifacts, scores: np.ndarray) -> np.ndarray:
    """How far each score is from perfect, which is 1 for the usual metrics that rise."""
    if artifacts.metric.greater_is_better and np.abs(scores).max() <= 1:
        return 1 - scores
    return np.abs(scores)
