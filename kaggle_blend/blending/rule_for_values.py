"""The thresholds for test values that come without OOF predictions.

The stored models that resemble the values are mixed, and put on the values' scale. The same mix of their OOF
predictions then stands in for the missing ones, and the metric's rule is fitted to it.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from kaggle_blend.catalog.catalog import Catalog
from kaggle_blend.ensemble.summaries import sample_rows
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.findings import InputError
from kaggle_blend.postprocess.rules import DecisionRule
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.models import ModelSource
from kaggle_blend.tasks.prediction_types import PredictionType
from kaggle_blend.tasks.targets import flat

MAX_MODELS, MIN_CORRELATION = 8, 0.5
# Fewer test rows show neither a scale nor a likeness.
MIN_ROWS = 50
LEVELS = np.linspace(0, 1, 201)


def rule_for_values(artifacts: Artifacts, prediction: PredictionType, output: np.ndarray) -> DecisionRule:
    """`output` is the test rows' `(rows, columns)`, as the rule will take it."""
    from scipy.optimize import nnls

    artifacts.check_metric()
    rows, sources = sample_rows(len(output)), Catalog.read(artifacts).sources
    output, tests = output[rows], _tests(list(sources.values()), prediction, rows)
    likeness = {name: _correlation(test, output) for name, test in tests.items()}
    names = sorted(tests, key=lambda name: -likeness[name])[:MAX_MODELS]
    has_rows = len(rows) >= MIN_ROWS
    if not names or (has_rows and likeness[names[0]] < MIN_CORRELATION):
        raise BlendError(
            f"{artifacts.metric.name} scores labels, and no stored model resembles these values, so their thresholds "
            "cannot be fitted. Give labels, or save the values with their OOF predictions and blend that model."
        )
    weights = np.eye(len(names))[0]
    if has_rows:
        weights = nnls(np.column_stack([_centred(tests[name]) for name in names]), _centred(output))[0]
    shares = {name: weight / weights.sum() for name, weight in zip(names, weights, strict=True) if weight}
    oof = np.sum([share * prediction.encode(sources[name].read().oof) for name, share in shares.items()], axis=0)
    known = np.flatnonzero(np.isfinite(oof).all(axis=1) & (artifacts.folds.numbers >= 0))
    oof = oof[known]
    if has_rows:
        oof = _on_scale_of(oof, np.sum([share * tests[name] for name, share in shares.items()], axis=0), output)
    rule = artifacts.metric.fit_rule(artifacts.truth.take(known), flat(oof))
    warn(f"The values became labels ({rule}) by the OOF predictions of {format_list(shares, 3)}, which they resemble.")
    return rule


def _tests(sources: Sequence[ModelSource], prediction: PredictionType, rows: np.ndarray) -> dict[str, np.ndarray]:
    tests = {}
    for source in sources:
        fits = prediction.on_class_scale or len(source.info.columns) == prediction.width
        if source.info.has_test and fits:
            with suppress(InputError):
                tests[source.name] = prediction.encode(source.read_test(slice(None))[rows].astype(float))
    return {name: test for name, test in tests.items() if np.isfinite(test).all()}


def _centred(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)).ravel()


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    first, second = _centred(first), _centred(second)
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1))


def _on_scale_of(values: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """By the rising map, for each column, that takes the quantiles of `before` to those of `after`."""
    knots = zip(values.T, np.quantile(before, LEVELS, axis=0).T, np.quantile(after, LEVELS, axis=0).T, strict=True)
    return np.column_stack([np.interp(*column) for column in knots])
