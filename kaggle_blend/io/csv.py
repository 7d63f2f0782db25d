"""CSV as people save it: any common separator, a title above the header, empty rows, decimal commas."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from kaggle_blend.findings import InputError
from kaggle_blend.io.dtypes import with_decimal_points
from kaggle_blend.io.files import check_size
from kaggle_blend.lazy import pc

SEPARATORS = ",;\t|"
HEAD_BYTES, HEAD_ROWS = 2**21, 40
_DECIMAL = re.compile(r"\s*[-+]?(\d*[.,]\d+([eE][-+]?\d+)?|\d+[eE][-+]?\d+|nan)\s*")
_WHOLE = re.compile(r"\s*[-+]?\d+\s*")
_SPACED_THOUSANDS = re.compile(r"[-+]?\d{1,3}( \d{3})+([.,]\d+)?")
# How NumPy 2 prints a number that is inside a list or a tuple.
_NUMPY_REPR = r"np\.(?:float|int|uint)\d+\(([^(),]*)\)"
_NUMPY_REPRS = re.compile(_NUMPY_REPR)
_QUOTED = re.compile(r'(?<![^,;\t|\r\n])"(?:[^"]++|"")*+(?:"|\Z)')
# A line, or several where a quoted cell runs over them.
_RECORD = re.compile(rf'(?!\Z)(?:{_QUOTED.pattern}|[^"\r\n]++|")*+(?:\r\n|\r|\n|\Z)')
MAX_NAME_LENGTH = 10_000


@dataclass(frozen=True)
class CsvDialect:
    """`start` is the byte where the data rows begin. `irregularity` is what a stricter reader would trip over."""

    separator: str
    names: list[str]
    start: int
    has_header: bool
    has_numpy_reprs: bool
    irregularity: str | None


class _Row(NamedTuple):
    """`place` counts the file's records, the empty ones included."""

    cells: list[str]
    place: int

    @property
    def filled(self) -> list[str]:
        """Without the empty cells on the right."""
        return self.cells[: max(place for place, cell in enumerate(self.cells) if cell.strip()) + 1]


class _Head(NamedTuple):
    """The first rows that hold anything. `first` is the first below any title, and `width` that of the data."""

    separator: str
    rows: list[_Row]
    first: int
    width: int


def _not_utf8(file: object) -> InputError:
    return InputError("unreadable", f"{file} is not UTF-8 text. Save it again as CSV UTF-8.")


def find_dialect(file: object, data: pa.Buffer, header: bool | None) -> CsvDialect:
    """`header` says whether there is one. With None, the first row is one unless it looks like data."""
    start = data[: min(HEAD_BYTES, len(data))].to_pybytes()
    try:
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(start)
    except UnicodeDecodeError:
        raise _not_utf8(file) from None
    if "\0" in text:
        raise _not_utf8(file)
    written = [record[0] for record in islice(_RECORD.finditer(text), 20 * HEAD_ROWS)]
    if len(written) > 1 and len(start) < len(data):
        written.pop()  # It may be cut short.
    lines = [_NUMPY_REPRS.sub(r"\1", _QUOTED.sub(_shortened, line)) for line in _uncommented(written)]
    head = _likeliest_head(lines, header is not False)
    if not head.rows:
        raise InputError("unreadable", f"{file} is empty. Save it again.")
    top, below = head.rows[head.first], head.rows[head.first + 1 :]
    has_title, has_header = head.first > 0, header
    if has_header is None:
        has_header = not _is_data(top.filled, below)
    if has_header:
        names = [cell.strip() for cell in top.cells]
    else:
        names = [str(place) for place in range(max(len(row.filled) for row in (top, *below)))]
    if header is not False and _has_row_names(head, lines):
        top, has_header, has_title = head.rows[head.first - 1], True, head.first > 1
        names = ["", *(cell.strip() for cell in top.cells)]
    names = (names + [""] * head.width)[: head.width]
    check_size(file, columns=len(names))
    has_reprs = bool(_NUMPY_REPRS.search(text))
    irregularities = {
        "lines above its header": has_title,
        "'# ' before its header": text.startswith("# ") and lines[0] != written[0],
        "a separator at the end of its rows": not names[-1],
        "cells such as np.float64(0.5)": has_reprs,
    }
    bom = len(codecs.BOM_UTF8) * start.startswith(codecs.BOM_UTF8)
    offset = bom + len("".join(written[: top.place + has_header]).encode())
    irregularity = next((words for words, found in irregularities.items() if found), None)
    return CsvDialect(head.separator, names, offset, has_header, has_reprs, irregularity)


def _shortened(quoted: re.Match[str]) -> str:
    """Python's reader refuses a very long cell."""
    if len(quoted[0]) > MAX_NAME_LENGTH:
        return '"text"'
    return quoted[0]


def _uncommented(lines: list[str]) -> list[str]:
    """numpy.savetxt writes its header as the last of the comments at the top. `# of rooms` is no comment."""
    count = len(list(takewhile(lambda line: re.match(r"# (?!of\b)", line), lines)))
    if not count:
        return lines
    below = [*lines[count : count + 2], "", ""]
    header_follows = not re.search(r"\d[.,]\d|^\W*\d", below[0]) and re.search(r"\d\.\d", below[1])
    is_header = not header_follows or "nan" in below[0]
    return ["\n"] * (count - 1) + [lines[count - 1][2:] if is_header else "\n", *lines[count:]]


def _likeliest_head(lines: list[str], header: bool) -> _Head:
    head = max((_read_head(lines, separator) for separator in SEPARATORS), key=_plausibility)
    if head.width == 1 and _is_spaced_numbers(spaced := _read_head(lines, " ")):
        return spaced
    if header and head.separator == "," and head.width == 2:
        # One column with decimal commas looks like two columns, below a title or none.
        line = lines[head.rows[head.first].place].strip()
        if head.first and len(head.rows[head.first - 1].cells) == 1 and _DECIMAL.fullmatch(line):
            return _read_head(lines, ";")._replace(first=head.first - 1)
        rows = head.rows[head.first :]
        has_points = any("." in lines[row.place] for row in rows)
        if re.fullmatch(r"-?\d+,\d{4,}", line) and not has_points and not _counts_up([row.cells[0] for row in rows]):
            return _read_head(lines, ";")._replace(first=head.first)
    return head


def _read_head(lines: list[str], separator: str) -> _Head:
    rows = []
    for place, line in enumerate(lines):
        try:
            cells = next(csv.reader([line], delimiter=separator), [])
        except csv.Error:
            cells = [line]  # Its quotes are for another separator.
        if any(cell.strip() for cell in cells) and not cells[0].startswith("sep="):
            rows.append(_Row(cells, place))
        if len(rows) == HEAD_ROWS:
            break
    if not rows:
        return _Head(separator, rows, 0, 0)
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    filled = [len(row.filled) for row in rows]
    used = max(count for count, row in zip(filled, rows, strict=True) if len(row.cells) == width)
    # A title fills only its first cell or two, however many separators a spreadsheet pads it with.
    enough = min(max(filled), max(filled) // 2 + 1)
    for place, row in enumerate(rows):
        # The header and the data may differ in how many separators they end in.
        if filled[place] >= enough if len(row.cells) == width else filled[place] == used:
            return _Head(separator, rows, place, width)
    return _Head(separator, rows, 0, len(rows[0].cells))


def _plausibility(head: _Head) -> tuple[bool, bool, int, int]:
    if not head.rows:
        return False, False, 0, 0
    worded = any(not re.fullmatch(r"[\d\s.,;|+eE-]*", name) for name in head.rows[head.first].cells)
    return head.width > 1, worded, sum(len(row.cells) == head.width for row in head.rows[head.first :]), head.width


def _is_number(cell: str) -> bool:
    return bool(_WHOLE.fullmatch(cell) or _DECIMAL.fullmatch(cell))


def _counts_up(cells: list[str]) -> bool:
    return len(cells) > 1 and all(map(_WHOLE.fullmatch, cells)) and set(np.diff([int(cell) for cell in cells])) == {1}


def _is_spaced_numbers(head: _Head) -> bool:
    """As numpy.savetxt and R's write.table write by default. Guesses such as `3 1 2` and `1 234.5` are one cell."""
    rows = [row.cells for row in head.rows[head.first + 1 :]]
    return bool(rows) and all(
        len(cells) == head.width > 1
        and all(_is_number(cell) or cell == "NA" for cell in cells[1:])
        and not all(map(_WHOLE.fullmatch, cells[1:]))
        and not _SPACED_THOUSANDS.fullmatch(" ".join(cells))
        for cells in rows
    )


def _is_data(cells: list[str], below: list[_Row]) -> bool:
    """Whether a first row is no header. Headers may be numbers too: `id,1.1,1.2`, or pandas' `0,1,2`."""
    first, rest = cells[0].strip(), cells[1:]
    if not all(map(_is_number, rest)):
        return False
    has_repeats = len(set(cells)) < len(cells)
    if _is_number(first):
        is_above_whole_numbers = bool(below) and all(_WHOLE.fullmatch(cell) for row in below for cell in row.filled)
        is_like_the_rest = bool(rest) and is_above_whole_numbers and not _counts_up(cells)
        return is_like_the_rest or has_repeats or any(map(_DECIMAL.fullmatch, cells))
    is_a_name = not first or first.lower().endswith("id") or (bool(below) and _is_number(below[0].cells[0]))
    return bool(rest) and not is_a_name and (has_repeats or all(map(_DECIMAL.fullmatch, rest)))


def _has_row_names(head: _Head, lines: list[str]) -> bool:
    """R's write.table gives the row names no cell in the header, which so looks like a title."""
    if not head.first or len(head.rows[head.first - 1].cells) != head.width - 1:
        return False
    rows = head.rows[head.first :]
    names = [row.cells[0] for row in rows]
    are_numbers = [[_is_number(cell) or cell == "NA" for cell in row.cells] for row in rows[:2]]
    is_like_the_next = are_numbers[0] == are_numbers[-1] and any(are_numbers[0])
    is_quoted = lines[rows[0].place].startswith('"')
    return is_like_the_next and len(set(names)) == len(names) and (is_quoted or all(map(str.isdecimal, names)))


def read_text(
    file: object, data: pa.Buffer, layout: CsvDialect, places: list[int], rows: np.ndarray | None = None
) -> list[pa.ChunkedArray]:
    """The chosen columns as text, without the empty rows. Given `rows`, in rising order, no others are held."""
    if layout.start >= len(data):
        return [pa.chunked_array([], pa.string()) for _ in places]
    keys, chosen = _keys(layout), [str(place) for place in places]
    with _parsing(file, data, layout) as arguments:
        if rows is None:
            table = pyarrow.csv.read_csv(*arguments(chosen))
            if len(chosen) < len(keys) and _empty_rows(table).any():
                # Only the other columns can tell whether those rows are empty.
                table = pyarrow.csv.read_csv(*arguments(keys))
            table = _without_empty_rows(table, layout)
        else:
            table = _take_rows(pyarrow.csv.open_csv(*arguments(keys)), rows, layout)
    check_size(file, rows=len(table))
    return _cleaned(table.select(chosen).columns, layout)


def read_text_blocks(
    file: object, data: pa.Buffer, layout: CsvDialect, places: list[int]
) -> Iterator[list[pa.ChunkedArray]]:
    """As `read_text`, a few megabytes at a time."""
    if layout.start >= len(data):
        return
    with _parsing(file, data, layout) as arguments:
        for block in pyarrow.csv.open_csv(*arguments(_keys(layout))):
            yield _cleaned(_without_empty_rows(pa.table(block), layout).select(places).columns, layout)


def _keys(layout: CsvDialect) -> list[str]:
    return [str(place) for place in range(len(layout.names))]


@contextmanager
def _parsing(file: object, data: pa.Buffer, layout: CsvDialect) -> Iterator[Callable[[list[str]], tuple[object, ...]]]:
    """Gives Arrow's arguments for some columns, and words its faults."""
    keys = _keys(layout)
    ragged: list[str] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(SEPARATORS + " "):
            ragged.append(f"{row.actual_columns} cells where the header has {row.expected_columns}: {row.text[:60]!r}")
        if ragged:
            return "error"
        return "skip"

    def arguments(wanted: list[str]) -> tuple[object, ...]:
        return (
            pa.BufferReader(data[layout.start :]),
            pyarrow.csv.ReadOptions(column_names=keys, block_size=2**23),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), include_columns=wanted),
        )

    try:
        yield arguments
    except pa.ArrowInvalid as fault:
        if ragged:
            raise InputError("unreadable", f"{file} has a row of {ragged[0]}. Mend or remove that row.") from None
        if "UTF8" in str(fault):
            raise _not_utf8(file) from None
        raise


def _cleaned(columns: list[pa.ChunkedArray], layout: CsvDialect) -> list[pa.ChunkedArray]:
    if layout.has_numpy_reprs:
        columns = [pc.replace_substring_regex(column, f"^ ?{_NUMPY_REPR}$", r"\1") for column in columns]
    if layout.separator == ",":
        return list(columns)
    return [with_decimal_points(column, commas_are_decimal=layout.separator == ";") for column in columns]


def _take_rows(blocks: pyarrow.csv.CSVStreamingReader, rows: np.ndarray, layout: CsvDialect) -> pa.Table:
    taken, start = [blocks.schema.empty_table()], 0
    for block in blocks:
        table = _without_empty_rows(pa.table(block), layout)
        first, last = np.searchsorted(rows, [start, start + len(table)])
        taken.append(table.take(rows[first:last] - start))
        start += len(table)
    return pa.concat_tables(taken)


def _without_empty_rows(table: pa.Table, layout: CsvDialect) -> pa.Table:
    """In a file of one column, an empty cell is a gap."""
    if len(layout.names) > 1 and (empty := _empty_rows(table)).any():
        return table.filter(~empty)
    return table


def _empty_rows(table: pa.Table) -> np.ndarray:
    empty = np.ones(len(table), bool)
    for column in table.columns:
        if empty.any():
            empty &= pc.or_(pc.equal(column, ""), pc.ascii_is_space(column)).to_numpy()
    return empty
