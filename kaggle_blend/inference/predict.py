"""`predict`: raw rows to a submission, through kept features and models, the blend and its decision rule."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from kaggle_blend.blending.keep_file import NEW_ROWS, keeping_old_file
from kaggle_blend.blending.write_submission import Submission, blend_submission
from kaggle_blend.catalog.output_paths import output_path
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.features.column_kinds import NumberColumn
from kaggle_blend.frames import as_pandas
from kaggle_blend.importers.align import Split, align, carried_ids
from kaggle_blend.importers.new_rows import fresh_columns
from kaggle_blend.inference.final_blend import final_blend
from kaggle_blend.inference.kept_member import KeptMember
from kaggle_blend.inference.odd_columns import odd_columns
from kaggle_blend.inference.shared_features import SharedFeatures
from kaggle_blend.io.dtypes import as_values, as_words
from kaggle_blend.io.files import File, expanded
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.io.table import TableReader, find_column
from kaggle_blend.lazy import pd
from kaggle_blend.models.rows import Features, take_rows
from kaggle_blend.parallel import single_threaded_blas
from kaggle_blend.store.artifacts import BLENDS
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.kept import KEPT_FILES
from kaggle_blend.store.last_blend import last_blend_path
from kaggle_blend.store.models import ModelStore
from kaggle_blend.submission.write import check_submission_format, write_submission

# A piece has about so many cells of raw rows, within these limits.
PIECE_CELLS, MIN_PIECE_ROWS, MAX_PIECE_ROWS = 1_000_000, 1_000, 25_000
_SUPPLY = "Make the same columns for the new rows, and pass features={{{0!r}: frame}} (--features {0}=FILE)."


class KeptBlend:
    """A blend with its members loaded."""

    def __init__(self, data: CompetitionData, name: str | None) -> None:
        final, store = final_blend(data, name), ModelStore(data.artifacts)
        if lacking := [model.name for model in final.members.values() if KEPT_FILES not in model.info]:
            raise BlendError(
                f"The blend needs {format_list(lacking)}, which cannot predict new rows, as only predictions were "
                "saved. Run `kaggle-blend train --keep-models`, or fit your own with keep_models=True, and blend "
                "again. Or blend with exclude= (--exclude)."
            )
        self.data, self.blend, self._shared = data, final.blend, SharedFeatures()
        self.members = {name: KeptMember(store, model, self._shared) for name, model in final.members.items()}
        self._columns = {name: column for member in self.members.values() for name, column in member.columns.items()}
        self._piece_rows = int(np.clip(PIECE_CELLS // len(data.manifest.train_columns), MIN_PIECE_ROWS, MAX_PIECE_ROWS))

    def submission(self, rows: Any, features: Mapping[str, Any] | None) -> Submission:
        """`rows` is a frame or a file's path."""
        if isinstance(rows, str | Path):
            rows = expanded(rows)
        else:
            rows = as_pandas(rows)
        if not isinstance(rows, Path | pd.DataFrame):
            raise BlendError(f"The new rows came as a {type(rows).__name__}. Give a DataFrame, or a file's path.")
        self._check_ids(rows)
        given = self._given_features(rows, features or {})
        parts: dict[str, list[np.ndarray]] = {name: [] for name in self.members}
        count = 0
        odd: dict[str, str] = {}
        for piece in self._pieces(rows):
            if not count:
                self._check_supplied(piece, given)
            places = np.arange(count, count + len(piece))
            count += len(piece)
            _check_counts({name: x for name, x in given.items() if x.shape[0] < count})
            for name, values in self._predict(piece, {name: take_rows(x, places) for name, x in given.items()}).items():
                parts[name].append(values)
            odd = odd_columns(self._columns, piece) | odd
        for name, fault in odd.items():
            warn(f"In the new rows, {name!r} {fault}")
        if not count:
            raise BlendError("There are no new rows to predict. Give at least one.")
        _check_counts({name: x for name, x in given.items() if x.shape[0] > count})
        predictions = {name: np.concatenate(parts.pop(name)) for name in self.members}
        return blend_submission(self.blend, predictions, rows, None)

    def _predict(self, piece: pd.DataFrame, given: Mapping[str, Features]) -> dict[str, np.ndarray]:
        prediction = self.data.artifacts.task.prediction
        try:
            # As in training, so that the arithmetic is the same.
            with single_threaded_blas():
                return {name: member.predict(piece, given, prediction) for name, member in self.members.items()}
        finally:
            self._shared.forget_rows()

    def _check_ids(self, rows: Path | pd.DataFrame) -> None:
        """Before the work, so that none is wasted."""
        if isinstance(rows, Path):
            names = TableReader(File(rows)).names
        else:
            names = [*rows.columns, *rows.index.names]
        needed = self.data.manifest.submission_format.test_columns
        if missing := [name for name in needed if not find_column(name, map(str, names))]:
            raise BlendError(f"There is no column {format_list(missing)} in the new rows. The submission needs it.")

    def _pieces(self, rows: Path | pd.DataFrame) -> Iterator[pd.DataFrame]:
        if not isinstance(rows, Path):
            for start in range(0, len(rows), self._piece_rows):
                piece = rows.iloc[start : start + self._piece_rows]
                # An id in the index may be a feature, such as a date.
                named = [name for name in piece.index.names if name is not None and name not in piece]
                yield piece.reset_index(named or None, drop=not named)
            return
        reader = TableReader(File(rows))
        plain = [name for name, one in self._columns.items() if isinstance(one, NumberColumn) and one.is_plain]
        numbers = set(map(reader.find, plain))
        for table in reader.pieces(self._piece_rows):
            columns = dict(zip(table.column_names, table.columns, strict=True))
            for name in filter(reader.comes_as_text, table.column_names):
                # Other columns stay as written, since a piece's cells do not tell what they are.
                if name in numbers:
                    columns[name] = as_values(columns[name])
                else:
                    columns[name] = as_words(columns[name])
            yield pa.table(columns).to_pandas(date_as_object=False)

    def _given_features(self, rows: Path | pd.DataFrame, features: Mapping[str, Any]) -> dict[str, Features]:
        """In the order of the rows."""
        if not isinstance(features, Mapping):
            raise BlendError("features must be a dict from the name of a feature set, or of a model, to its frame.")
        wanted = {name for member in self.members.values() for name in member.saved_sets}
        wanted |= {member.name for member in self.members.values() if not member.is_from_files}
        given = {name: _as_features(values) for name, values in features.items() if name in wanted}
        id_names = self.blend.require_predictor().id_names
        for name, x in given.items():
            if id_names and carried_ids(x, id_names):
                ids = pa.table(fresh_columns(rows, None, self.data.manifest.submission_format, id_names)[0])
                given[name] = align(f"features[{name!r}]", x, Split("test", RowIndex.of(ids, id_names)), keep_ids=True)
        return given

    def _check_supplied(self, rows: pd.DataFrame, given: Mapping[str, Features]) -> None:
        raw = self.data.manifest.train_columns
        for member in self.members.values():
            if not member.is_from_files and member.name not in given:
                raise BlendError(f"{member.name!r} was fitted to your own features. {_SUPPLY.format(member.name)}")
            for name, columns in member.saved_sets.items():
                # One with a raw column's name holds other values than that.
                if name not in given and not all(column in rows and column not in raw for column in columns):
                    raise BlendError(
                        f"{member.name!r} uses your feature set {name!r} ({format_list(columns, 3)}), "
                        "whose code is not stored. " + _SUPPLY.format(name)
                    )


def _as_features(values: Any) -> Features:
    if isinstance(values, str | Path):
        reader = TableReader(File(expanded(values)))
        table = reader.read()
        columns = {name: as_words(table[name]) if reader.comes_as_text(name) else table[name] for name in reader.names}
        return pa.table(columns).to_pandas(date_as_object=False)
    values = as_pandas(values)
    if isinstance(values, pd.DataFrame | pd.Series) or sparse.issparse(values):
        return values
    return np.atleast_1d(values)


def _check_counts(wrong: Mapping[str, Features]) -> None:
    for name, x in wrong.items():
        raise BlendError(f"features[{name!r}] has {x.shape[0]:,} rows. Give it one for each of the new rows.")


class LoadedBlends:
    """Each is loaded once, and again only after its file is written anew."""

    def __init__(self, data: CompetitionData) -> None:
        self._data = data
        self._loaded: dict[str | None, tuple[object, KeptBlend]] = {}

    def get(self, name: str | None) -> KeptBlend:
        root = self._data.artifacts.root
        paths = [last_blend_path(root), *ModelStore(self._data.artifacts).paths(BLENDS).values()]
        stamp = [(path, path.stat().st_ino, path.stat().st_mtime_ns) for path in paths if path.exists()]
        if name not in self._loaded or self._loaded[name][0] != stamp:
            self._loaded[name] = stamp, KeptBlend(self._data, name)
        return self._loaded[name][1]


def checked_output(data: CompetitionData, path: str | Path, inputs: Mapping[Path, str]) -> Path:
    path = output_path(path, data, inputs)
    check_submission_format(path)
    return path


def write_elsewhere(data: CompetitionData, submission: Submission, path: Path) -> None:
    """With no note in `artifacts/`. `path` has passed `checked_output`."""
    with keeping_old_file(path, data.artifacts.root, NEW_ROWS):
        write_submission(path, submission.table, header=submission.format.has_header)
