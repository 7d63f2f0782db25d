"""`submissions` and `final`: the ledger, with what chance alone explains of its scores."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from kaggle_blend.catalog.audit import left_out_of
from kaggle_blend.catalog.catalog import Catalog
from kaggle_blend.errors import BlendError, format_list, pluralize, warn
from kaggle_blend.lazy import pd
from kaggle_blend.leaderboard.final import Choice, choose_final
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.ledger.archive import Archive
from kaggle_blend.store.ledger.entry import Entry
from kaggle_blend.store.ledger.ledger import Ledger
from kaggle_blend.store.ledger.noise import Evidence
from kaggle_blend.store.ledger.public_scores import UnknownDirection
from kaggle_blend.store.ledger.sampling import sample_oof
from kaggle_blend.store.ledger.standings import MIN_ENTRIES_FOR_USUAL_GAP, Standings, standings_of
from kaggle_blend.store.models import ModelSource

MIN_LEAKY_WEIGHT, MAX_LEAKS_NAMED = 0.01, 5


def _standings(artifacts: Artifacts, ledger: Ledger, without: Container[str] = (), with_cv: bool = True) -> Standings:
    return standings_of(artifacts, ledger, without, _best_models(artifacts), with_cv)


def _best_models(artifacts: Artifacts) -> Iterator[Evidence]:
    sources, sign = Catalog.read(artifacts).sources.values(), artifacts.metric.sign
    for source in sorted(sources, key=lambda one: np.inf if one.info.score is None else -sign * one.info.score):
        with suppress(BlendError):
            arrays = source.read()
            yield Evidence(sample_oof(artifacts, arrays.oof), lambda test=arrays.test: test)  # type: ignore[misc]


def ledger_frame(artifacts: Artifacts) -> tuple[pd.DataFrame, Standings]:
    ledger, archive = Ledger.read(artifacts.root), Archive(artifacts)
    try:
        standings = _standings(artifacts, ledger)
    except UnknownDirection as error:
        warn(f"The entries are listed, but not compared. {error}")
        standings = _standings(artifacts, ledger, without={entry.name for entry in ledger.entries})
    if damaged := [entry.name for entry in ledger.entries if archive.is_damaged(entry.source)]:
        warn(
            f"The stored predictions of {format_list(damaged)} are damaged, and are passed over. The scores are whole. "
            "To mend an entry, `record` its file or model again."
        )
    entries = sorted(ledger.entries, key=lambda entry: entry.date)
    judged = pd.DataFrame(
        {"surprise": standings.surprise, "behind": standings.behind, "margin": standings.margins}
        if standings.entries
        else dict.fromkeys(("surprise", "behind", "margin"), ()),
        index=[entry.name for entry in standings.entries],
        dtype=float,
    ).reindex([entry.name for entry in entries])
    columns = {
        "name": [entry.name for entry in entries],
        "cv": np.array([archive.cv(entry.source) for entry in entries], float),
        "public": np.array([entry.public for entry in entries], float),
        "private": np.array([entry.private for entry in entries], float),
        "surprise": judged["surprise"].to_numpy() == 1,
        "behind": judged["behind"].to_numpy(),
        "margin": judged["margin"].to_numpy(),
        "status": [entry.status for entry in entries],
        "recipe": [entry.source.recipe if entry.source else "" for entry in entries],
        "inputs": [dict(entry.source.inputs) if entry.source else {} for entry in entries],
    }
    facts = {name: [getattr(entry, name) for entry in entries] for name in ("file", "message", "date", "error")}
    return pd.DataFrame(columns | facts), standings


def entry_facts(artifacts: Artifacts, name: str) -> pd.Series:
    """One entry, with nothing that needs the others."""
    entry = Ledger.read(artifacts.root).named(name)
    scores = {"cv": Archive(artifacts).cv(entry.source), "public": entry.public, "private": entry.private}
    facts = {key: getattr(entry, key) for key in ("status", "file", "message", "date")}
    return pd.Series({"name": name} | {key: np.nan if one is None else one for key, one in scores.items()} | facts)


def final_two(artifacts: Artifacts) -> tuple[Standings, Choice]:
    """The standings are of the entries that may be chosen."""
    ledger = Ledger.read(artifacts.root)
    if not (entries := [entry for entry in ledger.entries if entry.has_score]):
        raise BlendError("No entry has a public score yet. Run `submit`, `record` or `submissions --sync` first.")
    # A leak distorts the usual gap and the noise too, so the standings are worked out again without it.
    leaks = audited_leaks(artifacts, entries)
    standings = _standings(artifacts, ledger, without=leaks)
    for place in np.flatnonzero(standings.leaked):
        entry = standings.entries[place]
        leaks[entry.name] = f"its public score, {entry.public}, is far worse than its CV, {standings.cv[place]:.5g}"
    sound = [entry for entry in entries if entry.name not in leaks]
    if not sound:
        warn("No entry's CV score can be trusted, so the choice rests on the public scores. Look for a leak.")
        standings = _standings(artifacts, ledger, with_cv=False)
        return standings, choose_final(standings)
    if leaks:
        reasons = [f"{name!r}, since {reason}" for name, reason in islice(leaks.items(), MAX_LEAKS_NAMED)]
        warn(f"Passed over as {pluralize(len(leaks), 'leak')}: {'; '.join(reasons)}.")
    if len(sound) < len(standings.entries):
        standings = _standings(artifacts, ledger, without=leaks)
    if standings.cv_too_good.any() and standings.has_cv.sum() < MIN_ENTRIES_FOR_USUAL_GAP:
        # Too few to tell a leak from drift, and either way CV cannot be set against the others' public scores.
        standings = _standings(artifacts, ledger, without=leaks, with_cv=False)
    if len(sound) == 1:
        warn(f"Only one {'other ' if leaks else ''}entry has a public score, so there is no second to choose.")
    return standings, choose_final(standings)


def audited_leaks(artifacts: Artifacts, entries: Sequence[Entry]) -> dict[str, str]:
    """Why, for each entry that draws on a model which a blend would now leave out as a leak."""
    if not artifacts.can_score or not any(entry.source and entry.source.inputs for entry in entries):
        return {}
    catalog = Catalog.read(artifacts)
    models = [source for name, source in catalog.sources.items() if name not in catalog.blends]
    codes = left_out_of(artifacts, models)
    leaky = [model for model in models if codes.get(model.name) == "leak"]
    return {
        entry.name: f"the audit finds that {model.name!r} leaks"
        for entry in entries
        for model in leaky
        if _draws_on(entry, model)
    }


def _draws_on(entry: Entry, model: ModelSource) -> bool:
    """A model that was saved after the entry only has the name of its input."""
    if entry.source is None or (model.info.saved or "") > entry.date:
        return False
    weight = entry.source.inputs.get(model.name, 0.0)
    return weight is None or abs(weight) >= MIN_LEAKY_WEIGHT
