"""Saved predictions, for the user: one model's, or many as tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from kaggle_blend.catalog.catalog import Catalog
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.findings import InputError
from kaggle_blend.lazy import pd
from kaggle_blend.parallel import thread_map
from kaggle_blend.store import model_info
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.model_info import EXPERIMENT_KEYS, ModelInfo
from kaggle_blend.store.models import ModelSource, ModelStore, StoredModel
from kaggle_blend.tasks.targets import flat


@dataclass(frozen=True)
class Predictions:
    """A model's or a saved blend's predictions in file order, from `Competition.load`. It unpacks as `oof, test`.

    Attributes
    ----------
    oof : ndarray
        For train's rows, with NaN where no fold validates.
    test : ndarray or None
        For the test rows.
    fold_tests : ndarray or None
        Each fold's own test predictions, if they were kept.
    info : dict
        `metric`, `score`, `fold_scores`, `saved`, `seconds`, `note`, `params`, `features`, `fold_results`,
        `early_stopping`, `versions`, `script`, its git `commit`, and whether that was `dirty`. None where unknown.

    Examples
    --------
    >>> train_part, test_part = comp.load("a")
    >>> train_part.shape, comp.load("a").info["metric"]
    ((300,), 'auc')
    """

    oof: np.ndarray
    test: np.ndarray | None
    fold_tests: np.ndarray | None
    info: dict[str, Any]

    def __iter__(self) -> Iterator[np.ndarray | None]:
        return iter((self.oof, self.test))


def find_source(artifacts: Artifacts, name: str) -> ModelSource:
    """A stored model is found without reading the others."""
    store = ModelStore(artifacts)
    if path := store.find(name):
        return store.open(path)
    return Catalog.read(artifacts).source(name)


def load_predictions(artifacts: Artifacts, name: str) -> Predictions:
    source = find_source(artifacts, name)
    arrays, info = source.read(with_fold_tests=True) if isinstance(source, StoredModel) else source.read(), source.info
    if artifacts.can_score and not model_info.scores_hold(artifacts, info):
        with suppress(InputError):
            info = ModelInfo.from_footer({**info, **model_info.scores(artifacts, arrays.oof, info.first_fold)})
    return Predictions(
        np.array(flat(arrays.oof)),
        None if arrays.test is None else np.array(flat(arrays.test)),
        None if arrays.fold_tests is None else np.array([flat(fold_test) for fold_test in arrays.fold_tests]),
        {key: info.get(key) for key in ("metric", "score", "fold_scores", "saved", *EXPERIMENT_KEYS)},
    )


def prediction_tables(artifacts: Artifacts, patterns: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    catalog = Catalog.read(artifacts)
    names = catalog.select(patterns or ["*"], ())
    if unusable := [name for name in names if name not in catalog.sources and name not in patterns]:
        warn(f"{format_list(unusable)} is unfinished or unusable, so the tables lack it. `check` says why.")
    sources = [catalog.source(name) for name in [name for name in names if name not in unusable] or names]
    if untested := [source.name for source in sources if artifacts.has_test and not source.info.has_test]:
        warn(f"{format_list(untested)} has no test predictions, so it is NaN in the test table.")
    outputs = ModelStore(artifacts).column_labels
    labels = [label for source in sources for label in _column_names(source, outputs)]
    if repeated := list(pd.Index(labels)[pd.Index(labels).duplicated()]):
        raise BlendError(f"Two models would both have the column {format_list(repeated)}. Rename one of them.")
    sets = list(thread_map(lambda source: source.read(), sources))
    rows = artifacts.manifest.test_rows
    tests = [
        np.full((rows, model.oof.shape[1]), np.nan, model.oof.dtype) if model.test is None else model.test
        for model in sets
    ]
    return _table([model.oof for model in sets], labels), _table(tests, labels)


def _column_names(source: ModelSource, labels: Sequence[str]) -> list[str]:
    if len(source.info.columns) == 1:
        return [source.name]
    return [f"{source.name}_{label}" for label in labels]


def _table(models: Sequence[np.ndarray], labels: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(np.concatenate([values.T for values in models]).T, columns=labels, copy=False)
