"""An `artifacts/` folder: the frozen target, folds and test rows that every model is held to."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from kaggle_blend.errors import BlendError
from kaggle_blend.findings import InputError
from kaggle_blend.folds import Folds
from kaggle_blend.io.files import expanded
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.metrics.custom import Metric, scorer_of
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.store.manifest import Manifest
from kaggle_blend.store.parquet import ChecksummedParquet
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.targets import flat

FOLDS, SAMPLE = "folds.parquet", "sample.parquet"
MODELS, BLENDS, PARTS, STUDIES = "models", "blends", "parts", "studies"
LEDGER = "ledger"
# A code competition ships a few placeholder test rows.
STUB_ROWS = 20


def id_names(count: int) -> list[str]:
    """Our own names, so that the user's can never clash with the other columns."""
    return ["id", *(f"id_{place}" for place in range(2, count + 1))][:count]


class Artifacts:
    def __init__(self, root: Path, metric: str | Metric | None = None) -> None:
        root = expanded(root)
        self.root, self.manifest = root.absolute(), Manifest.read(root)
        self.shown_root, self.task = root, self.manifest.task
        self.can_score = metric is not None or self.manifest.custom is None
        # Such a function may have been edited since a score was stored.
        self.has_custom_metric = self.manifest.custom is not None or isinstance(metric, Metric)
        self.metric = self._metric(metric).for_target(self.task.target)

    def _metric(self, given: str | Metric | None) -> Scorer:
        name, custom = self.manifest.metric, self.manifest.custom
        if given is None and custom:
            return replace(scorer_of(Metric(float, name=name, **custom)), function=self._refuse_to_score)
        metric = scorer_of(given or name)
        if metric.name != name or (custom and custom["needs"] != metric.response):
            raise BlendError(
                f"{self.shown_root} was set up for the metric {name!r}, not {metric.name!r}. "
                "Pass that one, or run `init` again to change it."
            )
        return metric

    def _refuse_to_score(self, *_: object) -> NoReturn:
        raise BlendError(
            f"The metric {self.manifest.metric!r} is your own, and only its name is stored. "
            "Pass it again: kb.Competition(metric=...), or --metric module:name."
        )

    def check_metric(self) -> None:
        if not self.can_score:
            self._refuse_to_score()

    def _table(self, name: str) -> pa.Table:
        try:
            file = ChecksummedParquet.open(self.root / name)
            if file.info["fingerprints"] == self.manifest.fingerprints:
                return file.read([0])[0]
        except InputError as fault:
            if fault.code != "damaged":
                raise
        raise BlendError(
            f"{self.shown_root / name} is missing, damaged or from another set-up. "
            "Run `init` again as before; the models are kept."
        )

    @cached_property
    def _frozen(self) -> pa.Table:
        return self._table(FOLDS)

    def _optional(self, name: str) -> np.ndarray | None:
        return self._frozen[name].to_numpy() if name in self._frozen.column_names else None

    def _named(self, prefix: str) -> dict[str, pa.ChunkedArray]:
        names = self._frozen.column_names
        return {name.removeprefix(prefix): self._frozen[name] for name in names if name.startswith(prefix)}

    @cached_property
    def truth(self) -> GroundTruth:
        y = flat(np.column_stack([column.to_numpy() for column in self._named("target:").values()]))
        extra = {name: column.to_pandas() for name, column in self._named("column:").items()}
        return GroundTruth(
            self.task, y, self._optional("weight"), self._optional("group"), pd.DataFrame(extra) if extra else None
        )

    @cached_property
    def folds(self) -> Folds:
        return Folds(self._frozen["fold"].to_numpy(), self._optional("time_step"), self.manifest.gap)

    @cached_property
    def train_rows(self) -> RowIndex:
        names = self.manifest.train_ids
        return RowIndex(names, [self._frozen[name] for name in id_names(len(names))], self.manifest.train_rows)

    @property
    def has_test(self) -> bool:
        return self.manifest.test_rows > 0

    @property
    def test_is_real(self) -> bool:
        """Neither hidden nor a stub."""
        return self.manifest.test_rows > min(STUB_ROWS, self.manifest.train_rows // 50)

    @cached_property
    def submission_rows(self) -> tuple[dict[str, pa.ChunkedArray], np.ndarray]:
        """The submission's columns other than predictions, and each row's place in the test file."""
        table, sources = self._table(SAMPLE), list(self.manifest.form.sources)
        return dict(zip(sources, table.select(id_names(len(sources))).columns, strict=True)), table["place"].to_numpy()

    @cached_property
    def test_rows(self) -> RowIndex:
        if not self.has_test:
            return RowIndex([], [], 0)
        (columns, places), names = self.submission_rows, self.manifest.test_ids
        by_source = {source: columns[name] for name, source in self.manifest.form.sources.items()}
        rows = RowIndex(names, [by_source[name] for name in names], len(places))
        return rows if (np.diff(places) == 1).all() else rows.take(np.argsort(places))
