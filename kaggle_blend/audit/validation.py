"""What makes a model's predictions unusable whatever the others say, and the repairs that are certain."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kaggle_blend.ensemble.rescaling import needs_rescaling, takes_any_scale
from kaggle_blend.errors import pluralize
from kaggle_blend.findings import Finding, InputError
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.models import PredictionSet
from kaggle_blend.tasks.ground_truth import RowSelection
from kaggle_blend.tasks.links import inverse_link
from kaggle_blend.tasks.prediction_types import ROUNDING, ROW_SUM_ROUNDING
from kaggle_blend.tasks.validation import check_finite, filled


def covered_rows(artifacts: Artifacts, oof: np.ndarray) -> tuple[int, RowSelection]:
    """The first fold that has predictions, and the rows from there on. A blend of time folds starts late."""
    folds, first = artifacts.folds, 0
    while folds.in_time_order and first < folds.count - 1 and np.isnan(oof[folds.numbers == first]).all():
        first += 1
    return first, slice(None) if folds.numbers.min() >= first else np.flatnonzero(folds.numbers >= first)


def check_usable(
    who: str, values: np.ndarray, rows: RowIndex, artifacts: Artifacts, selection: RowSelection = slice(None)
) -> None:
    values = values[selection]
    span = check_finite(who, values, lambda row: rows.describe(int(np.arange(rows.count)[selection][row])))
    if values.shape[1] > 1 and artifacts.task.prediction.has_class_columns and span[0] == 0:
        blank = np.count_nonzero(values @ np.ones(values.shape[1], values.dtype) == 0)
        if blank:
            raise InputError(
                "zero-fold", f"{who} has {pluralize(blank, 'row')} of zeros. Run the folds that are missing."
            )
    if not artifacts.metric.order_only:
        artifacts.task.prediction.validate(who, values, span)


def is_any_scale(oof: np.ndarray, artifacts: Artifacts) -> bool:
    """Whether a blend rescales this model."""
    truth = artifacts.truth
    return takes_any_scale(truth, artifacts.metric.order_only) and bool(
        needs_rescaling(truth, (np.nanmin(oof), np.nanmax(oof)))
    )


def why_not_probabilities(name: str, arrays: PredictionSet, artifacts: Artifacts) -> str | None:
    """A ranking metric scores any scale. What a blend does not rescale, only `rank` can take."""
    if not artifacts.metric.order_only or is_any_scale(arrays.oof, artifacts):
        return None
    oof = filled(arrays.oof, artifacts.truth)[covered_rows(artifacts, arrays.oof)[1]]
    for part, values in (("OOF", oof), ("test", arrays.test)):
        try:
            if values is not None:
                span = float(values.min()), float(values.max())
                artifacts.task.prediction.validate(f"{name!r} ({part})", values, span, artifacts.metric.order_only)
        except InputError as error:
            return f'{error} Or blend with method="rank", which takes any scale.'
    return None


def check_valid(name: str, arrays: PredictionSet, artifacts: Artifacts) -> int:
    """Return the first fold that the model covers."""
    first, rows = covered_rows(artifacts, arrays.oof)
    check_usable(f"{name!r} (OOF)", filled(arrays.oof, artifacts.truth), artifacts.train_rows, artifacts, rows)
    if arrays.test is not None:
        check_usable(f"{name!r} (test)", arrays.test, artifacts.test_rows, artifacts)
        if arrays.test.shape[1] != arrays.oof.shape[1]:
            raise InputError(
                "wrong-shape",
                f"{name!r} has class probabilities in one part and values in the other. Give the same in both.",
            )
    return first


def repaired(name: str, arrays: PredictionSet, artifacts: Artifacts) -> tuple[PredictionSet, list[Finding]]:
    """For other people's files: logits become probabilities, and class probabilities are made to add up to 1."""
    task, rows = artifacts.task, covered_rows(artifacts, arrays.oof)[1]
    parts = [filled(arrays.oof, artifacts.truth)[rows], *([] if arrays.test is None else [arrays.test])]
    by_class = task.prediction.has_class_columns

    def changed(
        code: str, evidence: str, change: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[PredictionSet, list[Finding]]:
        test = None if arrays.test is None else change(arrays.test)
        return replace(arrays, oof=change(arrays.oof), test=test), [
            Finding(code, name, f"{name!r} {evidence}.", "repaired")
        ]

    if not task.prediction.for_width(arrays.oof.shape[1]).holds_probabilities or not all(
        np.isfinite(part).all() for part in parts
    ):
        return arrays, []
    is_signed = all(part.min() < -ROUNDING for part in parts)
    if is_signed and _are_logits(parts[0], task.prediction.expected(artifacts.truth.y[rows]), by_class):
        evidence = f"holds logits ({parts[0].min():.3g} to {parts[0].max():.3g}), which were turned into probabilities"
        return changed("logits", evidence, lambda part: _from_logits(part, by_class))
    if by_class and all(part.min() >= 0 and part.shape[1] > 1 for part in parts):
        totals = np.concatenate([part.sum(axis=1) for part in parts])
        if totals.min() > 0 and np.abs(totals - 1).max() > ROW_SUM_ROUNDING:
            evidence = f"has rows that add up to {totals.min():.3g} to {totals.max():.3g}; each was divided by its sum"
            return changed("row-sums", evidence, lambda part: part / part.sum(axis=1, keepdims=True))
    return arrays, []


def _from_logits(values: np.ndarray, by_class: bool) -> np.ndarray:
    return inverse_link(values.T.astype(float), "log" if by_class else "logit").T


def _are_logits(values: np.ndarray, expected: np.ndarray, by_class: bool) -> bool:
    """They are if they lie mostly outside 0 to 1, and as probabilities they beat guessing blind."""
    if np.mean((values < 0) | (values > 1)) < 0.4 or values.min() > -1:
        return False
    proba = _from_logits(values, by_class)
    hits = expected * np.log(proba.clip(1e-3))
    if by_class:
        likelihood = hits.sum(axis=1)
    else:
        likelihood = hits + (1 - expected) * np.log((1 - proba).clip(1e-3))
    return bool(np.nanmean(likelihood) > -np.log(values.shape[1] if by_class else 2))
