"""Working out the ids and the targets from a competition's files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kaggle_blend.errors import BlendError, counted, listed
from kaggle_blend.store.cells import as_ids, as_labels, as_values, is_text
from kaggle_blend.store.rows import Rows
from kaggle_blend.store.sheets import Sheet, find_column
from kaggle_blend.task import Task

PANDAS_INDEX = re.compile(r"unnamed: \d+(\.\d+)?|__index_level_\d+__", re.IGNORECASE)
_ID_NAME = re.compile(r"(?i:(.*[_ ])?id)|.*[a-z](Id|ID)")


def real_columns(sheet: Sheet) -> list[str]:
    return [name for name in sheet.names if not PANDAS_INDEX.fullmatch(name)]


@dataclass
class Files:
    train: Sheet
    test: Sheet | None
    sample: Sheet | None

    def __post_init__(self) -> None:
        self.sample_table = self.sample.read(real_columns(self.sample)) if self.sample else None
        self.header = self.sample_table.column_names if self.sample_table is not None else []

    def in_test(self, name: str) -> str | None:
        """Test's column of that name, unless it is only a blank left for the target."""
        found = self.test.find(name) if self.test else None
        if self.test and found and find_column(name, self.header[1:]):
            values = as_values(self.test.read([found])[found])
            if len(values) > 1 and len(values.unique()) == 1 and name == self.header[-1]:
                return None
            if len(values) and values.null_count == len(values):
                return None
        return found

    def id_sources(self, given: Sequence[str] | None, targets: Sequence[str]) -> dict[str, str]:
        """The submission's id columns, each with its name in the test file if it is there."""
        if self.sample_table is None:
            sheet = self.test or self.train
            names = [sheet.require(name, "--id") for name in given] if given is not None else self._likely_id()
            return {name: name for name in names}
        others = [name for name in self.header if not find_column(name, targets)]
        shared = {name: found for name in others if (found := self.in_test(name))}
        if self.test is None:
            wanted = given or self.header[:1]
            shared = {name: name for name in others if find_column(name, wanted) and len(self.header) > 1}
        if shared or len(self.header) == 1 or not others or self.test is None:
            return shared
        if given and len(given) == 1:
            return {others[0]: self.test.require(given[0], "--id")}
        ids = as_ids(self.sample_table[others[0]])
        if len(ids.unique()) < len(ids):
            return {}
        test = self.test.read(real_columns(self.test)[:3])
        twins = [name for name in test.column_names if _same_ids(Rows.of(test, [name]), Rows([name], [ids], len(ids)))]
        return {others[0]: twins[0] if twins else others[0]}

    def _likely_id(self) -> list[str]:
        for name in real_columns(self.train):
            named = name.lower() == "id" or (name == real_columns(self.train)[0] and _ID_NAME.fullmatch(name))
            if named and (self.test is None or self.test.find(name)):
                return [self.test.require(name, "the id") if self.test else name]
        return []

    def targets(self, predicted: list[str], reserved: Sequence[str]) -> list[str]:
        named = [self.train.find(name) for name in predicted]
        if predicted and all(named):
            return [name for name in named if name]
        candidates = [name for name in real_columns(self.train) if name not in reserved and not self.in_test(name)]
        if len(predicted) > 1:
            table = self.train.read(candidates) if candidates else None
            candidates = [name for name in candidates if _names_its_classes(table, name, predicted)]
        elif len(candidates) > 1:
            candidates = [name for name in candidates if name.lower() not in ("fold", "kfold")]
        if len(candidates) != 1:
            hint = f"it could be {listed(candidates)}" if candidates else f"no column fits {listed(predicted) or 'it'}"
            raise BlendError(f"Cannot tell the target in {self.train.file}: {hint}. Pass --target COLUMN.")
        return candidates

    def test_rows(self, sources: dict[str, str], given: Sequence[str] | None) -> tuple[Rows | None, np.ndarray]:
        """The test rows in file order, and the place among them of each of the submission's rows."""
        keys = [name for name, source in sources.items() if given is None or find_column(source, given)]
        if given and len(keys) < len(given):
            raise BlendError(f"--id {listed(given)} must be in both the test file and the sample. Check the names.")
        names = [sources[key] for key in keys]
        sample = None
        if self.sample and self.sample_table is not None:
            sample = Rows(names, Rows.of(self.sample_table, keys).ids, len(self.sample_table))
            sample.require_unique(
                self.sample.file, "Pass --id with the columns that tell the rows apart, or --id none."
            )
        if self.test is None:
            return sample, np.arange(sample.count if sample else 0)
        in_test = all(name in self.test.names for name in names)
        test = Rows.of(self.test.read((names if in_test else []) or self.test.names[:1]), names if in_test else [])
        test.require_unique(self.test.file, "Pass --id with the columns that tell the rows apart, or --id none.")
        if sample is None or self.sample is None:
            return test, np.arange(test.count)
        if sample.count != test.count:
            raise BlendError(
                f"{self.sample.file} has {counted(sample.count, 'row')} and {self.test.file} has {test.count:,}. "
                "They must hold the same rows: check --test and --sample."
            )
        if not in_test and not _counts_rows(sample):
            raise BlendError(
                f"{self.test.file} has no column {listed(names)} to match {self.sample.file} by. "
                "Pass --id with test's id column, or --id none if the rows are in the same order."
            )
        if not test.ids:
            return sample, np.arange(test.count)
        places = test.locate(sample)
        if places.min(initial=0) < 0:
            raise BlendError(
                f"{self.sample.file} has {counted(np.count_nonzero(places < 0), 'row')} that {self.test.file} lacks "
                f"(first {sample.describe(int(places.argmin()))}). Check --test, --sample and --id."
            )
        # The sample's spelling of an id is the one that Kaggle wants back.
        return sample.take(np.argsort(places)), places


def _same_ids(first: Rows, second: Rows) -> bool:
    return first.count == second.count and first.locate(second, exactly=True).min(initial=0) >= 0


def _counts_rows(rows: Rows) -> bool:
    if len(rows.ids) != 1 or is_text(rows.ids[0]):
        return not rows.ids
    return bool((np.diff(rows.ids[0].to_numpy()) == 1).all())


def _names_its_classes(table: pa.Table, name: str, columns: list[str]) -> bool:
    labels = pc.unique(as_labels(table[name])).drop_null().to_pylist()
    return len(labels) == len(columns) and bool(Task("multiclass", (name,), tuple(labels)).column_groups(columns))
