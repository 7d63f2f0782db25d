"""CSV as people save it: any common separator, a title above the header, empty rows, decimal commas."""

import codecs
import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kaggle_blend.finding import Fault
from kaggle_blend.store.files import require_size

SEPARATORS = ",;\t|"
HEAD_BYTES, HEAD_ROWS = 2**21, 40
_DECIMAL = re.compile(r"\s*[-+]?(\d*[.,]\d+([eE][-+]?\d+)?|\d+[eE][-+]?\d+|nan)\s*")
_COMMA_NUMBER = r"^\s*([-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?|(?i:na|nan|n/a|#n/a|null|-?inf))?\s*$"


@dataclass(frozen=True)
class Layout:
    """`start` is the byte where the data rows begin."""

    separator: str
    names: list[str]
    start: int
    has_title: bool


def _not_utf8(file: object) -> Fault:
    return Fault("unreadable", f"{file} is not UTF-8 text. Save it again as CSV UTF-8.")


def find_layout(file: object, data: pa.Buffer) -> Layout:
    head = data[: min(HEAD_BYTES, len(data))].to_pybytes()
    try:
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(head)
    except UnicodeDecodeError:
        raise _not_utf8(file) from None
    if "\0" in text:
        raise _not_utf8(file)
    lines = list(islice(io.StringIO(text, newline=""), 20 * HEAD_ROWS))
    readings = [_read_head(lines, separator) for separator in SEPARATORS]
    separator, rows, header = max(readings, key=_plausibility)
    if not rows:
        raise Fault("unreadable", f"{file} is empty. Save it again.")
    cells, _, end = rows[header]
    if header and separator == "," and _is_number_with_comma(cells, rows[header - 1][0]):
        separator, header = ";", header - 1
        cells, _, end = rows[header]
    elif separator == "," and re.fullmatch(r"-?\d+,\d{4,}", ",".join(cells)):
        separator, cells = ";", [",".join(cells)]
    names = [cell.strip() for cell in cells]
    if all(_DECIMAL.fullmatch(cell) for cell in cells[len(cells) > 1 :]):
        # Numbers from the first line on, as numpy.savetxt writes them.
        names = [str(place) for place in range(len(cells))]
        end = rows[header][1]
    require_size(file, columns=len(names))
    bom = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
    return Layout(separator, names, bom + len("".join(lines[:end]).encode()), header > 0)


Reading = tuple[str, list[tuple[list[str], int, int]], int]


def _read_head(lines: list[str], separator: str) -> Reading:
    """The first rows that hold anything, each with its first and last line, and which is the header."""
    reader, rows, start = csv.reader(lines, delimiter=separator), [], 0
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells) and not cells[0].startswith("sep="):
                rows.append((cells, start, reader.line_num))
            start = reader.line_num
            if len(rows) == HEAD_ROWS:
                break
    except csv.Error:
        pass  # A very long cell. The rows so far are enough to go by.
    if not rows:
        return separator, rows, 0
    width = Counter(len(cells) for cells, _, _ in reversed(rows)).most_common(1)[0][0]
    filled = [max((place for place, cell in enumerate(cells) if cell.strip()), default=0) + 1 for cells, _, _ in rows]
    # A title fills only its first cell or two, however many separators a spreadsheet pads it with.
    full = (
        place
        for place, (cells, _, _) in enumerate(rows)
        if len(cells) == width and filled[place] >= min(max(filled), max(filled) // 2 + 1)
    )
    return separator, rows, next(full, 0)


def _plausibility(reading: Reading) -> tuple[bool, bool, int, int]:
    _, rows, header = reading
    if not rows:
        return False, False, 0, 0
    names = rows[header][0]
    worded = any(not re.fullmatch(r"[\d\s.,;|+eE-]*", name) for name in names)
    return len(names) > 1, worded, sum(len(cells) == len(names) for cells, _, _ in rows[header:]), len(names)


def _is_number_with_comma(cells: list[str], above: list[str]) -> bool:
    """One column with decimal commas looks like a title above two columns."""
    return len(above) == 1 and len(cells) == 2 and bool(_DECIMAL.fullmatch(",".join(cells)))


def read_text(file: object, data: pa.Buffer, layout: Layout, places: list[int]) -> list[pa.ChunkedArray]:
    """The chosen columns as text, without the empty rows."""
    keys = [str(place) for place in range(len(layout.names))]
    if layout.start >= len(data):
        return [pa.chunked_array([], pa.string()) for _ in places]
    ragged: list[str] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(SEPARATORS + " "):
            ragged.append(f"{row.actual_columns} cells where the header has {row.expected_columns}: {row.text[:60]!r}")
        return "error" if ragged else "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data[layout.start :]),
            pyarrow.csv.ReadOptions(column_names=keys, block_size=2**23),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()), include_columns=[keys[place] for place in places]
            ),
        )
    except pa.ArrowInvalid as fault:
        if ragged:
            raise Fault("unreadable", f"{file} has a row of {ragged[0]}. Mend or remove that row.") from None
        if "UTF8" in str(fault):
            raise _not_utf8(file) from None
        raise
    require_size(file, rows=len(table))
    empty = _empty_rows(table) if len(keys) > 1 else np.zeros(1, bool)
    if empty.any() and len(places) < len(keys):
        everything = read_text(file, data, layout, list(range(len(keys))))
        return [everything[place] for place in places]
    columns = table.filter(~empty).columns if empty.any() else table.columns
    return columns if layout.separator == "," else [_with_decimal_points(c, layout.separator) for c in columns]


def _empty_rows(table: pa.Table) -> np.ndarray:
    empty = np.ones(len(table), bool)
    for column in table.columns:
        if empty.any():
            empty &= pc.or_(pc.equal(column, ""), pc.ascii_is_space(column)).to_numpy()
    return empty


def _with_decimal_points(column: pa.ChunkedArray, separator: str) -> pa.ChunkedArray:
    def every(pattern: str, cells: pa.ChunkedArray) -> bool:
        return bool(pc.all(pc.match_substring_regex(cells, pattern)).as_py())

    with_comma = column.filter(pc.match_substring(column, ","))
    if not len(with_comma) or not every(_COMMA_NUMBER, column):
        return column
    # Beside tabs or bars, 1,234 may as well be a thousand, so it stays text and is refused as a number.
    if separator != ";" and every(r"^\s*[-+]?[1-9]\d{0,2},\d{3}\s*$", with_comma):
        return column
    return pc.replace_substring(pc.replace_substring(column, ".", ""), ",", ".")
