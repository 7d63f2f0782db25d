"""The submission's shape, and writing one."""

import bz2
import csv
import io
import lzma
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from kaggle_blend.errors import BlendError
from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.io.dtypes import is_text
from kaggle_blend.io.files import File
from kaggle_blend.parallel import thread_map

# Endings that promise something that we do not write. Others, as in `blend_0.91`, are only part of a name.
_OTHER_FORMATS = (
    ".xls .xlsx .xlsm .xlsb .ods .numbers .json .jsonl .ndjson .xml .yaml .yml .html .htm .pdf .npy .npz .pkl .pickle "
    ".joblib .pt .pth .h5 .hdf .hdf5 .nc .mat .orc .avro .ipc .db .sqlite .rds .rda .rdata .dta .sav .arff .py .ipynb "
    ".tar .tgz .tbz2 .txz .7z .rar .lz4 .lzma .br .z .gzip .bzip2 .zstd .snappy"
)
_OPTIONAL = {"has_header": True, "codes": None, "label_column": None}
ROWS_AT_A_TIME = 100_000


@dataclass(frozen=True)
class SubmissionFormat:
    """`columns` take the predictions: one for each class if `per_class`, and otherwise one for each target.

    `sources` maps each of the header's other columns to its name in the test file. `spellings` are the
    classes as the submission writes them, unless it wants `codes` in their place. A `label_column` takes the
    label, beside `columns` of probabilities.
    """

    header: list[str]
    columns: list[str]
    sources: dict[str, str]
    per_class: bool
    spellings: list[str]
    has_header: bool = True
    codes: list[str] | None = None
    label_column: str | None = None

    def to_json(self) -> dict[str, Any]:
        """Without the fields that format 1 lacks, where they have their defaults."""
        return {key: value for key, value in asdict(self).items() if key not in _OPTIONAL or value != _OPTIONAL[key]}

    @property
    def format(self) -> int:
        """The lowest format of a file that holds this form."""
        return 2 if _OPTIONAL.keys() & self.to_json().keys() else 1

    @property
    def labels(self) -> list[str]:
        """What is written for each class."""
        return self.codes or self.spellings

    def label_cells(self, codes: np.ndarray, ranked: bool) -> list[pa.Array]:
        """From `(rows, targets)` codes or, if `ranked`, `(rows, guesses)`."""
        spelt = [pa.array(self.labels, pa.string()).take(column) for column in codes.reshape(len(codes), -1).T]
        return [pc.binary_join_element_wise(*spelt, " ")] if ranked else spelt

    def cells_with_label(self, probabilities: np.ndarray, codes: np.ndarray | None) -> list[pa.Array]:
        """For a form with a `label_column`. Without `codes`, the label is the likeliest class."""
        by_class = np.column_stack([1 - probabilities, probabilities]) if probabilities.ndim == 1 else probabilities
        shown = by_class.T if self.per_class else [probabilities]
        return [*map(pa.array, shown), *self.label_cells(by_class.argmax(axis=1) if codes is None else codes, False)]

    def table(self, ids: dict[str, pa.ChunkedArray], cells: list[pa.Array]) -> pa.Table:
        names = [*self.columns, self.label_column] if self.label_column else self.columns
        return pa.table(ids | dict(zip(names, cells, strict=True))).select(self.header)


def check_submission_format(path: Path) -> None:
    if (ending := Path(File(path).unpacked_name).suffix.lower()) in _OTHER_FORMATS.split():
        raise BlendError(
            f"Cannot write {path}: a submission is not written as {ending}. End the name in .csv, .tsv, .parquet or "
            ".feather, and add .zip, .gz, .bz2, .xz or .zst to compress it."
        )


def write_submission(path: Path, table: pa.Table, header: bool = True) -> None:
    """In the format that the name promises."""
    check_submission_format(path)
    file, sink = File(path), pa.BufferOutputStream()
    pieces: Iterable[bytes | pa.Buffer]
    if file.format == "parquet":
        pq.write_table(table, sink)
        pieces = [sink.getvalue()]
    elif file.format == "feather":
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        pieces = [sink.getvalue()]
    else:
        pieces = _csv_pieces(table, file.separator, header)
    atomic_write(file.path, _packed(file, pieces))


def _packed(file: File, pieces: Iterable[bytes | pa.Buffer]) -> Iterable[bytes | pa.Buffer]:
    if not file.packing:
        return pieces
    if file.packing == "gz":
        return (pa.compress(piece, "gzip") for piece in pieces)
    data = b"".join(pieces)
    if file.packing == "zip":
        with zipfile.ZipFile(sink := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(file.unpacked_name if file.format else f"{file.stem}.csv", data)
        return [sink.getvalue()]
    if file.packing == "zst":
        return [pa.compress(data, "zstd")]
    # Digits gain little from xz's slower presets.
    return [bz2.compress(data) if file.packing == "bz2" else lzma.compress(data, preset=1)]


def _csv_pieces(table: pa.Table, separator: str, header: bool) -> Iterator[bytes | pa.Buffer]:
    if header:
        # Arrow would quote the header and all text, which the sample does not.
        csv.writer(line := io.StringIO(), delimiter=separator, lineterminator="\n").writerow(table.column_names)
        yield line.getvalue().encode()
    special = f'["{separator}\r\n]'
    needs_quotes = any(pc.any(pc.match_substring_regex(c, special)).as_py() for c in table.columns if is_text(c))
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="needed" if needs_quotes else "none"
    )

    def piece(start: int) -> pa.Buffer:
        pyarrow.csv.write_csv(table.slice(start, ROWS_AT_A_TIME), sink := pa.BufferOutputStream(), options)
        return sink.getvalue()

    yield from thread_map(piece, range(0, len(table), ROWS_AT_A_TIME))
