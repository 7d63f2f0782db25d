"""What is wrong in a submission's cells, and what would cost points."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import format_list, pluralize
from kaggle_blend.findings import Action, Finding
from kaggle_blend.io.dtypes import is_text
from kaggle_blend.lazy import pc, pd
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.submission import cells as kinds
from kaggle_blend.submission.formats import SubmissionFormat
from kaggle_blend.submission.layouts import Candidates, Columns, SubmissionRows
from kaggle_blend.submission.lists import as_text, split_lists
from kaggle_blend.tasks.distributions import Quantiles, ValueAndSpread
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.prediction_types import ROUNDING, ROW_SUM_ROUNDING
from kaggle_blend.tasks.validation import class_code


class Found(Protocol):
    def __call__(self, code: str, text: str, action: Action = "error") -> Finding: ...


def _text(column: pa.ChunkedArray) -> pd.Series:
    return column.to_pandas().fillna("").astype(str).str.strip()


@dataclass
class CellChecks:
    """`file_rows` has the row in the file of each row that is judged."""

    _found: Found
    format: SubmissionFormat
    truth: GroundTruth
    metric: Scorer
    file_rows: np.ndarray

    def _where(self, rows: np.ndarray) -> str:
        return f"{pluralize(np.count_nonzero(rows), 'row')} (first: data row {self.file_rows[rows].min() + 1:,})"

    def findings(self, columns: Columns) -> Iterator[Finding]:
        kind, cells = self.format.cells, {name: columns[name] for name in self.format.columns}
        if self.format.codes and len(self.format.codes) > 2:
            text = f"numbers the classes in this order ({format_list(self.format.class_labels)})"
            yield self._found("coded-labels", f"{text}. Check that the competition does too.", "warning")
        if beside := self.format.label_column:
            yield from self.labels(beside, _text(columns[beside]))
        if isinstance(kind, kinds.Guesses):
            yield from self.guesses(kind, *cells.values())
        elif isinstance(kind, kinds.LabelSet):
            yield from self.label_sets(kind, *cells.values())
        elif isinstance(kind, kinds.Labels):
            texts = {name: _text(column) for name, column in cells.items()}
            # Of several labels, a rare one may rightly never be chosen.
            is_constant = all(text.nunique() == 1 for text in texts.values())
            for name, column in texts.items():
                yield from self.labels(name, column, is_constant)
        else:
            found = list(self.numbers(cells))
            for name in self.format.repeats:
                found += [finding for finding in self.numbers({name: columns[name]}) if finding not in found]
            yield from found

    def unusable(self, columns: Columns) -> Iterator[Finding]:
        """What can be told of a cell without knowing what it is for."""
        if isinstance(self.format.cells, kinds.Labels) and len(self.format.value_columns) == 1:
            ((name, column),) = columns.items()
            yield from self.labels(name, _text(column))
        elif not self.metric.scores_labels and not self.format.label_column:
            yield from self._not_numbers(columns, kinds.numbers_in(list(columns.values())))

    def _not_numbers(self, cells: Columns, values: np.ndarray) -> Iterator[Finding]:
        if any(pc.any(pc.match_substring(column, ",")).as_py() for column in cells.values() if is_text(column)):
            yield self._found("not-plain-csv", "has commas in its numbers. Write them with decimal points.")
        if (bad := ~np.isfinite(values).all(axis=1)).any():
            text = f"is empty, NaN, infinite or not a number in {self._where(bad)}. Give numbers."
            yield self._found("not-finite", text)

    def numbers(self, cells: Columns) -> Iterator[Finding]:
        values, prediction = kinds.numbers_in(list(cells.values())), self.truth.task.prediction
        yield from self._not_numbers(cells, values)
        if not np.isfinite(values).all():
            return
        if len(values) > 5 and not np.ptp(values, axis=0).any():
            text = "has the same prediction in every row. Check that it is the right file."
            yield self._found("constant", text, "warning")
        elif prediction.holds_probabilities:
            yield from self.probabilities(values)
        elif prediction.has_target_units:
            yield from self.distributions(values)
            yield from self.values(prediction.point(values))

    def distributions(self, values: np.ndarray) -> Iterator[Finding]:
        prediction, count = self.truth.task.prediction, len(self.truth.task.targets)
        if isinstance(prediction, Quantiles):
            if (crossed := (np.diff(values.reshape(len(values), count, -1)) < 0).any(axis=(1, 2))).any():
                text = f"has a quantile below a lower one in {self._where(crossed)}. Sort each row's quantiles."
                yield self._found("crossed-quantiles", text, "warning")
        elif isinstance(prediction, ValueAndSpread) and (flat := (values[:, count:] <= 0).any(axis=1)).any():
            yield self._found("not-a-spread", f"has a spread of 0 or less in {self._where(flat)}. Keep it above 0.")

    def values(self, values: np.ndarray) -> Iterator[Finding]:
        y, prediction = self.truth.y.reshape(len(self.truth), -1), self.truth.task.prediction
        if (negative := (values < 0).any(axis=1)).any() and np.nanmin(y) >= 0 and self.metric.response == "values":
            text = f"is negative in {self._where(negative)}, and the target never is. Clip at 0."
            yield self._found("negative", text, "error" if prediction.in_log_space else "warning")
        # A high or a low quantile rightly lies in the target's tail.
        tail = 0 if isinstance(prediction, Quantiles) else 0.02
        (low, high), middle = np.nanquantile(y, [tail, 1 - tail], axis=0), np.median(values, axis=0)
        if (odd := ((middle < low) | (middle > high)) & (low < high)).any():
            column = int(odd.argmax())
            usual = f"{low[column]:.4g} to {high[column]:.4g}"
            text = f"has a median of {middle[column]:.4g}, and train's target mostly lies from {usual}"
            yield self._found("wrong-scale", f"{text}. Undo any log or scaling.", "warning")

    def probabilities(self, values: np.ndarray) -> Iterator[Finding]:
        outside = ((values < -ROUNDING) | (values > 1 + ROUNDING)).any(axis=1)
        if outside.any() and not self.metric.order_only:
            yield self._found("not-probabilities", f"is outside 0 to 1 in {self._where(outside)}. Give probabilities.")
        elif self.format.per_class and (uneven := np.abs(values.sum(axis=1) - 1) > ROW_SUM_ROUNDING).any():
            yield self._found(
                "row-sums", f"does not add up to 1 in {self._where(uneven)}. Divide each row by its sum.", "warning"
            )
        elif not (self.metric.scores_labels or self.metric.name.startswith("pf")) and np.isin(values, (0, 1)).all():
            yield self._found(
                "hard-labels",
                f"has only 0 and 1, and {self.metric.name} rewards probabilities. Submit those.",
                "warning",
            )

    def labels(self, name: str, text: pd.Series, is_alone: bool = True) -> Iterator[Finding]:
        strangers = [cell for cell in text.unique() if cell not in self.format.labels]
        if unknown := [
            cell for cell in strangers[:1_000] if self.format.codes or class_code(cell, self.truth.task) is None
        ]:
            yield self._found(
                "unknown-labels",
                f"has {format_list(unknown, 3)} in {name!r}, in {self._where(text.isin(unknown).to_numpy())}. "
                f"Use the labels {format_list(self.format.labels)}.",
            )
        elif strangers:
            yield self._found(
                "label-spelling",
                f"has {format_list(strangers, 3)} in {name!r}, which may not count as "
                f"{format_list(self.format.class_labels)}. Spell them so.",
                "warning",
            )
        elif is_alone and len(text) > 20 and text.nunique() == 1:
            yield self._found(
                "constant",
                f"has {text.iloc[0]!r} in every row of {name!r}. Check that it is the right file.",
                "warning",
            )

    def guesses(self, kind: kinds.Guesses, cells: pa.ChunkedArray) -> Iterator[Finding]:
        if (empty := pc.equal(as_text(cells), "").to_numpy()).any():
            yield self._found("not-finite", f"has no guess in {self._where(empty)}. Fill them in.")
        if not any(kind.separator in label for label in kind.labels):
            owners, codes, strangers = _listed(cells, kind.separator, kind.labels)
            cure = f"Use the competition's spelling, such as {format_list(kind.labels, 3)}."
            if strangers:
                where = self._where(self._rows(owners[codes < 0]))
                text = f"has guesses that are no class ({format_list(strangers, 4)}) in {where}. {cure}"
                yield self._found("unknown-labels", text, "warning")
            most = min(self.metric.k, len(kind.labels))
            yield from self._ranked(owners, codes, np.where(empty, 0, most), most)

    def label_sets(self, kind: kinds.LabelSet, cells: pa.ChunkedArray) -> Iterator[Finding]:
        owners, codes, strangers = _listed(cells, kind.separator, kind.task.targets)
        if strangers:
            yield self._found(
                "unknown-labels",
                f"has {format_list(strangers, 3)} in {self._where(self._rows(owners[codes < 0]))}. List labels such as "
                f"{format_list(kind.task.targets, 3)}, with {kind.separator!r} between them.",
            )
        elif (twice := self._repeated(owners, codes)).any():
            yield self._found(
                "repeated-guesses", f"has a label twice in {self._where(twice)}. List it once.", "warning"
            )
        elif len(cells) > 20 and len(cells.unique()) == 1:
            yield self._found(
                "constant", "has the same labels in every row. Check that it is the right file.", "warning"
            )

    def candidates(self, layout: Candidates, rows: SubmissionRows, lists: pa.ChunkedArray) -> Iterator[Finding]:
        assert rows.groups is not None
        owners, _, found = layout.find(rows, lists)
        offered = np.append(np.bincount(rows.groups, minlength=rows.test_count), 0)[rows.places]
        # A short list may be filled up with popular items.
        if (strange := self._rows(owners[found < 0]) & (offered >= layout.k)).any():
            text = f"lists what is not among the group's candidates in {self._where(strange)}"
            yield self._found("unknown-labels", f"{text}. Check the spelling of {layout.item!r}.", "warning")
        yield from self._ranked(owners, found, offered.clip(max=layout.k), layout.k)

    def _rows(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(rows, minlength=len(self.file_rows)) > 0

    def _repeated(self, owners: np.ndarray, codes: np.ndarray) -> np.ndarray:
        again = pd.Index(owners * (codes.max(initial=0) + 2) + codes + 1).duplicated()
        return self._rows(owners[again & (codes >= 0)])

    def _ranked(self, owners: np.ndarray, codes: np.ndarray, fewest: np.ndarray, most: int) -> Iterator[Finding]:
        sizes = np.bincount(owners, minlength=len(self.file_rows))
        for code, rows, said, cure in (
            ("repeated-guesses", self._repeated(owners, codes), "a guess twice", "A repeat earns nothing."),
            ("too-few-guesses", sizes < fewest, f"fewer than {most} guesses", "More guesses can only gain."),
            ("too-many-guesses", sizes > most, f"more than {most} guesses", f"Only the first {most} count."),
        ):
            if rows.any():
                yield self._found(code, f"has {said} in {self._where(rows)}. {cure}", "warning")


def _listed(cells: pa.ChunkedArray, separator: str, known: Sequence[str]) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each entry's row and its index in `known` or -1, and the entries that are not known."""
    entries, owners, _ = split_lists(cells, separator)
    codes = pc.index_in(entries, pa.array(known, pa.string())).fill_null(-1).to_numpy().astype(np.int64)
    return owners, codes, entries.filter(codes < 0).unique().to_pylist()
