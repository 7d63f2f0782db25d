"""One table or array that may hold predictions: a file, or an entry of an `.npz`."""

import io
import re
import zipfile
from dataclasses import dataclass
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from kaggle_blend.finding import Fault
from kaggle_blend.store.files import File, reading, require_size
from kaggle_blend.store.roles import Role, roles_in, without_roles
from kaggle_blend.store.sheets import Sheet, refuse_pickle

_COMPANION = re.compile(r"(.*_)?(ids?|idx|index|classes)_?", re.IGNORECASE)


@dataclass(frozen=True)
class Content:
    """An array may come with the ids and classes that its `.npz` holds beside it."""

    values: pa.Table | np.ndarray
    ids: np.ndarray | None = None
    classes: list[str] | None = None


@dataclass(frozen=True)
class Item:
    file: File
    entry: str | None = None

    def __str__(self) -> str:
        return f"{self.file}[{self.entry}]" if self.entry else str(self.file)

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

    def read(self) -> Content:
        if self.file.format not in ("npy", "npz"):
            return Content(Sheet(self.file).read())
        with reading(self):
            if self.entry is None:
                return Content(_array(self, self.file.contents()))
            values, ids, classes = self._entry(self.entry), None, None
            for name in filter(_COMPANION.fullmatch, _entries(self.file)):
                found = self._entry(name)
                if "classes" in name.lower():
                    classes = [str(label) for label in found.ravel()]
                elif found.shape == values.shape[:1] and ("test" in roles_in(name)) == (
                    self.role not in ("oof", "train")
                ):
                    ids = found
            return Content(values, ids, classes)

    def _entry(self, name: str) -> np.ndarray:
        return _array(f"{self.file}[{name}]", File(self.file.path, f"{name}.npy").contents())


def items_in(file: File) -> list[Item]:
    if file.format != "npz":
        return [Item(file)]
    return [Item(file, name) for name in _entries(file) if not _COMPANION.fullmatch(name)]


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
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, fortran_order, dtype = read_header(header)
    except (TokenError, SyntaxError, TypeError) as fault:
        raise ValueError("its header is garbled") from fault
    if dtype.hasobject:
        raise refuse_pickle(who)
    if dtype.kind not in "fiubUS":
        raise Fault("not-numbers", f"{who} holds {dtype} values. Save plain numbers.")
    count = int(np.prod(shape, dtype=object))
    require_size(who, count * dtype.itemsize, max(shape, default=0), min(shape) if len(shape) > 1 else 1)
    values = np.frombuffer(data, dtype, count, header.tell())
    return values.reshape(shape, order="F" if fortran_order else "C").copy()
