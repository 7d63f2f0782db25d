"""What a sample of both files shows of each raw column."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kaggle_blend.diagnosis import drift
from kaggle_blend.diagnosis.sample import RawColumns, clusters_of, halves_of, sample_rows
from kaggle_blend.diagnosis.strength import Strength
from kaggle_blend.features.column_kinds import CategoryColumn, ColumnType
from kaggle_blend.features.column_types import ColumnTypes
from kaggle_blend.features.unused_columns import is_constant
from kaggle_blend.io.table import PANDAS_INDEX
from kaggle_blend.lazy import pd
from kaggle_blend.store.competition_data import CompetitionData

ONLY_IN_TRAIN = "only in train"
MOSTLY = 0.5
MAX_TOLD_ROWS, STRETCHES = 20_000, 10


@dataclass(frozen=True)
class ColumnFacts:
    """A row of `Competition.inspect`'s `columns`."""

    name: str
    kind: str
    description: str
    strength: float = np.nan
    train_gaps: float = np.nan
    test_gaps: float = np.nan
    unseen: float = np.nan
    drift: float = np.nan
    difference: str = ""
    is_expected: bool = False
    lacks_in_test: bool = False
    is_constant: bool = False


class Survey:
    def __init__(self, data: CompetitionData, raw: RawColumns) -> None:
        self._data, self._raw, self._sources = data, raw, raw.sources
        self.rows = sample_rows(np.arange(len(raw.train)), raw.sample_size)
        self._clusters = clusters_of(data.artifacts, self.rows)
        self._strength = Strength(data.artifacts.truth.take(self.rows), self._clusters)
        self._raw_train = raw.train.iloc[self.rows]
        self._train = raw.typed(self._raw_train)
        # A code competition's few placeholder rows say nothing of the real ones.
        self._raw_test = self._test = None
        if raw.test is not None and len(raw.test) >= drift.MIN_ROWS and len(raw.train) >= drift.MIN_ROWS:
            self._raw_test = raw.test.iloc[sample_rows(np.arange(len(raw.test)), raw.sample_size)]
            self._test = raw.typed(self._raw_test)

    @property
    def is_random(self) -> bool:
        """Whether nothing is known to set test's rows apart."""
        return not self._splitting and self._clusters.max() + 1 == len(self.rows)

    @cached_property
    def _splitting(self) -> set[str]:
        """The columns by which the rows were split, which are bound to differ in test."""
        manifest, steps = self._data.manifest, self._data.artifacts.folds.steps
        names = {name for role, name in manifest.reserved.items() if role in ("time", "groups", "by")}
        names.update(manifest.units)
        if manifest.split and manifest.split.kind != "copies":
            names.update(manifest.split.columns)
        if steps is not None:
            order = np.argsort(steps[self.rows], kind="stable")
            for name, column in self._train.items():
                if column.dtype.kind == "M" or _follows_time(column.iloc[order], steps[self.rows][order]):
                    names.add(self._sources[name])
        return names

    def columns(self) -> list[ColumnFacts]:
        """Every column of train but the target, in its order."""
        facts = {column.name: self._facts(column) for column in self._raw.types.columns}
        manifest = self._data.manifest
        roles = {name: f"the {role}" for role, name in manifest.reserved.items()}
        roles |= dict.fromkeys(manifest.train_ids, "the id")
        names = [name for name in self._data.train if name not in manifest.task.target.columns]
        roles |= dict.fromkeys(filter(PANDAS_INDEX.fullmatch, names), "a row number")
        for name in names:
            if name in roles and name not in facts:
                facts[name] = ColumnFacts(name, "unused", roles[name])
            elif name not in facts and self._raw.test is not None and name in self._data.test:
                facts[name] = self._lacking(ColumnFacts(name, "unused", "empty in all of test"))
            elif name not in facts:
                facts[name] = self._lacking(ColumnFacts(name, "unused", ONLY_IN_TRAIN))
        return [facts[name] for name in names]

    def separation(self) -> drift.Separation | None:
        names = [name for name, source in self._sources.items() if source not in self._splitting]
        if self._test is None or self._raw_test is None or not names:
            return None
        parts, halves = [], []
        for typed, raw in ((self._train, self._raw_train), (self._test, self._raw_test)):
            rows = sample_rows(np.arange(len(typed)), MAX_TOLD_ROWS)
            parts.append(typed[names].iloc[rows])
            halves.append(self._half(raw.iloc[rows]))
        is_test = np.repeat([False, True], list(map(len, parts)))
        return drift.tell_apart(pd.concat(parts, ignore_index=True), self._sources, is_test, np.concatenate(halves))

    def _half(self, raw: pd.DataFrame) -> np.ndarray:
        """Rows of one group or period stay together, or a model would tell the files apart by knowing them."""
        places = np.arange(len(raw))
        if self.is_random:
            return halves_of(places)
        group = self._data.manifest.reserved.get("groups")
        if group in raw and raw[group].nunique() > 1:
            return halves_of(pd.factorize(raw[group], use_na_sentinel=False)[0])
        return places * STRETCHES // len(raw) % 2 == 1

    def order_strengths(self) -> dict[str, float]:
        """Of each id that is a number and no feature, and under "" of the rows' order."""
        strengths = {"": self._strength.of(pd.Series(self.rows, dtype=float))}
        for name in self._data.manifest.train_ids:
            ids = self._data.train[name]
            if name not in self._sources and ids.dtype.kind in "iuf":
                strengths[name] = self._strength.of(ids.iloc[self.rows].astype(float))
        return strengths

    def _facts(self, column: ColumnType) -> ColumnFacts:
        name = column.name
        facts = ColumnFacts(name, column.kind, column.description)
        if column.kind == "unused":
            return self._unused(facts)
        parts = [name, *self._further_names.get(name, [])]
        # A code whose whole is of no use has only its parts.
        parts = [part for part in parts if self._train[part].notna().any()] or parts
        strength = max(self._strength.of(self._train[part]) for part in parts)
        facts = replace(facts, strength=strength, train_gaps=self._train[parts[0]].isna().mean())
        if self._test is None:
            return facts
        shifts = [
            drift.column_shift(self._train[part], self._test[part], self._clusters, len(self._sources))
            for part in parts
        ]
        unseen = np.nan
        if isinstance(column, CategoryColumn):
            unseen, shift = self._unseen(column, self._test[name])
            if shift.size > shifts[0].size / 2:
                shifts[0] = replace(shift, size=max(shift.size, shifts[0].size))
        shift, is_expected = max(shifts, key=lambda shift: shift.size), name in self._splitting
        return replace(
            facts,
            test_gaps=self._test[parts[0]].isna().mean(),
            unseen=unseen,
            drift=shift.size,
            difference=shift.how if shift.size else "",
            is_expected=is_expected,
            lacks_in_test=shift.collapse > MOSTLY and not is_expected,
        )

    @cached_property
    def _further_names(self) -> dict[str, list[str]]:
        return self._raw.types.further_names

    def _unused(self, facts: ColumnFacts) -> ColumnFacts:
        is_flat_in_test = self._raw_test is not None and is_constant(self._raw_test[facts.name])
        if is_flat_in_test or is_constant(self._raw.train[facts.name]):
            return self._lacking(facts)
        return facts

    def _lacking(self, facts: ColumnFacts) -> ColumnFacts:
        """For a column that tells nothing in one of the files."""
        if is_constant(self._data.train[facts.name]):
            return replace(facts, is_constant=True)
        alone = self._data.train[[facts.name]].iloc[self.rows]
        typed = ColumnTypes.infer(alone, keep=[facts.name]).conform(alone)
        return replace(facts, strength=max(self._strength.of(part) for _, part in typed.items()), lacks_in_test=True)

    def _unseen(self, column: CategoryColumn, test: pd.Series) -> tuple[float, drift.Shift]:
        """The share of test's rows whose level is nowhere in train, and how far that is beyond chance."""
        written = self._raw.train[column.name].value_counts()
        codes = column.read(pd.Series(written.index), "train").array.codes
        counts = np.bincount(codes[codes >= 0], written.to_numpy()[codes >= 0], len(column.levels))
        is_unseen = np.append(counts == 0, False)[test.array.codes]
        # Good and Turing: a new row is unseen about as often as one of train's is alone in its level.
        share, expected = is_unseen.mean(), np.sum(counts == 1) / len(self._raw.train)
        rows_per_level = max(is_unseen.sum() / max(test[is_unseen].nunique(), 1), 1)
        noise = np.sqrt(max(share, expected) * (1 / len(test) + 2 / len(self._raw.train)))
        if self._clusters.max() + 1 < len(self.rows):
            noise *= np.sqrt(rows_per_level)
        if share - expected <= 5 * noise:
            return share, drift.Shift()
        return share, drift.Shift(share - expected, f"{share:.0%} of test has a level that train lacks")


def _follows_time(column: pd.Series, steps: np.ndarray) -> bool:
    """Whether a column, in order of time, is a clock or a calendar: it only rises, or changes only with the step."""
    if column.dtype.kind == "f" and column.is_monotonic_increasing:
        return True
    codes, is_same_step = pd.factorize(column)[0], np.diff(steps) == 0
    return bool(is_same_step.mean() > MOSTLY and not np.diff(codes)[is_same_step].any())
