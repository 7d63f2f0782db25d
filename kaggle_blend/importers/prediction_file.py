"""One table or array that may hold predictions: a file, or an entry of an `.npz`."""

import io
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from kaggle_blend.findings import InputError
from kaggle_blend.importers.name_patterns import Role, roles_in, without_roles
from kaggle_blend.io.files import File, check_size, reading
from kaggle_blend.io.table import TableReader, find_column, refuse_pickle

_IDS = re.compile(r"(?i:(.*_)?ids?_?)|.*[a-z]I[dD]s?")
_ROW_NUMBERS = re.compile(r"(.*_)?(idx|index|indices)_?", re.IGNORECASE)
_CLASSES = re.compile(r"(.*_)?classes_?", re.IGNORECASE)
_TRUTH = re.compile(r"y|y_true|true|truth|targets?|labels?", re.IGNORECASE)


@dataclass(frozen=True)
class Content:
    """An array may come with the ids, true values and classes that its `.npz` holds beside it."""

    values: pa.Table | np.ndarray
    row_labels: pa.Table | None = None
    classes: list[str] | None = None


@dataclass(frozen=True)
class PredictionFile:
    file: File
    entry: str | None = None
    id_names: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.entry:
            return f"{self.file}[{self.entry}]"
        return str(self.file)

    @property
    def names(self) -> list[str]:
        """From the most telling to the least."""
        return [self.entry or "", self.file.stem, self.file.path.absolute().parent.name]

    @property
    def role(self) -> Role | None:
        found = [roles[0] for name in self.names if (roles := roles_in(name))]
        return next((role for role in found if role != "prediction"), found[0] if found else None)

    @property
    def model_name(self) -> str:
        return "_".join(filter(None, map(without_roles, self.names[1::-1])))

    def read(self, fits: Callable[[int], bool] = lambda rows: True) -> Content:
        """`fits` says whether a number of rows is right, which tells a header of numbers from a row of data."""
        if self.file.format not in ("npy", "npz"):
            reader = TableReader(self.file, header=None)
            table = reader.read()
            if not reader.has_header and not fits(len(table)) and fits(len(table) - 1):
                table = TableReader(self.file, header=True).read()
            return Content(table)
        with reading(self):
            if self.entry is None:
                return Content(_array(self, self.file.contents()))
            values, entries = self._entry(self.entry), _entries(self.file)
            classes = [[str(label) for label in self._entry(n).ravel()] for n in entries if _CLASSES.fullmatch(n)]
            return Content(values, self._row_labels(values, entries), classes[0] if classes else None)

    def _row_labels(self, values: np.ndarray, entries: Sequence[str]) -> pa.Table | None:
        """The entries that say which rows these are. One named for train or test wins over one named for neither."""
        is_oof = self.role in ("oof", "train")
        columns: dict[str, np.ndarray] = {}
        for name in sorted(entries, key=lambda name: not roles_in(name)):
            roles = set(roles_in(name)) - {"prediction"}
            is_truth = is_oof and name != self.entry and bool(_TRUTH.fullmatch(without_roles(name)))
            if not (_is_label(name, self) or (is_truth and "prediction" not in roles_in(name))):
                continue
            is_for_oof = not roles & {"test", "submission"}
            if roles and self.role not in (None, "prediction") and is_for_oof != is_oof:
                continue
            try:
                found = self._entry(name)
            except InputError:
                # The predictions can do without the true values, but not without their ids.
                if is_truth:
                    continue
                raise
            if found.shape[1:] == (1,):
                found = found[:, 0]
            is_ambiguous = not is_oof and is_for_oof and self._has_oof_of(len(found), entries)
            if found.ndim == 1 and len(found) in values.shape[:2] and not is_ambiguous:
                key = find_column(without_roles(name), self.id_names) or ("id" if _IDS.fullmatch(name) else name)
                columns.setdefault("y_true" if is_truth else key, found)
        if len(columns) > 1:
            # Beside ids, the true values may have been saved straight from train.
            columns.pop("y_true", None)
        lengths = [len(column) for column in columns.values()]
        if columns:
            return pa.table({k: v for k, v in columns.items() if len(v) == max(lengths)})
        return None

    def _has_oof_of(self, rows: int, entries: Sequence[str]) -> bool:
        others = (name for name in entries if not _is_label(name, self) and name != self.entry)
        return any(
            PredictionFile(self.file, name).role in ("oof", "train") and self._entry(name).shape[:1] == (rows,)
            for name in others
        )

    def _entry(self, name: str) -> np.ndarray:
        who = f"{self.file}[{name}]"
        try:
            values = _array(who, File(self.file.path, f"{name}.npy").contents())
        except InputError as error:
            if error.code != "pickle" or not (_is_label(name, self) or _CLASSES.fullmatch(name)):
                raise
            raise InputError(
                "pickle",
                f"{who} holds its text as pickled objects, which can run code when opened. "
                f"Save it as plain text: np.savez(path, {name}=np.asarray({name}, str), ...).",
            ) from None
        if values.dtype.kind == "S":
            return np.char.decode(values, "utf-8")
        return values


def _is_label(entry: str, item: PredictionFile) -> bool:
    return bool(
        _IDS.fullmatch(entry) or _ROW_NUMBERS.fullmatch(entry) or find_column(without_roles(entry), item.id_names)
    )


def prediction_files_in(file: File, id_names: Sequence[str] = ()) -> list[PredictionFile]:
    if file.format != "npz":
        return [PredictionFile(file)]
    items = {name: PredictionFile(file, name, tuple(id_names)) for name in _entries(file)}
    return [item for name, item in items.items() if not _is_label(name, item) and not _CLASSES.fullmatch(name)]


def _entries(file: File) -> list[str]:
    with reading(file), zipfile.ZipFile(file.path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def _array(who: object, data: pa.Buffer) -> np.ndarray:
    """The header is read first, so that a false size is refused before memory is set aside for it."""
    header = io.BytesIO(data[: min(len(data), 2**16)].to_pybytes())
    if header.getvalue().startswith(b"\x80"):
        raise refuse_pickle(who)
    try:
        major, _ = np.lib.format.read_magic(header)
        if major == 1:
            read_header = np.lib.format.read_array_header_1_0
        else:
            read_header = np.lib.format.read_array_header_2_0
        shape, fortran_order, dtype = read_header(header)
    except (TokenError, SyntaxError, TypeError) as error:
        raise ValueError("its header is garbled") from error
    if dtype.hasobject:
        raise refuse_pickle(who)
    if dtype.kind not in "fiubUS":
        raise InputError("not-numbers", f"{who} holds {dtype} values. Save plain numbers.")
    count = int(np.prod(shape, dtype=object))
    check_size(who, count * dtype.itemsize, max(shape, default=0), min(shape) if len(shape) > 1 else 1)
    values = np.frombuffer(data, dtype, count, header.tell())
    return values.reshape(shape, order="F" if fortran_order else "C").copy()
