"""How good a blend is: by a cross-fit, or on its own training rows alone."""

from __future__ import annotations

from functools import cached_property
from typing import NoReturn

import numpy as np

from kaggle_blend.ensemble.cross_fit import CrossFitResult, FitResult
from kaggle_blend.ensemble.dataset import OOFDataset
from kaggle_blend.ensemble.evaluation.drop_one import drop_one
from kaggle_blend.ensemble.evaluation.gain import Gain, blend_gain
from kaggle_blend.errors import BlendError
from kaggle_blend.lazy import pd


class Evaluation:
    """A blend with no out-of-sample score. Subclasses know more, and whatever one lacks is refused with the reason."""

    has_gain = False

    def __init__(self, fit_score: float, score: float | None = None) -> None:
        self.fit_score, self.score = fit_score, score

    def _refuse(self) -> NoReturn:
        raise BlendError("This needs the cross-fit, which crossfit=False skipped. Blend again without it.")

    @property
    def cross_fit(self) -> tuple[OOFDataset, CrossFitResult]:
        self._refuse()

    @cached_property
    def oof(self) -> np.ndarray:
        self._refuse()

    @cached_property
    def model_scores(self) -> dict[str, float]:
        return self.cross_fit[0].model_scores

    @cached_property
    def gain(self) -> Gain:
        return blend_gain(*self.cross_fit)

    @cached_property
    def drop_one(self) -> pd.Series:
        return drop_one(*self.cross_fit)


class CrossFitEvaluation(Evaluation):
    has_gain = True

    def __init__(self, fit: FitResult, held_out: CrossFitResult) -> None:
        super().__init__(fit.fit_score, held_out.score)
        self._fit, self._held_out = fit, held_out

    @property
    def cross_fit(self) -> tuple[OOFDataset, CrossFitResult]:
        return self._fit.dataset, self._held_out

    @cached_property
    def oof(self) -> np.ndarray:
        dataset = self._fit.dataset
        return dataset.in_file_order(self._held_out.as_model(dataset.splits), dataset.scored_rows)


def evaluation_of(fit: FitResult) -> Evaluation:
    if fit.held_out:
        return CrossFitEvaluation(fit, fit.held_out)
    return Evaluation(fit.fit_score)
