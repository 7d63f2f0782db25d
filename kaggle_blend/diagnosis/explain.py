"""What a model relies on, where it is worst and what it has missed, from its OOF predictions alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from kaggle_blend.blending.fitted_blend import FittedBlend
from kaggle_blend.catalog.load import find_source
from kaggle_blend.diagnosis.probe import Effort, Inputs, Probe, main_directions
from kaggle_blend.diagnosis.row_errors import row_errors
from kaggle_blend.diagnosis.sample import RawColumns, clusters_of, halves_of, sample_rows
from kaggle_blend.diagnosis.slices import worst_slices
from kaggle_blend.errors import BlendError
from kaggle_blend.lazy import pd
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.tasks.ground_truth import group_means

MIN_ROWS = 50
# Predictions are nearly free of noise, and errors are nearly all noise.
IMITATING = Effort(rounds=100, rate=0.15, most_leaves=31, smoothing=1)
SEARCHING = Effort(rounds=40, rate=0.1, most_leaves=12, smoothing=20)
# How many rows may be predicted, over all the shuffled columns.
SHUFFLED_ROWS = 300_000
MOST_SUSPECTS, FALSE_ALARMS, SMALLEST_SHARE = 12, 0.001, 0.002


@dataclass(frozen=True, repr=False, eq=False)
class ModelDiagnosis:
    """`Competition.explain` describes the fields."""

    name: str
    rows: int
    importance: pd.Series
    imitation: float
    error_name: str
    error: float
    slices: pd.DataFrame
    missed: pd.Series


def diagnose_model(data: CompetitionData, model: str | FittedBlend, raw: RawColumns | None = None) -> ModelDiagnosis:
    artifacts = data.artifacts
    name, oof = _predictions(artifacts, model)
    raw, truth = raw or RawColumns.read(data), artifacts.truth
    if not raw.sources:
        raise BlendError(f"No column of the data is of use, so none can explain {name!r}. `inspect` says why.")
    if truth.units is not None:
        oof = group_means(oof, truth.units)
    scored = _scored_rows(artifacts, oof)
    if len(scored) < MIN_ROWS:
        raise BlendError(f"{name!r} has {len(scored)} scored rows, and it takes {MIN_ROWS} to tell anything by them.")
    rows = sample_rows(scored, raw.sample_size, truth.by)
    errors = row_errors(truth.take(rows), artifacts.metric, oof[rows].astype(float))
    written, clusters = raw.train.iloc[rows], clusters_of(artifacts, rows)
    typed = raw.typed(written)
    inputs = Inputs.of(typed, raw.sources)
    importance, imitation = _importance(inputs, errors.output)
    return ModelDiagnosis(
        name=name,
        rows=len(rows),
        importance=importance,
        imitation=imitation,
        error_name=errors.name,
        error=float(np.average(errors.loss, weights=errors.weight)),
        slices=worst_slices(
            _with_flags_as_written(typed, written), raw.sources, errors, clusters, len(rows) / len(scored)
        ),
        missed=_missed(inputs, errors.residuals, clusters),
    )


def _predictions(artifacts: Artifacts, model: str | FittedBlend) -> tuple[str, np.ndarray]:
    if isinstance(model, str):
        return model, find_source(artifacts, model).read().oof
    if not isinstance(model, FittedBlend):
        raise BlendError(f"explain takes a name or a blend, not a {type(model).__name__}. Save the predictions first.")
    oof, data, manifest = model.require_evaluation().oof, model.origin.data, artifacts.manifest
    if len(oof) != manifest.train_rows or (
        data and data.manifest.fingerprints["rows"] != manifest.fingerprints["rows"]
    ):
        raise BlendError("The blend was made for other rows than this competition's. Make it with comp.blend().")
    return "the blend", oof.reshape(len(oof), -1)


def _scored_rows(artifacts: Artifacts, oof: np.ndarray) -> np.ndarray:
    truth = artifacts.truth
    is_usable = np.isfinite(oof).all(axis=1) & (artifacts.folds.numbers >= 0)
    if truth.weight is not None:
        is_usable &= truth.weight > 0
    if truth.scored_rows is None:
        return np.flatnonzero(is_usable)
    return truth.scored_rows[is_usable[truth.scored_rows]]


def _with_flags_as_written(typed: pd.DataFrame, written: pd.DataFrame) -> pd.DataFrame:
    """So that a slice is called Yes, and not 1."""
    named = typed.copy(deep=False)
    for name in typed.columns.intersection(written.columns):
        if typed[name].dtype.kind == "f" and written[name].dtype.kind in "bO" and typed[name].nunique() == 2:
            named[name] = pd.Categorical(written[name].astype("string").array)
    return named


def _importance(inputs: Inputs, output: np.ndarray) -> tuple[pd.Series, float]:
    """Each column's share in a booster that imitates `output`, and the R² of that booster on rows that it never saw."""
    shares = pd.Series(0.0, list(dict.fromkeys(inputs.sources)), name="importance")
    if not np.ptp(output, axis=0).any():
        return shares, np.nan
    order = np.random.default_rng(0).permutation(len(output))
    is_fitted, held = order >= len(output) // 4, np.flatnonzero(order < len(output) // 4)
    goals, explained = main_directions(output), 0.0
    for goal in goals:
        probe = Probe.fit(inputs, goal / goal.std(), is_fitted, order, IMITATING)
        explained += goal[held].var() - np.mean((goal[held] - goal.std() * probe.predict(held)) ** 2)
        used = probe.used
        rows = sample_rows(held, max(SHUFFLED_ROWS // max(len(used) * len(goals), 1), 200))
        for name, effect in probe.effects(rows, used):
            shares[name] += goal.var() * np.mean(effect**2)
    imitation = max(explained / (output[held].var(axis=0).sum() or np.inf), 0.0)
    return (shares / (shares.sum() or 1)).sort_values(ascending=False, kind="stable"), float(imitation)


def _missed(inputs: Inputs, residuals: np.ndarray, clusters: np.ndarray) -> pd.Series:
    """The share of the residuals' variance that each column predicts in the half of the rows that was not fitted."""
    agreement: dict[str, np.ndarray] = {}
    half = halves_of(clusters)
    if np.ptp(residuals, axis=0).any():
        residuals = residuals / np.sqrt(residuals.var(axis=0).sum())
        for goal in main_directions(residuals):
            for is_fitted in (half, ~half):
                probe, held = Probe.fit(inputs, goal, is_fitted, clusters, SEARCHING), np.flatnonzero(~is_fitted)
                for name, effect in probe.effects(held, probe.used[:MOST_SUSPECTS]):
                    agreement.setdefault(name, np.zeros(len(goal)))[held] += goal[held] * effect
    z = -ndtri(FALSE_ALARMS / len(set(inputs.sources)))
    shares = {
        name: products.mean()
        for name, products in agreement.items()
        if products.mean() >= SMALLEST_SHARE and products.sum() > z * np.linalg.norm(np.bincount(clusters, products))
    }
    return pd.Series(shares, dtype=float, name="missed").sort_values(ascending=False)
