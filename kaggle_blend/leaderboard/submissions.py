"""`submissions` and `final`: the ledger, with what chance alone explains of its scores."""

from __future__ import annotations

from collections.abc import Container, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np

from kaggle_blend.catalog.catalog import Catalog
from kaggle_blend.errors import BlendError, warn
from kaggle_blend.lazy import pd
from kaggle_blend.leaderboard.final import Choice, choose_final
from kaggle_blend.leaderboard.noise import Evidence, estimate_noise
from kaggle_blend.leaderboard.standings import Standings
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.ledger.archive import Archive
from kaggle_blend.store.ledger.entry import Entry
from kaggle_blend.store.ledger.ledger import USUAL_PUBLIC_SHARE, Ledger
from kaggle_blend.store.ledger.predictions import predictions_of
from kaggle_blend.store.ledger.sampling import sample_oof

# With fewer entries that have OOF predictions, the best models help to measure the noise.
MIN_WITH_OOF = 4


def standings_of(artifacts: Artifacts, ledger: Ledger, leaky: Container[str] = ()) -> Standings:
    """The `leaky` entries are taken to have no CV score and no OOF predictions."""
    archive, entries = Archive(artifacts), [entry for entry in ledger.entries if entry.public is not None]
    sources = [None if entry.name in leaky else entry.source for entry in entries]
    evidence = [
        Evidence(archive.oof(source), partial(_test_of, archive, entry))
        for entry, source in zip(entries, sources, strict=True)
    ]
    with_oof = sum(one.oof is not None for one in evidence)
    needs_models = 1 < len(entries) > with_oof and with_oof < MIN_WITH_OOF and artifacts.can_score
    models = list(islice(_best_models(artifacts), MIN_WITH_OOF)) if needs_models else []
    share, test_rows = ledger.public_share or USUAL_PUBLIC_SHARE, max(artifacts.manifest.test_rows, 1)
    return Standings(
        entries,
        np.array([archive.cv(source) for source in sources], float),
        estimate_noise(artifacts, evidence, models) if artifacts.test_is_real else None,
        artifacts.metric.sign,
        cv_rows=int(np.count_nonzero(artifacts.folds.numbers >= 0)),
        public_rows=share * test_rows,
        private_rows=(1 - share) * test_rows,
        share_is_assumed=ledger.public_share is None,
    )


def _test_of(archive: Archive, entry: Entry) -> np.ndarray | None:
    return predictions_of(archive, entry.name, entry.source) if archive.has(entry.source) else None


def _best_models(artifacts: Artifacts) -> Iterator[Evidence]:
    sources, sign = Catalog.read(artifacts).sources.values(), artifacts.metric.sign
    for source in sorted(sources, key=lambda one: np.inf if one.info.score is None else -sign * one.info.score):
        with suppress(BlendError):
            arrays = source.read()
            yield Evidence(sample_oof(artifacts, arrays.oof), lambda test=arrays.test: test)  # type: ignore[misc]


def ledger_frame(artifacts: Artifacts) -> tuple[pd.DataFrame, Standings]:
    ledger, archive = Ledger.read(artifacts.root), Archive(artifacts)
    standings = standings_of(artifacts, ledger)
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
    return pd.Series({"name": name} | {key: np.nan if own is None else own for key, own in scores.items()} | facts)


def final_two(artifacts: Artifacts) -> tuple[Standings, Choice]:
    standings = standings_of(artifacts, ledger := Ledger.read(artifacts.root))
    if not standings.entries:
        raise BlendError("No entry has a public score yet. Run `submit`, `record` or `submissions --sync` first.")
    if len(standings.entries) == 1:
        warn("Only one entry has a public score, so there is no second to choose.")
    # A leak distorts how the OOF predictions move with the others', and not only their score.
    leaky = {standings.entries[place].name for place in np.flatnonzero(standings.cv_too_good)}
    choice = choose_final(standings_of(artifacts, ledger, leaky) if leaky else standings, standings.cv_too_good)
    return standings, choice
