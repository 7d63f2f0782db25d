"""A fitted booster as its library's own file."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.estimators import Estimator, library_of
from kaggle_blend.models.boosting.library import Predict
from kaggle_blend.models.boosting.rounds import LIBRARIES
from kaggle_blend.models.kept import both_classes
from kaggle_blend.models.rows import Features


@dataclass(frozen=True)
class NativeBooster:
    library: str
    file: bytes
    classify: bool

    @classmethod
    def of(cls, booster: Estimator, classify: bool) -> NativeBooster:
        library = library_of(booster)
        return cls(library, LIBRARIES[library].save(booster), classify)

    @cached_property
    def _predict(self) -> Predict:
        library = LIBRARIES[self.library]
        if find_spec(library.name) is None:
            raise BlendError(f"It needs a library that is missing. Run `pip install {library.name}`.")
        return library.load(self.file, self.classify)

    def predict(self, x: Features) -> np.ndarray:
        output = self._predict(x)
        if self.classify:
            output = both_classes(output)
        return np.asarray(output, float)
