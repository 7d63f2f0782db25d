"""The submission's shape, and writing one."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from kaggle_blend.store.cells import is_text
from kaggle_blend.store.sealed import publish
from kaggle_blend.threads import in_threads

ROWS_AT_A_TIME = 100_000


@dataclass(frozen=True)
class Form:
    """`columns` take the predictions: one for each class if `per_class`, and otherwise one for each target.

    `sources` maps each of the header's other columns to its name in the test file. `spellings` are the
    classes as the submission writes them.
    """

    header: list[str]
    columns: list[str]
    sources: dict[str, str]
    per_class: bool
    spellings: list[str]

    def label_cells(self, codes: np.ndarray, ranked: bool) -> list[pa.Array]:
        """From `(rows, targets)` codes or, if `ranked`, `(rows, guesses)`."""
        spelt = [pa.array(self.spellings, pa.string()).take(column) for column in codes.reshape(len(codes), -1).T]
        return [pc.binary_join_element_wise(*spelt, " ")] if ranked else spelt

    def table(self, ids: dict[str, pa.ChunkedArray], cells: list[pa.Array]) -> pa.Table:
        return pa.table(ids | dict(zip(self.columns, cells, strict=True))).select(self.header)


def write_submission(path: Path, table: pa.Table) -> None:
    ending = path.suffix.lower()
    if ending == ".parquet":
        pq.write_table(table, sink := pa.BufferOutputStream())
        publish(path, [sink.getvalue()])
    elif ending == ".gz":
        publish(path, (pa.compress(piece, "gzip") for piece in _csv_pieces(table)))
    else:
        publish(path, _csv_pieces(table))


def _csv_pieces(table: pa.Table) -> Iterator[bytes | pa.Buffer]:
    # Arrow would quote the header and all text, which the sample does not.
    csv.writer(header := io.StringIO(), lineterminator="\n").writerow(table.column_names)
    yield header.getvalue().encode()
    needs_quotes = any(pc.any(pc.match_substring_regex(c, '[",\r\n]')).as_py() for c in table.columns if is_text(c))
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if needs_quotes else "none")

    def piece(start: int) -> pa.Buffer:
        pyarrow.csv.write_csv(table.slice(start, ROWS_AT_A_TIME), sink := pa.BufferOutputStream(), options)
        return sink.getvalue()

    yield from in_threads(piece, range(0, len(table), ROWS_AT_A_TIME))
