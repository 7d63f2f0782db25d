"""The saved models' OOF predictions on a sample of rows, against which each trial is judged."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from kaggle_blend.catalog.catalog import Catalog
from kaggle_blend.catalog.load_and_audit import load_and_audit
from kaggle_blend.ensemble.dataset import OOFDataset
from kaggle_blend.ensemble.evaluation.add_one import Addition, add_one
from kaggle_blend.ensemble.matrix.storage import DenseMatrix
from kaggle_blend.errors import BlendError
from kaggle_blend.folds import Folds
from kaggle_blend.store.artifacts import Artifacts

# The sample has at most so many rows, and so many values of one model.
MAX_ROWS, MAX_VALUES = 100_000, 400_000
# Past this many models, a trial is judged beside those with the largest weights.
MAX_MODELS = 40
# The rows of a trial's first folds are dealt into this many, to cross-fit on.
EARLY_FOLDS = 3


class Pool:
    def __init__(self, artifacts: Artifacts) -> None:
        self.artifacts = artifacts
        validated = np.flatnonzero(artifacts.folds.numbers >= 0)
        count = min(len(validated), MAX_ROWS, max(1_000, MAX_VALUES // artifacts.task.width))
        self.rows = np.sort(np.random.default_rng(0).choice(validated, count, replace=False))
        self.models: dict[str, np.ndarray] = {}
        self.weights: dict[str, float] = {}

    def add_saved_models(self) -> None:
        """Those that a blend would use, whoever made them."""
        catalog = Catalog.read(self.artifacts)
        dataset = load_and_audit(catalog, [name for name in catalog.names if name not in catalog.blends]).dataset
        if dataset is None:
            return
        for name in dataset.names:
            with suppress(BlendError):
                values = catalog.sources[name].read().oof[self.rows]
                if np.isfinite(values).all():
                    self.models[name] = values
        if self.models:
            self.weights = add_one(self._dataset(self.models, self._folds())).weights

    def judge(self, name: str, by_fold: Mapping[int, np.ndarray]) -> Addition:
        """What a trial would add, by its predictions for the folds that it has finished."""
        folds = self._folds()
        if len(by_fold) < folds.count:
            is_there = np.isin(folds.numbers, list(by_fold))
            folds = Folds(np.where(is_there, is_there.cumsum() % EARLY_FOLDS, -1))
        heaviest = sorted(self.models, key=lambda model: -self.weights.get(model, 1))[:MAX_MODELS]
        models = {model: self.models[model] for model in heaviest} | {name: self._sampled(by_fold)}
        return add_one(self._dataset(models, folds))

    def add(self, name: str, by_fold: Mapping[int, np.ndarray], addition: Addition) -> None:
        self.models[name] = self._sampled(by_fold)
        self.weights |= addition.weights

    def _sampled(self, by_fold: Mapping[int, np.ndarray]) -> np.ndarray:
        numbers = self.artifacts.folds.numbers
        sampled = np.zeros((len(self.rows), next(iter(by_fold.values())).shape[1]))
        for fold, values in by_fold.items():
            is_in_fold = numbers[self.rows] == fold
            sampled[is_in_fold] = values[np.searchsorted(np.flatnonzero(numbers == fold), self.rows[is_in_fold])]
        return sampled

    def _folds(self) -> Folds:
        """With no regard to time, since a few weights learn nothing of the future."""
        return Folds(self.artifacts.folds.numbers[self.rows])

    def _dataset(self, models: Mapping[str, np.ndarray], folds: Folds) -> OOFDataset:
        artifacts = self.artifacts
        prediction = artifacts.task.prediction.for_width(min(values.shape[1] for values in models.values()))
        order, bounds = folds.sorted_rows()
        matrix = DenseMatrix(np.array([prediction.encode(values[order]).T for values in models.values()], float))
        truth = artifacts.truth.take(self.rows[order])
        dataset = OOFDataset(list(models), matrix, truth, folds, order, bounds, artifacts.metric, prediction)
        dataset.prepare()
        return dataset
