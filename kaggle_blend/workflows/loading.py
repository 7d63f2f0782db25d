"""One model's predictions, for the user."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from kaggle_blend.errors import BlendError, listed
from kaggle_blend.finding import Fault
from kaggle_blend.store import footers
from kaggle_blend.store.artifacts import BLENDS, Artifacts
from kaggle_blend.store.models import Shelf
from kaggle_blend.task import flat
from kaggle_blend.workflows.catalogue import Catalogue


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
    shelf = Shelf(artifacts)
    if paths := [path for path in (shelf.path(name), shelf.path(name, BLENDS)) if path.exists()]:
        stored = shelf.open(paths[0])
        arrays, info = stored.read(with_fold_tests=True), stored.info
    else:
        catalogue = Catalogue.read(artifacts)
        if name not in catalogue.sources:
            reasons = [fault.message for fault in catalogue.faults if fault.model == name]
            raise BlendError(
                reasons[0]
                if reasons
                else f"There is no model {name!r}. There are {listed(catalogue.names) or 'none yet'}."
            )
        arrays = catalogue.sources[name].read()
        info = catalogue.sources[name].info
    if artifacts.can_score and not footers.scores_hold(artifacts, info):
        with suppress(Fault):
            info = info | footers.scores(artifacts, arrays.oof, info["first_fold"])
    return Predictions(
        np.array(flat(arrays.oof)),
        None if arrays.test is None else np.array(flat(arrays.test)),
        None if arrays.fold_tests is None else np.array([flat(own) for own in arrays.fold_tests]),
        {key: info.get(key) for key in ("metric", "score", "fold_scores", "params", "seconds", "saved", "versions")},
    )
