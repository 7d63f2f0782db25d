"""A table in any format: its header first, then only the columns that are needed."""

from collections import Counter
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from kaggle_blend.errors import BlendError, listed
from kaggle_blend.finding import Fault
from kaggle_blend.store.delimited import find_layout, read_text
from kaggle_blend.store.files import File, reading, require_size


def find_column(name: str, names: Iterable[str]) -> str | None:
    """The column of that name, in any letter case if that leaves only one."""
    matches = [known for known in names if known.casefold() == name.strip().casefold()]
    return name if name in matches else matches[0] if len(matches) == 1 else None


def refuse_pickle(file: object) -> Fault:
    return Fault(
        "pickle",
        f"{file} holds pickled objects, which can run code when opened. If you trust it, load it yourself and "
        "save plain numbers: np.save(path, np.asarray(values, float)), or frame.to_parquet(path).",
    )


class Sheet:
    """CSV columns come as text, so that nothing is lost before we know what they are."""

    def __init__(self, file: File) -> None:
        self.file = file
        if file.format == "pickle":
            raise refuse_pickle(file)
        if file.format in ("npy", "npz") or file.name.lower().endswith((".xls", ".xlsx")):
            raise Fault("unreadable", f"{file} is not a table that can be read here. Save it as CSV or parquet.")
        with reading(file):
            self._data = file.contents()
            if file.format == "parquet":
                self._parquet = pq.ParquetFile(pa.BufferReader(self._data))
                names, rows = self._parquet.schema_arrow.names, self._parquet.metadata.num_rows
                require_size(file, 4 * rows * len(names), rows, len(names))
            elif file.format == "feather":
                self._feather = pa.ipc.open_file(self._data)
                names = self._feather.schema.names
                require_size(file, columns=len(names))
            else:
                self._layout = find_layout(file, self._data)
                names = self._layout.names
        # A spreadsheet can leave nameless columns on the right. A nameless first one is pandas' index.
        self._places = {name or "Unnamed: 0": place for place, name in enumerate(names) if name or not place}
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise Fault("unreadable", f"{file} has the column {listed(repeated)} twice. Rename one.")

    @property
    def names(self) -> list[str]:
        return list(self._places)

    @property
    def irregularity(self) -> str | None:
        """What we read past, and a stricter reader would not."""
        if self.file.format in ("parquet", "feather"):
            return None
        if self._layout.separator != ",":
            return f"{self._layout.separator!r} between its cells"
        return "lines above its header" if self._layout.has_title else None

    def find(self, name: str) -> str | None:
        return find_column(name, self._places)

    def require(self, name: str, role: str) -> str:
        if found := self.find(name):
            return found
        raise BlendError(f"{self.file} has no column {name!r} for {role}. Its columns are {listed(self.names, 12)}.")

    def read(self, names: Sequence[str] | None = None) -> pa.Table:
        names = list(dict.fromkeys(self.names if names is None else names))
        places = [self._places[name] for name in names]
        with reading(self.file):
            if self.file.format == "parquet":
                stored = self._parquet.schema_arrow.names
                table = self._parquet.read([stored[place] for place in places])
            elif self.file.format == "feather":
                table = self._feather.read_all().select(places)
            else:
                return pa.table(read_text(self.file, self._data, self._layout, places), names)
            table.validate(full=True)
            return pa.table(table.columns, names)
