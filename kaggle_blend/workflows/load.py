"""One model's predictions, for the user."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.findings import InputError
from kaggle_blend.store import model_info
from kaggle_blend.store.artifacts import BLENDS, Artifacts
from kaggle_blend.store.model_info import EXPERIMENT_KEYS, ModelInfo
from kaggle_blend.store.models import ModelStore
from kaggle_blend.tasks.targets import flat
from kaggle_blend.workflows.catalog import Catalog


@dataclass(frozen=True)
class Predictions:
    """A model's predictions in file order. It unpacks as `oof, test`.

    `fold_tests` has each fold's own test predictions, if they were kept. `info` has the scores,
    parameters, seconds, date and library versions.
    """

    oof: np.ndarray
    test: np.ndarray | None
    fold_tests: np.ndarray | None
    info: dict[str, Any]

    def __iter__(self) -> Iterator[np.ndarray | None]:
        return iter((self.oof, self.test))


def load_predictions(artifacts: Artifacts, name: str) -> Predictions:
    store = ModelStore(artifacts)
    if paths := [path for path in (store.path(name), store.path(name, BLENDS)) if path.exists()]:
        stored = store.open(paths[0])
        arrays, info = stored.read(with_fold_tests=True), stored.info
    else:
        catalog = Catalog.read(artifacts)
        if name not in catalog.sources:
            reasons = [fault.message for fault in catalog.faults if fault.model == name]
            raise BlendError(
                reasons[0]
                if reasons
                else f"There is no model {name!r}. There are {format_list(catalog.names) or 'none yet'}."
            )
        arrays = catalog.sources[name].read()
        info = catalog.sources[name].info
    if artifacts.can_score and not model_info.scores_hold(artifacts, info):
        with suppress(InputError):
            info = ModelInfo.from_footer({**info, **model_info.scores(artifacts, arrays.oof, info.first_fold)})
    return Predictions(
        np.array(flat(arrays.oof)),
        None if arrays.test is None else np.array(flat(arrays.test)),
        None if arrays.fold_tests is None else np.array([flat(own) for own in arrays.fold_tests]),
        {key: info.get(key) for key in ("metric", "score", "fold_scores", "saved", *EXPERIMENT_KEYS)},
    )
