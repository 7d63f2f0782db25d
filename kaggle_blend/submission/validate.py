"""What Kaggle would reject in a submission file, and what would cost points."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kaggle_blend.errors import format_list, pluralize
from kaggle_blend.findings import Action, Finding, InputError
from kaggle_blend.io.dtypes import as_values, is_text
from kaggle_blend.io.files import File
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.io.table import PANDAS_INDEX, TableReader
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.tasks.prediction_types import ROUNDING, ROW_SUM_ROUNDING
from kaggle_blend.tasks.validation import class_code


def check_submission(path: Path, artifacts: Artifacts) -> list[Finding]:
    try:
        return list(_Submission(TableReader(File(path), artifacts.manifest.form.has_header), artifacts).findings())
    except InputError as fault:
        return [Finding(fault.code, None, str(fault), "error")]


def _text(column: pa.ChunkedArray) -> pd.Series:
    return column.to_pandas().fillna("").astype(str).str.strip()


class _Submission:
    def __init__(self, sheet: TableReader, artifacts: Artifacts) -> None:
        self.sheet, self.artifacts, self.table = sheet, artifacts, sheet.read()
        self.form, self.task, self.metric = artifacts.manifest.form, artifacts.task, artifacts.metric
        self.by_position = sheet.is_csv and not self.form.has_header
        if not self.by_position:
            self.columns = {name: self.table[found] for name in self.form.header if (found := sheet.find(name))}
        elif self.table.num_columns == len(self.form.header):
            self.columns = dict(zip(self.form.header, self.table.columns, strict=True))
        else:
            self.columns = {}

    def _found(self, code: str, text: str, action: Action = "error") -> Finding:
        return Finding(code, None, f"{self.sheet.file} {text}", action)

    def _where(self, rows: np.ndarray) -> str:
        return f"{pluralize(np.count_nonzero(rows), 'row')} (first: data row {int(np.argmax(rows)) + 1:,})"

    def findings(self) -> Iterator[Finding]:
        if fault := self.sheet.irregularity:
            yield self._found("not-plain-csv", f"has {fault}. Save it as plain CSV, with commas and the header first.")
        if self.by_position and (faults := list(self.no_header())):
            yield from faults
            return
        if not self.by_position:
            yield from self.header()
        if self.artifacts.has_test:
            yield from self.ids()
        cells = {name: self.columns[name] for name in self.form.columns if name in self.columns}
        if not len(self.table) or len(cells) < len(self.form.columns):
            return
        if self.form.codes and len(self.form.codes) > 2:
            text = f"numbers the classes in sorted order ({format_list(self.form.spellings)})"
            yield self._found("coded-labels", f"{text}. Check that the competition does too.", "warning")
        if (beside := self.form.label_column) and beside in self.columns:
            yield from self.labels(beside, _text(self.columns[beside]))
        if self.form.per_class or self.form.label_column or not self.metric.scores_labels:
            yield from self.numbers(cells)
            return
        for name, column in cells.items():
            yield from (
                self.guesses(_text(column)) if self.metric.response == "top" else self.labels(name, _text(column))
            )

    def no_header(self) -> Iterator[Finding]:
        if not self.columns:
            found = pluralize(self.table.num_columns, "column")
            yield self._found("wrong-header", f"has {found}. Give {len(self.form.header)}, as the sample has.")
        elif self.artifacts.has_test and len(self.table) == self.artifacts.test_rows.count + 1:
            first = self.table.column(0).to_pylist()
            is_word = not first[0][:1].isdigit() and first[0] not in first[1:]
            if is_word or first[:2] == ["0", "0"]:
                yield self._found("wrong-header", "has a header, and the sample has none. Write it with header=False.")

    def header(self) -> Iterator[Finding]:
        extra = [name for name in self.sheet.names if name not in map(self.sheet.find, self.form.header)]
        if any(map(PANDAS_INDEX.fullmatch, extra)):
            yield self._found("index-column", "has pandas' index as a column. Write it with index=False.")
        extra = [name for name in extra if not PANDAS_INDEX.fullmatch(name)]
        if extra or len(self.columns) < len(self.form.header):
            yield self._found(
                "wrong-header",
                f"has the columns {format_list(self.sheet.names)}. Make them {format_list(self.form.header)}.",
            )
        elif respelt := [name for name in self.form.header if name not in self.sheet.names]:
            yield self._found(
                "header-case",
                f"spells {format_list(respelt)} in another letter case. Copy the sample's header.",
                "warning",
            )

    def ids(self) -> Iterator[Finding]:
        wanted = self.artifacts.test_rows
        keys = [name for source in wanted.names for name, known in self.form.sources.items() if known == source]
        if not keys or any(key not in self.columns for key in keys):
            if len(self.table) != wanted.count:
                yield self._found("wrong-rows", f"has {pluralize(len(self.table), 'row')}. It needs {wanted.count:,}.")
            return
        given = RowIndex.of(pa.table({key: self.columns[key] for key in keys}), keys)
        places = wanted.locate(given, exactly=True)
        counts = np.bincount(places + 1, minlength=wanted.count + 1)[1:]
        for code, text, rows, of in (
            ("missing-ids", "lacks {}", counts == 0, wanted),
            ("repeated-ids", "repeats {}", counts > 1, wanted),
            ("extra-ids", "has {} that the sample lacks", places < 0, given),
        ):
            if rows.any():
                evidence = f"{text.format(pluralize(rows.sum(), 'id'))} (first {of.describe(int(rows.argmax()))})"
                yield self._found(code, f"{evidence}. Give each of the sample's ids once, spelt as it is there.")

    def numbers(self, cells: dict[str, pa.ChunkedArray]) -> Iterator[Finding]:
        if any(pc.any(pc.match_substring(column, ",")).as_py() for column in cells.values() if is_text(column)):
            yield self._found("not-plain-csv", "has commas in its numbers. Write them with decimal points.")
        parsed = [
            pd.to_numeric(as_values(column).to_pandas(), errors="coerce").to_numpy(float) for column in cells.values()
        ]
        values = np.column_stack(parsed)
        if (bad := ~np.isfinite(values).all(axis=1)).any():
            yield self._found(
                "not-finite", f"is empty, NaN, infinite or not a number in {self._where(bad)}. Give numbers."
            )
        elif len(values) > 5 and not np.ptp(values, axis=0).any():
            yield self._found(
                "constant", "has the same prediction in every row. Check that it is the right file.", "warning"
            )
        else:
            yield from self.values(values) if not self.task.classes else self.probabilities(values)

    def values(self, values: np.ndarray) -> Iterator[Finding]:
        y = self.artifacts.truth.y.reshape(len(self.artifacts.truth), -1)
        if (negative := (values < 0).any(axis=1)).any() and y.min() >= 0:
            action: Action = "error" if self.task.prediction.in_log_space else "warning"
            yield self._found(
                "negative", f"is negative in {self._where(negative)}, and the target never is. Clip at 0.", action
            )
        (low, high), middle = np.quantile(y, [0.02, 0.98], axis=0), np.median(values, axis=0)
        if (odd := ((middle < low) | (middle > high)) & (low < high)).any():
            column = int(odd.argmax())
            usual = f"{low[column]:.4g} to {high[column]:.4g}"
            text = f"has a median of {middle[column]:.4g}, and train's target mostly lies from {usual}"
            yield self._found("wrong-scale", f"{text}. Undo any log or scaling.", "warning")

    def probabilities(self, values: np.ndarray) -> Iterator[Finding]:
        outside = ((values < -ROUNDING) | (values > 1 + ROUNDING)).any(axis=1)
        if outside.any() and not self.metric.order_only:
            yield self._found("not-probabilities", f"is outside 0 to 1 in {self._where(outside)}. Give probabilities.")
        elif self.form.per_class and (uneven := np.abs(values.sum(axis=1) - 1) > ROW_SUM_ROUNDING).any():
            yield self._found(
                "row-sums", f"does not add up to 1 in {self._where(uneven)}. Divide each row by its sum.", "warning"
            )
        elif not self.metric.scores_labels and np.isin(values, (0, 1)).all():
            yield self._found(
                "hard-labels",
                f"has only 0 and 1, and {self.metric.name} rewards probabilities. Submit those.",
                "warning",
            )

    def labels(self, name: str, text: pd.Series) -> Iterator[Finding]:
        strangers = [cell for cell in text.unique() if cell not in self.form.labels]
        if unknown := [cell for cell in strangers[:1_000] if self.form.codes or class_code(cell, self.task) is None]:
            yield self._found(
                "unknown-labels",
                f"has {format_list(unknown, 3)} in {name!r}, in {self._where(text.isin(unknown).to_numpy())}. "
                f"Use the labels {format_list(self.form.labels)}.",
            )
        elif strangers:
            yield self._found(
                "label-spelling",
                f"has {format_list(strangers, 3)} in {name!r}, which may not count as {format_list(self.form.spellings)}. "
                "Spell them so.",
                "warning",
            )
        elif len(text) > 20 and text.nunique() == 1:
            yield self._found(
                "constant",
                f"has {text.iloc[0]!r} in every row of {name!r}. Check that it is the right file.",
                "warning",
            )

    def guesses(self, text: pd.Series) -> Iterator[Finding]:
        if (empty := (text == "").to_numpy()).any():
            yield self._found("not-finite", f"has no guess in {self._where(empty)}. Fill them in.")
        if any(" " in label for label in self.form.labels):
            return
        codes, cells = pd.factorize(text)
        split = [cell.split() for cell in cells]
        known = set(self.form.labels)
        wanted = min(self.metric.k, len(known))
        unknown = list(dict.fromkeys(guess for guesses in split for guess in guesses if guess not in known))
        for code, is_so, said, cure in (
            (
                "unknown-labels",
                lambda g: not known.issuperset(g),
                f"guesses that are no class ({format_list(unknown, 4)})",
                f"Use the competition's spelling, such as {format_list(self.form.labels, 3)}.",
            ),
            (
                "repeated-guesses",
                lambda g: len(set(g)) < len(g),
                "a guess twice",
                "A repeat earns nothing, so guess another class.",
            ),
            (
                "too-few-guesses",
                lambda g: 0 < len(g) < wanted,
                f"fewer than {wanted} guesses",
                "More guesses can only gain.",
            ),
            (
                "too-many-guesses",
                lambda g: len(g) > wanted,
                f"more than {wanted} guesses",
                f"Only the first {wanted} count.",
            ),
        ):
            if (rows := np.array([is_so(guesses) for guesses in split])[codes]).any():
                yield self._found(code, f"has {said} in {self._where(rows)}. {cure}", "warning")
