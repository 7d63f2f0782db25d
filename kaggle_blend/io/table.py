"""A table in any format: its header first, then only the columns that are needed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.findings import InputError
from kaggle_blend.io.csv import find_dialect, read_text, read_text_blocks
from kaggle_blend.io.files import File, check_size, reading

PANDAS_INDEX = re.compile(r"unnamed: \d+(\.\d+)?|__index_level_\d+__", re.IGNORECASE)
UNNAMED_INDEX = "__index_level_0__"


def find_column(name: str, names: Iterable[str]) -> str | None:
    """The column of that name, in any letter case if that leaves only one."""
    wanted = name.strip().removeprefix("# ").casefold()
    matches = [known for known in names if known.removeprefix("# ").casefold() == wanted]
    if name in matches:
        return name
    if len(matches) == 1:
        return matches[0]
    return None


def refuse_pickle(file: object) -> InputError:
    return InputError(
        "pickle",
        f"{file} holds pickled objects, which can run code when opened. If you trust it, load it yourself and "
        "save plain numbers: np.save(path, np.asarray(values, float)), or frame.to_parquet(path).",
    )


def _range_index(schema: pa.Schema, rows: int) -> dict[str, range]:
    """An index of evenly spaced numbers, which pandas writes to the metadata alone, unless it only counts the rows."""
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["kind"] == "range":
            values = range(index["start"], index["stop"], index["step"])
            is_named = index["name"] is not None and str(index["name"]) not in schema.names
            # Other tools keep the metadata when they drop rows.
            if len(values) == rows and (is_named or values != range(rows)):
                return {str(index["name"]) if is_named else UNNAMED_INDEX: values}
    return {}


def _feather_rows(data: pa.Buffer) -> int:
    """From the batches' headers, without unpacking them."""
    import pyarrow.dataset  # Slow to load, and only feather needs it.

    return int(pyarrow.dataset.IpcFileFormat().make_fragment(data).count_rows())


class TableReader:
    """CSV columns come as text, so that nothing is lost before we know what they are.

    `header` says whether a CSV has one. None is for files that may not, such as NumPy's predictions, and goes by the
    first row. Without a header, the columns are named `0`, `1` and so on.
    """

    def __init__(self, file: File, header: bool | None = True) -> None:
        self.file = file
        self.range_index: dict[str, range] = {}
        if file.format == "pickle":
            raise refuse_pickle(file)
        if file.format in ("npy", "npz") or file.name.lower().endswith((".xls", ".xlsx")):
            raise InputError("unreadable", f"{file} is not a table that can be read here. Save it as CSV or parquet.")
        with reading(file):
            self._data = file.contents()
            if file.format in ("parquet", "feather"):
                if file.format == "parquet":
                    self._parquet = pq.ParquetFile(pa.BufferReader(self._data))
                    schema, rows = self._parquet.schema_arrow, self._parquet.metadata.num_rows
                else:
                    schema, rows = pa.ipc.open_file(self._data).schema, _feather_rows(self._data)
                names = schema.names
                check_size(file, rows=rows, columns=len(names))
                check_size(file, 4 * rows * len(names))
                self.range_index = _range_index(schema, rows)
            else:
                self._layout = find_dialect(file, self._data, header)
                names = self._layout.names
        # A spreadsheet can leave nameless columns on the right. A nameless first one is pandas' index.
        self._places = {name or "Unnamed: 0": place for place, name in enumerate(names) if name or not place}
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise InputError("unreadable", f"{file} has the column {format_list(repeated)} twice. Rename one.")

    @property
    def names(self) -> list[str]:
        return [*self.range_index, *self._places]

    @property
    def is_csv(self) -> bool:
        return self.file.format not in ("parquet", "feather")

    @property
    def has_header(self) -> bool:
        return not self.is_csv or self._layout.has_header

    @property
    def irregularity(self) -> str | None:
        """What we read past, and a stricter reader would not."""
        if not self.is_csv:
            return None
        if self._layout.separator not in (",", self.file.separator):
            return f"{self._layout.separator!r} between its cells"
        return self._layout.irregularity

    def comes_as_text(self, name: str) -> bool:
        """Whether the file leaves the column's type to be worked out."""
        return self.is_csv

    def find(self, name: str) -> str | None:
        return find_column(name, self.names)

    def require(self, name: str, role: str) -> str:
        if found := self.find(name):
            return found
        raise BlendError(
            f"{self.file} has no column {name!r} for {role}. Its columns are {format_list(self.names, 12)}."
        )

    def read(self, names: Sequence[str] | None = None) -> pa.Table:
        names = list(dict.fromkeys(self.names if names is None else names))
        stored = [name for name in names if name not in self.range_index]
        with reading(self.file):
            columns = dict(zip(stored, self._columns([self._places[name] for name in stored]), strict=True))
        for name, index in self.range_index.items():
            if name in names:
                columns[name] = pa.chunked_array([np.arange(index.start, index.stop, index.step, dtype=np.int64)])
        return pa.table([columns[name] for name in names], names)

    def read_rows(self, names: Sequence[str], rows: np.ndarray) -> pa.Table:
        """Some rows, in rising order, without ever holding the whole table."""
        if not self.is_csv:
            return pa.table([self.read([name])[name].take(rows) for name in names], list(names))
        with reading(self.file):
            columns = read_text(self.file, self._data, self._layout, [self._places[name] for name in names], rows)
        return pa.table(columns, list(names))

    def pieces(self, rows: int) -> Iterator[pa.Table]:
        """Every column, at most so many rows at a time. A CSV or parquet file is never held whole."""
        with reading(self.file):
            for block in self._blocks(rows):
                for start in range(0, len(block), rows):
                    yield block.slice(start, rows)

    def _blocks(self, rows: int) -> Iterator[pa.Table]:
        names, places = list(self._places), list(self._places.values())
        if self.is_csv:
            for columns in read_text_blocks(self.file, self._data, self._layout, places):
                yield pa.table(columns, names)
        elif self.file.format == "parquet" and not self.range_index:
            for batch in self._parquet.iter_batches(rows):
                yield pa.table(pa.table(batch).select(places).columns, names)
        else:
            yield self.read()

    def _columns(self, places: list[int]) -> list[pa.ChunkedArray]:
        if not places:
            return []
        if self.file.format == "parquet":
            stored = self._parquet.schema_arrow.names
            table = self._parquet.read([stored[place] for place in places])
        elif self.file.format == "feather":
            in_order = sorted(places)
            reader = pa.ipc.open_file(self._data, options=pa.ipc.IpcReadOptions(included_fields=in_order))
            table = reader.read_all().select(np.searchsorted(in_order, places).tolist())
        else:
            return read_text(self.file, self._data, self._layout, places)
        table.validate(full=True)
        return list(table.columns)
