"""The competition's own train and test tables, wherever they are now."""

from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kaggle_blend.errors import BlendError, warn
from kaggle_blend.io.dtypes import as_ids, as_labels, as_values, is_text
from kaggle_blend.io.files import File, expanded
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.io.joined_table import JoinedTable
from kaggle_blend.io.table import UNNAMED_INDEX, TableReader, find_column
from kaggle_blend.schema.discover import data_root, stored_file
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.workflows.init import read_targets, rows_fingerprint

# Text that is nearly all numbers is more likely a number column with a slip in it.
_NUMBER_LIKE, MOSTLY = r"^[-+(]?[$€£]?\d[\d.,' \x{a0}\x{202f}]*\s?[%$€£)]?$", 0.95


class CompetitionData:
    def __init__(self, artifacts: Artifacts, moved_to: Path | None) -> None:
        self.artifacts, self.manifest, self.moved_to = (
            artifacts,
            artifacts.manifest,
            moved_to and expanded(moved_to).absolute(),
        )

    def file(self, role: str) -> File:
        places = [self.moved_to] if self.moved_to else [self.artifacts.root / place for place in self.manifest.data]
        if role not in self.manifest.files:
            raise BlendError(f"This competition has no {role} file. Run `init` again with --{role} FILE.")
        for place in filter(Path.exists, places):
            return stored_file(data_root(place.resolve()), self.manifest.files[role], role)
        raise BlendError(
            f"The competition's data is not at {places[-1]}. Say where it is: kb.Competition(data=...), or --data."
        )

    @property
    def _has_text_classes(self) -> bool:
        return any(isinstance(label, str) for label in self.manifest.task.classes)

    @cached_property
    def train(self) -> pd.DataFrame:
        sheet, task = TableReader(self.file("train")), self.manifest.task
        if "labels" in self.manifest.files:
            sheet = JoinedTable(sheet, TableReader(self.file("labels")))
        table, positive = self._with_trains_names(sheet), self.manifest.options["positive"]
        try:
            found, y = read_targets(table, task.targets, self.artifacts.metric, positive, not self._has_text_classes)
            fingerprint = rows_fingerprint(RowIndex.of(table, self.manifest.train_ids), found, y)
        except (KeyError, TypeError, BlendError):
            fingerprint = None
        if fingerprint != self.manifest.fingerprints["rows"]:
            raise BlendError(
                f"{sheet.file} no longer has the ids, target and row order that the folds were made for. "
                "Restore the file, or run `init` with another --artifacts folder."
            )
        return self._frame(sheet, table)

    @cached_property
    def _test(self) -> tuple[pd.DataFrame, bool]:
        sheet, frozen = TableReader(self.file("test")), self.artifacts.test_rows
        table = self._with_trains_names(sheet)
        keys = [find_column(name, table.column_names) for name in frozen.names]
        same = len(table) == frozen.count
        if same and keys and all(keys):
            same = (frozen.locate(RowIndex.of(table, list(filter(None, keys)))) == range(frozen.count)).all()
        return self._frame(sheet, table), same

    @cached_property
    def test(self) -> pd.DataFrame:
        """A code competition's rerun brings other rows, which can still be predicted and replayed."""
        frame, same = self._test
        if not same:
            warn(f"{self.file('test')} has other rows than at `init`, so predictions for it cannot be saved here.")
        return frame

    def frozen_test(self) -> pd.DataFrame | None:
        if "test" not in self.manifest.files or not self.artifacts.has_test:
            return None
        frame, same = self._test
        if not same:
            raise BlendError(
                f"{self.file('test')} no longer has the rows that `init` saw. Restore it, or run `init` again."
            )
        return frame

    def _with_trains_names(self, sheet: TableReader) -> pa.Table:
        known = [*self.manifest.train_columns, *self.manifest.test_ids]
        # An index that is only in the metadata is no feature, unless `init` took it for a column.
        unused = [name for name in sheet.range_index if name == UNNAMED_INDEX or not find_column(name, known)]
        table = sheet.read([name for name in sheet.names if name not in unused])
        names = [find_column(name, self.manifest.train_columns) or name for name in table.column_names]
        return table.rename_columns(names) if len(set(names)) == len(names) else table

    def _frame(self, sheet: TableReader, table: pa.Table) -> pd.DataFrame:
        ids = {*self.manifest.train_ids, *self.manifest.test_ids}
        task = self.manifest.task
        columns = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if not sheet.comes_as_text(name):
                columns[name] = as_values(column) if pa.types.is_decimal(column.type) and name not in ids else column
            elif name in ids:
                columns[name] = as_ids(column)
            else:
                columns[name] = (
                    as_labels(column) if name in task.targets and self._has_text_classes else as_values(column)
                )
                if name not in task.targets:
                    _warn_if_nearly_numbers(sheet.file, name, columns[name])
        return pa.table(columns).to_pandas(date_as_object=False)


def _warn_if_nearly_numbers(file: File, name: str, column: pa.ChunkedArray) -> None:
    if not is_text(column):
        return
    head = column[:5_000].drop_null()
    if len(head) and pc.mean(pc.match_substring_regex(head, _NUMBER_LIKE)).as_py() >= MOSTLY:
        odd = column.filter(pc.invert(pc.match_substring_regex(column, r"^[-+]?\d*\.?\d+([eE][-+]?\d+)?$")))
        if len(odd) and not pc.match_substring_regex(odd[:1], r"^\d+\.\d+\.\d+$")[0].as_py():
            warn(
                f"{file}: column {name!r} is read as text because of {odd[0].as_py()!r}. "
                "Write plain numbers if it is numeric."
            )
