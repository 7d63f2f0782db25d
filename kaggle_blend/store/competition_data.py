"""The competition's own train and test tables, wherever they are now."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

import pyarrow as pa

from kaggle_blend.errors import BlendError, warn
from kaggle_blend.io.dtypes import as_ids, as_values, is_text
from kaggle_blend.io.files import File, expanded
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.io.joined_table import JoinedTable
from kaggle_blend.io.table import UNNAMED_INDEX, TableReader, find_column
from kaggle_blend.lazy import pc, pd
from kaggle_blend.schema.answers import rows_fingerprint, typed_answers
from kaggle_blend.schema.discover import data_root, stored_file
from kaggle_blend.store.artifacts import Artifacts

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

    @cached_property
    def train(self) -> pd.DataFrame:
        reader, task = TableReader(self.file("train")), self.manifest.task
        if "labels" in self.manifest.files:
            reader = JoinedTable(reader, TableReader(self.file("labels")))
        table, target = self._with_trains_names(reader), task.target
        try:
            answers = pd.DataFrame({name: typed_answers(target, table[name]).to_pandas() for name in target.columns})
            fingerprint = rows_fingerprint(RowIndex.of(table, self.manifest.train_ids), task, target.encode(answers))
        except (KeyError, TypeError, ValueError):
            fingerprint = None
        if fingerprint != self.manifest.fingerprints["rows"]:
            raise BlendError(
                f"{reader.file} no longer has the ids, target and row order that the folds were made for. "
                "Restore the file, or run `init` with another folder as artifacts= (--artifacts)."
            )
        return self._frame(reader, table)

    @cached_property
    def _test(self) -> tuple[pd.DataFrame, bool]:
        reader, frozen = TableReader(self.file("test")), self.artifacts.test_rows
        table = self._with_trains_names(reader)
        keys = [find_column(name, table.column_names) for name in frozen.names]
        same = len(table) == frozen.count
        if same and keys and all(keys):
            same = (frozen.locate(RowIndex.of(table, list(filter(None, keys)))) == range(frozen.count)).all()
        return self._frame(reader, table), same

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

    def _with_trains_names(self, reader: TableReader) -> pa.Table:
        known = [*self.manifest.train_columns, *self.manifest.test_ids]
        # An index that is only in the metadata is no feature, unless `init` took it for a column.
        unused = [name for name in reader.range_index if name == UNNAMED_INDEX or not find_column(name, known)]
        table = reader.read([name for name in reader.names if name not in unused])
        names = [find_column(name, self.manifest.train_columns) or name for name in table.column_names]
        return table.rename_columns(names) if len(set(names)) == len(names) else table

    def _frame(self, reader: TableReader, table: pa.Table) -> pd.DataFrame:
        manifest = self.manifest
        layout = manifest.submission_format.layout.per_test_row
        keys = [] if layout.has_row_ids else manifest.submission_format.test_columns
        ids = {*manifest.train_ids, *manifest.test_ids, *keys}
        target = self.manifest.task.target
        answers, columns = set(target.columns), {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if not reader.comes_as_text(name):
                columns[name] = as_values(column) if pa.types.is_decimal(column.type) and name not in ids else column
            elif name in ids:
                columns[name] = as_ids(column)
            elif name in answers:
                columns[name] = typed_answers(target, column)
            else:
                columns[name] = as_values(column)
                _warn_if_nearly_numbers(reader.file, name, columns[name])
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
