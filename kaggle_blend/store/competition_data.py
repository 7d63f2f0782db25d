"""The competition's own train and test tables, wherever they are now."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path

import pyarrow as pa

from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.io.dtypes import as_ids, as_values, as_words, decoded, is_text, typed_alike
from kaggle_blend.io.files import File, expanded
from kaggle_blend.io.ids import RowIndex, fingerprint
from kaggle_blend.io.joined_table import JoinedTable
from kaggle_blend.io.table import UNNAMED_INDEX, TableReader, find_column
from kaggle_blend.lazy import pd
from kaggle_blend.schema.answers import rows_fingerprint, typed_answers
from kaggle_blend.schema.discover import data_root, stored_file
from kaggle_blend.store.artifacts import ORIGINAL, Artifacts
from kaggle_blend.store.file_stamps import FileStamp


@dataclass(frozen=True)
class _WrittenTable:
    """`untyped` are the columns that come as text, whatever they hold."""

    table: pa.Table
    untyped: set[str]

    def has(self, name: str) -> bool:
        return self.table.schema.get_field_index(name) >= 0


class CompetitionData:
    def __init__(self, artifacts: Artifacts, moved_to: Path | None) -> None:
        self.artifacts, self.manifest, self.moved_to = (
            artifacts,
            artifacts.manifest,
            moved_to and expanded(moved_to).absolute(),
        )
        # The table that was typed along with the one asked for, until it is asked for too.
        self._typed_ahead: dict[str, pa.Table] = {}

    def file(self, role: str) -> File:
        if self.moved_to:
            places = [self.moved_to]
        else:
            places = [self.artifacts.root / place for place in self.manifest.data]
        if role not in self.manifest.files:
            raise BlendError(f"This competition has no {role} file. Run `init` again with --{role} FILE.")
        for place in filter(Path.exists, places):
            return stored_file(data_root(place.resolve()), self.manifest.files[role], role)
        raise BlendError(
            f"The competition's data is not at {places[-1]}. Say where it is: kb.Competition(data=...), or --data."
        )

    @cached_property
    def _contents(self) -> dict[str, str]:
        """By role, when first asked for, as the tables are. Files that are not at hand are left out."""
        contents = {}
        for role, stamp in self.manifest.stamps.items():
            with suppress(BlendError, OSError):
                contents[role] = FileStamp.of(self.file(role).path, stamp).content
        return contents

    def is_edited(self, role: str) -> bool:
        """Since `init`."""
        return role in self._contents and self._contents[role] != self.manifest.stamps[role].content

    @property
    def version(self) -> str | None:
        """It changes with anything that a built-in model learns from, and with some things that it does not."""
        contents = [self._contents.get(role) for role in self.manifest.stamps if role != "sample"]
        if not contents or None in contents:
            return None
        original = self.artifacts.root / ORIGINAL
        set_up = [self.manifest.fingerprints["scoring"], self.manifest.reserved]
        return fingerprint(str([contents, set_up, original.exists() and original.stat().st_size]))

    @property
    def has_other_test_rows(self) -> bool:
        return self.is_edited("test") and self.artifacts.has_test and not self._test[1]

    def check_submission_files(self) -> None:
        """That the test rows and the sample's header are still those for which a submission would be written."""
        submission_format = self.manifest.submission_format
        if self.is_edited("sample") and submission_format.has_header:
            names, written = TableReader(self.file("sample")).names, submission_format.header
            if not set(written) <= set(names):
                raise BlendError(
                    f"{self.file('sample')} now has the columns {format_list(names)}, and had {format_list(written)} "
                    "at `init`. Run `init` again; the models are kept."
                )
        if self.has_other_test_rows:
            raise BlendError(
                f"{self.file('test')} has other rows than the saved predictions are for. Restore it, predict the new "
                "rows with `predict` or to_csv(test=..., ids=...), or use another folder as artifacts= (--artifacts)."
            )

    @cached_property
    def train(self) -> pd.DataFrame:
        table, task = self._typed_table("train"), self.manifest.task
        target = task.target
        try:
            answers = pd.DataFrame({name: typed_answers(target, table[name]).to_pandas() for name in target.columns})
            found = rows_fingerprint(RowIndex.of(table, self.manifest.train_ids), task, target.encode(answers))
        except (KeyError, TypeError, ValueError):
            found = None
        if found != self.manifest.fingerprints["rows"]:
            raise BlendError(
                f"{self.file('train')} no longer has the ids, target and row order that the folds were made for. "
                "Restore the file, or run `init` with another folder as artifacts= (--artifacts)."
            )
        return table.to_pandas(date_as_object=False)

    @cached_property
    def _test(self) -> tuple[pd.DataFrame, bool]:
        table, frozen = self._typed_table("test"), self.artifacts.test_rows
        keys = [find_column(name, table.column_names) for name in frozen.names]
        same = len(table) == frozen.count
        if same and keys and all(keys):
            same = (frozen.locate(RowIndex.of(table, list(filter(None, keys)))) == range(frozen.count)).all()
        return table.to_pandas(date_as_object=False), same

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

    def _typed_table(self, role: str) -> pa.Table:
        """A CSV's columns are typed beside the other file's, so that `007` is not text in one and 7 in the other."""
        self._contents  # noqa: B018  So that they are of the files as they are read.
        if role in self._typed_ahead:
            return self._typed_ahead.pop(role)
        files = {role: self._read(role)}
        if files[role].untyped:
            other_role = "test" if role == "train" else "train"
            # Either file is of use without the other, and its own property says what is wrong with it.
            with suppress(BlendError):
                files[other_role] = self._read(other_role)
        typed = {
            part: dict(zip(file.table.column_names, file.table.columns, strict=True)) for part, file in files.items()
        }
        for name in dict.fromkeys(name for file in files.values() for name in file.table.column_names):
            for part, column in self._typed_column(name, files).items():
                typed[part][name] = column
        tables = {part: pa.table(columns) for part, columns in typed.items()}
        wanted = tables.pop(role)
        self._typed_ahead = tables
        return wanted

    def _read(self, role: str) -> _WrittenTable:
        reader = TableReader(self.file(role))
        if role == "train" and "labels" in self.manifest.files:
            reader = JoinedTable(reader, TableReader(self.file("labels")))
        known = [*self.manifest.train_columns, *self.manifest.test_ids]
        # An index that is only in the metadata is no feature, unless `init` took it for a column.
        unused = [name for name in reader.range_index if name == UNNAMED_INDEX or not find_column(name, known)]
        table = reader.read([name for name in reader.names if name not in unused])
        as_text = [reader.comes_as_text(name) for name in table.column_names]
        names = [find_column(name, self.manifest.train_columns) or name for name in table.column_names]
        if len(set(names)) == len(names):
            table = table.rename_columns(names)
        return _WrittenTable(table, set(compress(table.column_names, as_text)))

    @cached_property
    def _id_names(self) -> set[str]:
        manifest = self.manifest
        names = {*manifest.train_ids, *manifest.test_ids}
        if not manifest.submission_format.layout.per_test_row.has_row_ids:
            names.update(manifest.submission_format.test_columns)
        return names

    def _typed_column(self, name: str, files: dict[str, _WrittenTable]) -> dict[str, pa.ChunkedArray]:
        """For each file that has it."""
        target, is_id = self.manifest.task.target, name in self._id_names
        written = {part: file.table[name] for part, file in files.items() if file.has(name)}
        untyped = {part: column for part, column in written.items() if name in files[part].untyped}
        typed = {part: column for part, column in written.items() if part not in untyped}
        for part, column in typed.items():
            if pa.types.is_decimal(column.type) and not is_id:
                typed[part] = as_values(column)
        if is_id:
            return typed | typed_alike(untyped, as_ids)
        if name in target.columns:
            return typed | {part: typed_answers(target, column) for part, column in untyped.items()}
        if any(is_text(decoded(column)) for column in typed.values()):
            return typed | {part: as_words(column) for part, column in untyped.items()}
        return typed | typed_alike(untyped, as_values)
