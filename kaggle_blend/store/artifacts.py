"""An `artifacts/` folder: the frozen target, folds and test rows that every model is held to."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError
from kaggle_blend.findings import InputError
from kaggle_blend.folds import Folds
from kaggle_blend.io.arrays import to_numpy
from kaggle_blend.io.files import expanded
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.lazy import pd
from kaggle_blend.metrics.custom import Metric, scorer_of
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.store.manifest import MANIFEST, Manifest, stored_scorer
from kaggle_blend.store.parquet import ChecksummedParquet
from kaggle_blend.store.rows import id_names, rows_from_tables
from kaggle_blend.submission.layouts import Layout, SubmissionRows
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.targets import flat

FOLDS, SAMPLE = "folds.parquet", "sample.parquet"
MODELS, BLENDS, PARTS, STUDIES = "models", "blends", "parts", "studies"
LEDGER, FEATURES, ORIGINAL = "ledger", "features", "original.parquet"
STALE, SEARCH, KEPT, CACHE = "stale", "search", "kept", ".cache"
# Every file and folder that we keep in `artifacts/`. None is searched for predictions, and none is an output's place.
STORED_NAMES = (
    *(MANIFEST, FOLDS, SAMPLE, ORIGINAL),
    *(MODELS, BLENDS, PARTS, STUDIES, LEDGER, FEATURES, STALE, SEARCH, KEPT, CACHE),
)
# A code competition ships a few placeholder test rows.
STUB_ROWS = 20


class Artifacts:
    def __init__(self, root: Path, metric: str | Metric | None = None) -> None:
        root = expanded(root)
        self.root, self.manifest = root.absolute(), Manifest.read(root)
        self.shown_root, self.task = root, self.manifest.task
        self.can_score = metric is not None or self.manifest.custom is None
        # Such a function may have been edited since a score was stored.
        self.has_custom_metric = self.manifest.custom is not None or isinstance(metric, Metric)
        self.metric = self._metric(metric).for_target(self.task.target)
        if not self.can_score:
            self.metric = replace(self.metric, function=self._refuse_to_score)

    def _metric(self, given: str | Metric | None) -> Scorer:
        name, custom = self.manifest.metric, self.manifest.custom
        if given is None and custom:
            return stored_scorer(name, custom)
        metric = scorer_of(given or name)
        if metric.name != name or (custom and metric.response != stored_scorer(name, custom).response):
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

    def _tables(self, name: str) -> list[pa.Table]:
        try:
            file = ChecksummedParquet.open(self.root / name)
            if file.info["fingerprints"] == self.manifest.fingerprints:
                return file.read(range(file.info.get("tables", 1)))
        except InputError as fault:
            if fault.code != "damaged":
                raise
        raise BlendError(
            f"{self.shown_root / name} is missing, damaged or from another set-up. "
            "Run `init` again as before; the models are kept."
        )

    @cached_property
    def _frozen(self) -> pa.Table:
        return self._tables(FOLDS)[0]

    def _optional(self, name: str) -> np.ndarray | None:
        if name in self._frozen.column_names:
            return to_numpy(self._frozen[name])
        return None

    def _named(self, prefix: str) -> dict[str, pa.ChunkedArray]:
        names = self._frozen.column_names
        return {name.removeprefix(prefix): self._frozen[name] for name in names if name.startswith(prefix)}

    @cached_property
    def truth(self) -> GroundTruth:
        y = flat(np.column_stack([to_numpy(column) for column in self._named("target:").values()]))
        extra = {name: column.to_pandas() for name, column in self._named("column:").items()}
        return GroundTruth(
            self.task,
            y,
            weight=self._optional("weight"),
            groups=self._optional("group"),
            columns=pd.DataFrame(extra) if extra else None,
            by=self._optional("by"),
            units=self._optional("unit"),
            target_weights=np.array(self.manifest.target_weights) if self.manifest.target_weights else None,
        )

    @cached_property
    def folds(self) -> Folds:
        return Folds(to_numpy(self._frozen["fold"]), self._optional("time_step"), self.manifest.gap)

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
    def _rows(self) -> tuple[SubmissionRows, RowIndex]:
        return rows_from_tables(self._tables(SAMPLE), self.manifest.submission_format, self.manifest.test_ids)

    @property
    def submission_rows(self) -> SubmissionRows:
        return self._rows[0]

    @property
    def test_rows(self) -> RowIndex:
        if self.has_test:
            return self._rows[1]
        return RowIndex([], [], 0)

    @property
    def sample_order(self) -> np.ndarray | None:
        """The test row of each of the submission's rows, if they are the test rows in another order."""
        places = self.submission_rows.places
        if self.manifest.submission_format.layout == Layout() and (np.diff(places) != 1).any():
            return places
        return None

    @property
    def test_units(self) -> np.ndarray | None:
        """Codes of the test rows that are averaged into one submission row, if any are."""
        layout = self.manifest.submission_format.layout
        if self.has_test and not layout.per_test_row.has_row_ids:
            return layout.units(self.submission_rows)
        return None
