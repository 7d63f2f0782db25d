"""Showing what `inspect` found."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from kaggle_blend.diagnosis.inspect import NOTABLE_AUC, DataDiagnosis
from kaggle_blend.errors import format_list, pluralize
from kaggle_blend.lazy import pd
from kaggle_blend.report.diagnosis_display import MAX_ROWS, PlottedMixin, percent, short
from kaggle_blend.report.diagnosis_plots import share_bars, target_bars
from kaggle_blend.report.display import Table, sentence
from kaggle_blend.report.sections import Drawing

NAMED, SMALLEST_SHOWN = 3, 0.005
KINDS = {
    "number": "numeric",
    "category": "categorical",
    "date": "date",
    "text": "text",
    "code": "coded",
    "list": "list",
}


@dataclass(frozen=True, repr=False, eq=False)
class Inspection(PlottedMixin, DataDiagnosis):
    """`Competition.inspect` describes the fields."""

    def _tables(self) -> list[Table]:
        return [*self._results(), sentence(f"Next: {self._advice()}")]

    def _results(self) -> list[Table]:
        tables = [sentence("The data looks clean: no leak, drift or constant column was found.")]
        if self.findings:
            rows = [(finding.code, finding.message) for finding in self.findings]
            tables = [sentence(f"{pluralize(len(rows), 'thing')} to know about this data:"), Table((), rows)]
        tables.append(Table((), [(label, fact) for label, fact in self._facts().items() if fact]))
        if len(shifted := self._largest("drift").iloc[:MAX_ROWS]):
            how = self.columns.set_index("name")["difference"]
            differences = [(short(name), percent(size), how[name]) for name, size in shifted.items()]
            tables.append(Table(("differs in test", "by", "how"), differences, (1,)))
        return tables

    def _plots(self) -> dict[str, Drawing]:
        plots: dict[str, Drawing] = {"target": partial(target_bars, self.target)}
        for kind, title, axis in (
            ("strength", "What each column tells alone", "share of the target's variance"),
            ("drift", "How test differs from train", "share of test's rows out of place"),
        ):
            if len(shares := self._largest(kind)):
                plots[kind] = partial(share_bars, shares, title, axis)
        return plots

    def _largest(self, fact: str) -> pd.Series:
        columns = self.columns
        if fact != "strength":
            columns = columns[columns["kind"] != "unused"]
        if fact in ("drift", "unseen"):
            columns = columns[~columns["is_expected"]]
        values = columns.set_index("name")[fact]
        return values[values >= SMALLEST_SHOWN].sort_values(ascending=False, kind="stable")

    def _listed(self, fact: str) -> str:
        values = self._largest(fact)
        text = ", ".join(f"{short(name)} {percent(value)}" for name, value in values.iloc[:NAMED].items())
        if len(values) > NAMED and fact != "strength":
            return f"{text} and {len(values) - NAMED:,} more"
        return text

    def _facts(self) -> dict[str, str]:
        rows = f"{self.train_rows:,} in train, {self.test_rows:,} in test"
        if self.sampled_rows < self.train_rows:
            rows += f" (shares are from a sample of {self.sampled_rows:,})"
        is_unused = self.columns["kind"] == "unused"
        kinds = self.columns["kind"][~is_unused].value_counts()
        reasons = self.columns[is_unused].groupby("description", sort=False)["name"]
        target, strongest, unseen = self.target, self._listed("strength"), self._listed("unseen")
        copies = ""
        if self.train_copies or self.test_copies:
            copies = f"{self.train_copies:,} in train and {self.test_copies:,} in test repeat a train row's features"
        return {
            "rows": rows,
            "target": f"{format_list(target.columns, NAMED)} ({target.kind}): {target.description}",
            "columns": ", ".join(f"{count:,} {KINDS[kind]}" for kind, count in kinds.items()),
            "unused": "; ".join(f"{format_list(names, NAMED)} ({reason})" for reason, names in reasons),
            "strongest": strongest and f"{strongest} of the target's variance, each alone",
            "gaps": self._listed("train_gaps"),
            "new levels": unseen and f"{unseen} of test's rows",
            "copies": copies,
            "test": self._test_text(),
            "folds": self.folds,
        }

    def _test_text(self) -> str:
        expected = list(self.columns["name"][self.columns["is_expected"] & (self.columns["drift"] > 0)])
        parts = []
        if expected:
            parts.append(f"differs in {format_list(expected, NAMED)}, as the split implies")
        if self.adversarial_auc is not None:
            verdict = "can be told"
            if self.adversarial_auc < NOTABLE_AUC:
                verdict = "is hard to tell"
            parts.append(f"{verdict} from train (adversarial AUC {self.adversarial_auc:.2f})")
        return "; otherwise it ".join(parts)

    def _advice(self) -> str:
        used = set(self.columns["name"][self.columns["kind"] != "unused"])
        for finding in self.findings:
            names = [name for name in finding.columns if name in used]
            if finding.code == "folds":
                return "choose other folds before you `train`."
            if names and finding.code in ("leak", "drift"):
                return f"look into {format_list(names, NAMED)} before you trust a CV score. Then `train`."
        return "`train` the built-in models, and `explain` the best."
