"""Predictions as a script hands them over, read and put in file order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kaggle_blend.catalog.own_folds import fold_order, read_own_folds
from kaggle_blend.errors import BlendError, format_list, pluralize, warn
from kaggle_blend.findings import InputError
from kaggle_blend.importers.align import Split
from kaggle_blend.importers.parse import ReadOptions, interpret
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.models import PredictionSet


def read_given(
    artifacts: Artifacts, name: str, values: Any, part: Split, classes: Sequence[Any] | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Predictions as a script hands them over, in file order; and their own folds, if a frame carries them."""
    who = f"{name!r} ({part.label})"
    if not part.rows.count:
        raise BlendError(
            f"This competition has no test rows for {name!r}. Leave test out, or run `init` with test= (--test)."
        )
    try:
        reading = interpret(who, values, part, artifacts.manifest, ReadOptions(classes=classes))
    except InputError:
        raise
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            "not-numbers", f"{who} is not an array of numbers ({error}). Give a NumPy array or a frame."
        ) from error
    if len(reading.models) != 1:
        found = "no predictions"
        if reading.models:
            found = f"{len(reading.models)} columns of predictions ({format_list(reading.models)})"
        raise InputError("wrong-shape", f"{who} has {found}. Give one model's, a row a case.")
    if reading.extra_rows:
        warn(f"{who} has {pluralize(reading.extra_rows, 'row')} with unknown ids, which were left out.")
    return next(iter(reading.models.values())), reading.folds


def fold_part(artifacts: Artifacts, fold: int) -> tuple[Split, np.ndarray]:
    if not isinstance(fold, int | np.integer) or not 0 <= fold < artifacts.folds.count:
        raise BlendError(f"There is no fold {fold!r}. Choose from 0 to {artifacts.folds.count - 1}.")
    rows = np.flatnonzero(artifacts.folds.numbers == fold)
    fold_rows = artifacts.train_rows.take(rows)
    return replace(
        Split.oof(artifacts), label=f"fold {fold}", rows=fold_rows, required=None, y=artifacts.truth.y[rows]
    ), rows


@dataclass(frozen=True)
class GivenModel:
    """What a script hands to `comp.save`, before it is read."""

    oof: Any
    test: Any = None
    classes: Sequence[Any] | None = None
    fold: int | None = None
    folds: Any = None
    keep_folds: bool = False


def read_model(artifacts: Artifacts, name: str, given: GivenModel) -> PredictionSet:
    """In file order."""

    def on_test(values: Any) -> np.ndarray:
        return read_given(artifacts, name, values, Split.test(artifacts), given.classes)[0]

    if given.fold is not None and given.folds is not None:
        raise BlendError("fold= names one of this competition's folds, so it cannot go with folds=. Leave one out.")
    if given.fold is None:
        part = Split.oof(artifacts)
    else:
        part = fold_part(artifacts, given.fold)[0]
    oof, folds = read_given(artifacts, name, given.oof, part, given.classes)
    test = None if given.test is None else on_test(given.test)
    if given.fold is not None:
        return PredictionSet(oof, test)
    if given.folds is not None:
        folds = read_own_folds(artifacts, name, given.folds, given.oof)
    if not given.keep_folds:
        return PredictionSet(oof, test, folds)
    order = fold_order(folds, artifacts.folds.numbers)
    if given.test is None or len(given.test) != len(order):
        raise BlendError(
            f"keep_folds needs test predictions for each fold of {name!r}. Give them as a list, or use fold=."
        )
    by_fold = [on_test(fold_test) for fold_test in given.test]
    return PredictionSet(oof, test, folds, np.array([by_fold[fold] for fold in order]))
