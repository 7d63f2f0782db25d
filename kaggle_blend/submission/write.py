"""Writing a table to a file, in the format that its name promises."""

import bz2
import csv
import io
import lzma
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from kaggle_blend.errors import BlendError
from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.io.dtypes import is_text
from kaggle_blend.io.files import File
from kaggle_blend.lazy import pc
from kaggle_blend.parallel import thread_map

# Endings that promise something that we do not write. Others, as in `blend_0.91`, are only part of a name.
_OTHER_FORMATS = (
    ".xls .xlsx .xlsm .xlsb .ods .numbers .json .jsonl .ndjson .xml .yaml .yml .html .htm .pdf .npy .npz .pkl .pickle "
    ".joblib .pt .pth .h5 .hdf .hdf5 .nc .mat .orc .avro .ipc .db .sqlite .rds .rda .rdata .dta .sav .arff .py .ipynb "
    ".tar .tgz .tbz2 .txz .7z .rar .lz4 .lzma .br .z .gzip .bzip2 .zstd .snappy"
)
CELLS_AT_A_TIME = 100_000


def check_submission_format(path: Path) -> None:
    if (ending := Path(File(path).unpacked_name).suffix.lower()) in _OTHER_FORMATS.split():
        raise BlendError(
            f"Cannot write {path}: a submission is not written as {ending}. End the name in .csv, .tsv, .parquet or "
            ".feather, and add .zip, .gz, .bz2, .xz or .zst to compress it."
        )


def write_submission(path: Path, table: pa.Table, header: bool = True) -> None:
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

    rows = max(1, CELLS_AT_A_TIME // table.num_columns)

    def piece(start: int) -> pa.Buffer:
        pyarrow.csv.write_csv(table.slice(start, rows), sink := pa.BufferOutputStream(), options)
        return sink.getvalue()

    yield from thread_map(piece, range(0, len(table), rows))
