"""Everything that `artifacts/` holds: saved models, dropped-in pairs, saved blends, and what is broken."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from typing import Any
from unicodedata import normalize

import numpy as np

from kaggle_blend.catalog.audit import left_out_of
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.findings import Finding, InputError
from kaggle_blend.importers.walk import files_under
from kaggle_blend.io.files import File
from kaggle_blend.lazy import pd
from kaggle_blend.parallel import thread_map
from kaggle_blend.store import model_info
from kaggle_blend.store.artifacts import BLENDS, MODELS, Artifacts
from kaggle_blend.store.models import ModelSource, ModelStore

BLEND_PREFIX = "blends/"
MIN_LIKENESS = 0.75


def matching(patterns: Sequence[str], names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names that match, and the patterns that match none. A name matches itself, whatever it holds."""
    # macOS may store an accent apart from its letter.
    spelt = {name: normalize("NFC", name) for name in names}

    def matches(pattern: str) -> list[str]:
        if pattern in spelt:
            return [pattern]
        pattern = normalize("NFC", pattern)
        same = [name for name in names if spelt[name] == pattern]
        return same or [name for name in names if fnmatchcase(spelt[name], pattern)]

    found = {pattern: matches(pattern) for pattern in patterns}
    matched = {name for matches in found.values() for name in matches}
    return [name for name in names if name in matched], [pattern for pattern, matches in found.items() if not matches]


def excluded_by(patterns: Sequence[str], names: Sequence[str], noun: str) -> list[str]:
    """What is gone needs no excluding, but a slip in typing would leave in what was meant to go."""
    excluded, unmatched = matching(patterns, names)
    rest = [name for name in names if name not in excluded]
    for pattern in unmatched:
        if meant := [name for name in rest if _is_slip_for(pattern.casefold(), name.casefold())]:
            raise BlendError(
                f"exclude= (--exclude) {pattern!r} matches no {noun}, but there is {meant[0]!r}. "
                "Correct it, or leave it out."
            )
    if unmatched:
        warn(f"exclude= (--exclude) {format_list(unmatched)} matches no {noun}.")
    return excluded


def _is_slip_for(typed: str, name: str) -> bool:
    """Another number or a further word makes another version, which is no slip."""
    if fnmatchcase(name, typed):
        return True
    is_same_version = re.findall(r"\d+", typed) == re.findall(r"\d+", name) and abs(len(typed) - len(name)) <= 1
    return is_same_version and SequenceMatcher(None, typed, name).ratio() >= MIN_LIKENESS


def matching_saved(
    patterns: Sequence[str], names: Sequence[str], blends: Collection[str]
) -> tuple[list[str], list[str]]:
    """As `matching`, where a pattern that starts with `blends/` matches saved blends alone."""
    of_blends = [pattern.removeprefix(BLEND_PREFIX) for pattern in patterns if pattern.startswith(BLEND_PREFIX)]
    first, unmatched = matching([pattern for pattern in patterns if not pattern.startswith(BLEND_PREFIX)], names)
    second, also = matching(of_blends, sorted(blends))
    return sorted({*first, *second}), unmatched + [BLEND_PREFIX + pattern for pattern in also]


@dataclass
class Catalog:
    artifacts: Artifacts
    sources: dict[str, ModelSource] = field(default_factory=dict)
    blends: set[str] = field(default_factory=set)
    faults: list[Finding] = field(default_factory=list)

    @classmethod
    def read(cls, artifacts: Artifacts) -> Catalog:
        """Only footers are read, and any dropped-in files and complete sets of folds. Nothing is written."""
        catalog, store = cls(artifacts), ModelStore(artifacts)
        catalog.blends = set(store.paths(BLENDS)) - set(store.paths(MODELS))
        stored = store.paths(BLENDS) | store.paths(MODELS)
        for name, path in stored.items():
            try:
                catalog.sources[name] = store.open(path)
            except InputError as error:
                catalog.faults.append(error.about(name))
        for name, count in store.unfinished():
            if name not in stored:
                catalog._add_folds(name, count)
            elif name in catalog.sources:
                message = (
                    f"{name!r} is used as it was last completed. Another run of it has {count}, which replace it "
                    "only once that run has them all."
                )
                catalog.faults.append(Finding("unfinished", name, message, "warning"))
        if files := files_under(artifacts.root, with_models=False).files:
            catalog._add_unmanaged(files, list({*stored, *catalog.sources}))
        return catalog

    def _add_unmanaged(self, files: Sequence[File], taken: Sequence[str]) -> None:
        from kaggle_blend.catalog.add import prepared
        from kaggle_blend.importers.unmanaged import UnmanagedModel, unmanaged_models

        for found in unmanaged_models(self.artifacts, files, taken, prepared):
            if isinstance(found, UnmanagedModel):
                self.sources[found.name] = found
            else:
                self.faults.append(found)

    def _add_folds(self, name: str, count: str) -> None:
        """Folds that were copied in from other machines may have completed a model."""
        from kaggle_blend.catalog.fold_parts import joined_folds

        try:
            if joined := joined_folds(self.artifacts, name):
                self.sources[name] = joined
            else:
                self.faults.append(Finding("unfinished", name, f"{name!r} has {count}. Run the rest, or remove it."))
        except InputError as error:
            self.faults.append(error.about(name))

    @property
    def names(self) -> list[str]:
        return sorted({*self.sources, *(fault.model for fault in self.faults if fault.model)})

    def source(self, name: str) -> ModelSource:
        if name in self.sources:
            return self.sources[name]
        reasons = [fault.message for fault in self.faults if fault.model == name]
        known = format_list(self.names) or "none yet"
        raise BlendError(reasons[0] if reasons else f"There is no model {name!r}. There are {known}.")

    def select(self, models: Sequence[str], exclude: Sequence[str]) -> list[str]:
        """A saved blend is chosen only by its name, or by a pattern that starts with `blends/`."""
        plain = [name for name in self.names if name not in self.blends]
        blends = sorted(self.blends)
        if not plain and not blends:
            raise BlendError(
                f"There are no models in {self.artifacts.shown_root} yet. Run `kaggle-blend train`, "
                "bring some in with `add`, or save one with comp.fit or comp.save."
            )
        for_blends = [p.removeprefix(BLEND_PREFIX) for p in models if p.startswith(BLEND_PREFIX) or p in blends]
        for_models = [p for p in models if not p.startswith(BLEND_PREFIX) and p not in blends]
        (first, unmatched), (second, also) = matching(for_models, plain), matching(for_blends, blends)
        if unmatched or also:
            raise BlendError(f"No model matches {format_list(unmatched + also)}. There are {format_list(self.names)}.")
        excluded = excluded_by(exclude, self.names, "model")
        if not (chosen := [name for name in first + second if name not in excluded]):
            raise BlendError("exclude= (--exclude) leaves no model to blend. Exclude fewer.")
        return chosen

    def changed_parents(self, name: str) -> list[str]:
        """The inputs of a saved blend that were replaced or removed since, or rest on one that was."""
        return list(self._changed(name, {name}))

    def _changed(self, name: str, visited: set[str]) -> Iterator[str]:
        for parent, digest in self.sources[name].info.parents.items():
            if parent not in self.sources or self.sources[parent].info.digest != digest:
                yield parent
            elif parent not in visited:
                yield from self._changed(parent, visited | {parent})

    def stale(self, name: str) -> list[Finding]:
        changed = self.changed_parents(name)
        made = f"The saved blend {name!r} was made from {format_list(changed)}"
        message = f"{made}, which changed or went since. Blend and save it again."
        if changed:
            return [Finding("stale-blend", name, message, "warning")]
        return []

    def summary(self, patterns: Sequence[str] = ()) -> pd.DataFrame:
        models = [self.sources[name] for name in sorted(self.sources) if name not in self.blends]
        left_out = left_out_of(self.artifacts, models)
        chosen = set(matching_saved(patterns or ["*"], self.names, self.blends)[0])
        sources = [source for name, source in self.sources.items() if name in chosen]
        rows = list(thread_map(lambda source: self._row(source, left_out.get(source.name)), sources))
        every = f"{self.artifacts.folds.count} of "
        progress = {
            name: f"{count}, not joined: see `check`" if count.startswith(every) else count
            for name, count in ModelStore(self.artifacts).unfinished()
        }
        broken = {
            fault.model: fault for fault in self.faults if fault.model in chosen and fault.model not in self.sources
        }
        rows += [
            {"name": name, "status": progress.get(name or "", f"unusable: {fault.code}")}
            for name, fault in broken.items()
        ]
        columns = ["name", "score", "fold_std", "status", "seconds", "fold_scores", "saved", "note", "kept_bytes"]
        summary = pd.DataFrame([{"note": "", "kept_bytes": 0} | row for row in rows], columns=columns).astype(
            {"score": float, "fold_std": float, "seconds": float}
        )
        ascending = not self.artifacts.metric.greater_is_better
        return summary.sort_values(["score", "name"], ascending=[ascending, True], ignore_index=True)

    def _row(self, source: ModelSource, left_out: str | None) -> dict[str, Any]:
        info, artifacts, notes = source.info, self.artifacts, []
        scored: Mapping[str, Any] = info
        if not artifacts.can_score and model_info.is_scored_alike(artifacts, info):
            # Without the user's function, there is no telling whether it was edited since.
            notes.append("score as saved")
        elif not model_info.scores_hold(artifacts, info):
            try:
                scored = model_info.scores(artifacts, source.read().oof, info.first_fold)
            except InputError as error:
                return {"name": source.name, "status": f"unusable: {error.code}"}
        if source.name in self.blends:
            notes.append("stale blend" if self.changed_parents(source.name) else "blend")
        if not info.has_test and artifacts.test_is_real:
            notes.append("no test predictions")
        if left_out not in (None, "no-test"):
            notes.append(f"left out: {left_out}")
        if scored["score"] is None:
            notes.append("unscored")
        by_fold = scored["fold_scores"]
        return {
            "name": source.name,
            "score": scored["score"],
            "fold_std": np.std(by_fold) if by_fold else None,
            "status": ", ".join(notes) or "ok",
            "seconds": info.seconds,
            "fold_scores": by_fold,
            "saved": info.saved,
            "note": info.note or "",
            "kept_bytes": ModelStore(artifacts).kept(source.name).size(info),
        }
