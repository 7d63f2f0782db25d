"""What Kaggle would reject in a submission file: its header and its rows. Then its cells are judged."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import format_list, pluralize
from kaggle_blend.findings import Action, Finding
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.io.table import PANDAS_INDEX, TableReader
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.submission.cell_checks import CellChecks
from kaggle_blend.submission.formats import SubmissionFormat
from kaggle_blend.submission.layouts import Candidates, Melted, SubmissionRows
from kaggle_blend.tasks.ground_truth import GroundTruth


class SubmissionCheck:
    """`rows` is None where there are no test rows to compare with."""

    def __init__(
        self,
        reader: TableReader,
        submission_format: SubmissionFormat,
        rows: SubmissionRows | None,
        truth: GroundTruth,
        metric: Scorer,
    ) -> None:
        self.reader, self.table, self.format, self.rows = reader, reader.read(), submission_format, rows
        self.truth, self.metric = truth, metric
        self.by_position = reader.is_csv and not self.format.has_header
        self.columns = self.format.columns_in(self.table)
        # For each of `rows`, where it is in the file, once all are known to be there.
        self.order: np.ndarray | None = None

    def _found(self, code: str, text: str, action: Action = "error") -> Finding:
        return Finding(code, None, f"{self.reader.file} {text}", action)

    def findings(self) -> Iterator[Finding]:
        if fault := self.reader.irregularity:
            yield self._found("not-plain-csv", f"has {fault}. Save it as plain CSV, with commas and the header first.")
        if self.by_position and (faults := list(self._no_header())):
            yield from faults
            return
        if not self.by_position:
            yield from self._header()
        if self.rows is not None:
            yield from self._ids(self.rows)
        if len(self.table) and all(name in self.columns for name in self.format.value_columns):
            yield from self._cells()

    def _no_header(self) -> Iterator[Finding]:
        if not self.columns:
            found = pluralize(self.table.num_columns, "column")
            yield self._found("wrong-header", f"has {found}. Give {len(self.format.header)}, as the sample has.")
        elif self.rows is not None and len(self.table) == len(self.rows.places) + 1:
            first = self.table.column(0).to_pylist()
            is_word = not first[0][:1].isdigit() and first[0] not in first[1:]
            if is_word or first[:2] == ["0", "0"]:
                yield self._found("wrong-header", "has a header, and the sample has none. Write it with header=False.")

    def _header(self) -> Iterator[Finding]:
        names, header = self.reader.names, self.format.header
        known = set(map(self.reader.find, header))
        extra = [name for name in names if name not in known]
        if any(map(PANDAS_INDEX.fullmatch, extra)):
            yield self._found("index-column", "has pandas' index as a column. Write it with index=False.")
        if not all(map(PANDAS_INDEX.fullmatch, extra)) or len(self.columns) < len(header):
            yield self._found("wrong-header", f"has the columns {format_list(names)}. Make them {format_list(header)}.")
        elif respelt := [name for name in header if name not in names]:
            text = f"spells {format_list(respelt)} in another letter case. Copy the sample's header."
            yield self._found("header-case", text, "warning")

    def _ids(self, rows: SubmissionRows) -> Iterator[Finding]:
        wanted = rows.index
        if not rows.keys or any(key not in self.columns for key in rows.keys):
            if len(self.table) != wanted.count:
                yield self._found("wrong-rows", f"has {pluralize(len(self.table), 'row')}. It needs {wanted.count:,}.")
            elif not rows.keys:
                self.order = np.arange(wanted.count)
            return
        given = RowIndex.of(pa.table(self.columns), rows.keys)
        places = wanted.locate(given, exactly=True)
        counts = np.bincount(places + 1, minlength=wanted.count + 1)[1:]
        for code, text, flags, of in (
            ("missing-ids", "lacks {}", counts == 0, wanted),
            ("repeated-ids", "repeats {}", counts > 1, wanted),
            ("extra-ids", "has {} that the sample lacks", places < 0, given),
        ):
            if flags.any():
                evidence = f"{text.format(pluralize(flags.sum(), 'id'))} (first {of.describe(int(flags.argmax()))})"
                yield self._found(code, f"{evidence}. Give each of the sample's ids once, spelt as it is there.")
        if counts.all():
            self.order = np.empty(wanted.count, np.intp)
            self.order[places[places >= 0]] = np.flatnonzero(places >= 0)

    def _cells(self) -> Iterator[Finding]:
        layout, rows, order = self.format.layout, self.rows, self.order
        values = {name: self.columns[name] for name in self.format.value_columns}
        checks = CellChecks(self._found, self.format, self.truth, self.metric, np.arange(len(self.table)))
        if not isinstance(layout, Melted | Candidates):
            yield from checks.findings(values)
            return
        if isinstance(layout, Melted) and (faults := list(checks.unusable(values))):
            yield from faults
        elif rows is not None and order is not None:
            values = {name: column.take(order) for name, column in values.items()}
            if isinstance(layout, Candidates):
                checks.file_rows = order
                yield from checks.candidates(layout, rows, *values.values())
                return
            # Only a test row that has all its cells can be judged as a whole.
            row_of = layout.rows_of_parts(rows)
            if len(whole := np.flatnonzero(row_of.min(axis=0) >= 0)):
                checks.file_rows = order[row_of[:, whole]].min(axis=0)
                yield from checks.findings(
                    {name: cells.take(whole) for name, cells in layout.read(rows, values).items()}
                )
