"""Is one model really better than another? Their paired difference on the folds that both have."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from kaggle_blend.blending.evaluation import CrossFitEvaluation
from kaggle_blend.blending.fitted_blend import FittedBlend
from kaggle_blend.catalog.fold_parts import conflict_between, open_folds
from kaggle_blend.catalog.load import find_source
from kaggle_blend.ensemble.dataset import OOFDataset, fill
from kaggle_blend.ensemble.evaluation.gain import Gain
from kaggle_blend.ensemble.evaluation.jackknife import Jackknife
from kaggle_blend.ensemble.matrix.storage import DenseMatrix
from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.folds import REFIT
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.model_info import ModelInfo
from kaggle_blend.store.models import ModelStore


@dataclass(frozen=True, kw_only=True)
class PairedGain(Gain):
    """A Gain of `name`, which has `score`, over `model`. `Competition.compare` describes the fields."""

    name: str
    score: float
    metric: str
    fold_gains: dict[int, float] = field(hash=False)
    differences: dict[str, tuple[object, object]] = field(hash=False)

    @property
    def folds_won(self) -> int:
        return sum(gain > 0 for gain in self.fold_gains.values())

    @property
    def folds(self) -> int:
        return len(self.fold_gains)

    @property
    def verdict(self) -> str:
        if self.within_noise:
            return "within noise"
        return f"{self.name if self.value > 0 else self.model} is better"


@dataclass(frozen=True)
class _Entry:
    """`oof` is `(train rows, columns)`, and holds predictions in `folds` alone."""

    name: str
    oof: np.ndarray
    folds: list[int]
    is_blend: bool
    facts: Mapping[str, object]


def paired_gain(artifacts: Artifacts, a: str | FittedBlend, b: str | FittedBlend) -> PairedGain:
    artifacts.check_metric()
    first, second = _as_aligned_by(b, _entry(artifacts, a)), _as_aligned_by(a, _entry(artifacts, b))
    if not (folds := sorted(set(first.folds) & set(second.folds))):
        raise BlendError(
            f"{first.name!r} has fold {format_list(first.folds)} and {second.name!r} has fold "
            f"{format_list(second.folds)}, so they share no rows. Run both on the same folds."
        )
    order, bounds = _rows_of(artifacts, folds)
    metric, truth = artifacts.metric, artifacts.truth.take(order)
    tuned = metric.fits_rule and (first.is_blend or second.is_blend)
    ours, theirs = (_decided(artifacts, entry, order, tuned) for entry in (first, second))

    def gain_on(rows: slice) -> float:
        return metric.sign * (metric.score_rows(truth, ours, rows) - metric.score_rows(truth, theirs, rows)) or 0.0

    score, other_score = metric.score(truth, ours), metric.score(truth, theirs)
    numbers, steps = artifacts.folds.numbers, artifacts.folds.steps
    jackknife = Jackknife.of(metric, truth, numbers[order], None if steps is None else steps[order])
    return PairedGain(
        model=second.name,
        model_score=other_score,
        value=metric.sign * (score - other_score) or 0.0,
        margin=jackknife.margin(ours, theirs),
        name=first.name,
        score=score,
        metric=metric.name,
        fold_gains={fold: gain_on(slice(*bounds[place : place + 2])) for place, fold in enumerate(folds)},
        differences=dict(_differences(first.facts, second.facts)),
    )


def _entry(artifacts: Artifacts, given: str | FittedBlend) -> _Entry:
    if isinstance(given, FittedBlend):
        return _blend_entry(artifacts, given)
    if not isinstance(given, str):
        raise BlendError(f"compare takes names and blends, not a {type(given).__name__}. Save the predictions first.")
    if not ModelStore(artifacts).find(given) and (entry := _unfinished_entry(artifacts, given)):
        return entry
    source = find_source(artifacts, given)
    folds = list(range(source.info.first_fold, artifacts.folds.count))
    return _Entry(given, source.read().oof, folds, source.info.is_blend, _facts(artifacts, source.info))


def _as_aligned_by(other: str | FittedBlend, entry: _Entry) -> _Entry:
    """If a blend put this model's folds on one scale, that is no part of its lead."""
    if not isinstance(other, FittedBlend) or not isinstance(other.evaluation, CrossFitEvaluation):
        return entry
    dataset, _ = other.evaluation.cross_fit
    if entry.name not in dataset.aligned:
        return entry
    values = dataset.prediction.to_model(dataset.prediction.decode(dataset.values(entry.name).T.astype(float)))
    oof = dataset.in_file_order(values, slice(None))
    folds = [fold for fold in entry.folds if fold >= dataset.folds.numbers[dataset.order[0]]]
    return replace(entry, oof=oof, folds=folds)


def _blend_entry(artifacts: Artifacts, blend: FittedBlend) -> _Entry:
    recipe, oof, data = blend.require_predictor().recipe, blend.require_evaluation().oof, blend.origin.data
    ours = artifacts.manifest.fingerprints["rows"]
    if len(oof) != artifacts.manifest.train_rows or (data and data.manifest.fingerprints["rows"] != ours):
        raise BlendError("The blend was made for other rows than this competition's. Make it with comp.blend().")
    oof, numbers = oof.reshape(len(oof), -1), artifacts.folds.numbers
    missing = set(np.unique(numbers[np.isnan(oof[:, 0])]).tolist())
    folds = [fold for fold in range(artifacts.folds.count) if fold not in missing]
    return _Entry(f"blend ({recipe.method})", oof, folds, True, {"method": recipe.method, "inputs": list(recipe.names)})


def _unfinished_entry(artifacts: Artifacts, name: str) -> _Entry | None:
    parts = {fold: part for fold, part in open_folds(artifacts, name).items() if fold != REFIT}
    if not parts:
        return None
    if conflict := conflict_between(name, parts):
        raise BlendError(conflict)
    last = parts[max(parts)].info
    if any(part.info.columns != last.columns for part in parts.values()):
        raise BlendError(f"The folds of {name!r} differ in their columns. Save them alike.")
    oof = np.full((artifacts.manifest.train_rows, len(last.columns)), np.nan)
    for fold, part in parts.items():
        oof[artifacts.folds.numbers == fold] = part.read().oof
    return _Entry(name, oof, sorted(parts), False, _facts(artifacts, last))


def _rows_of(artifacts: Artifacts, folds: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Fold after fold, and where each starts and ends."""
    order, bounds = artifacts.folds.sorted_rows()
    parts = [order[bounds[fold] : bounds[fold + 1]] for fold in folds]
    return np.concatenate(parts), np.cumsum([0, *map(len, parts)])


def _decided(artifacts: Artifacts, entry: _Entry, rows: np.ndarray, tuned: bool) -> np.ndarray:
    """What is scored on `rows`. A blend has a tuned decision rule, so whatever it meets gets one too."""
    metric = artifacts.metric
    has_rule_in_it = entry.is_blend and not metric.scores_labels
    if not tuned or has_rule_in_it or len(entry.folds) < 2:
        return metric.decide_model(artifacts.truth.take(rows), entry.oof[rows])
    order, bounds = _rows_of(artifacts, entry.folds)
    prediction = artifacts.task.prediction.for_width(entry.oof.shape[1])
    fill((values := np.empty((1, prediction.width, len(order))))[0], prediction.encode(entry.oof), order)
    truth = artifacts.truth.take(order)
    dataset = OOFDataset([entry.name], DenseMatrix(values), truth, artifacts.folds, order, bounds, metric, prediction)
    if not dataset.splits:
        return _decided(artifacts, entry, rows, False)
    dataset.prepare()
    places = np.empty(len(entry.oof), np.intp)
    places[order] = np.arange(len(order))
    return dataset.decided(entry.name)[places[rows]]


def _facts(artifacts: Artifacts, info: ModelInfo) -> dict[str, object]:
    """How a model was made, with an entry for each setting."""
    facts: dict[str, object] = {"note": info.note, "features": info.features}
    facts |= {"method": info["recipe"]["method"], "inputs": list(info.parents)} if info.is_blend else {}
    facts |= {"early_stopping": info.early_stopping, "folds": "its own" if info.on_other_folds(artifacts) else None}
    facts |= {"script": info.script, "commit": info.commit and info.commit[:12] + ("-dirty" if info.dirty else "")}
    settings = {
        f"params.{key}" if facts.get(key) not in (None, value) else key: value
        for key, value in _flat(info.params or {})
    }
    return facts | settings | {f"{library} version": version for library, version in info.versions.items()}


def _flat(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in settings.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]


def _differences(
    first: Mapping[str, object], second: Mapping[str, object]
) -> Iterator[tuple[str, tuple[object, object]]]:
    """Of features and inputs, each side has those that the other lacks."""
    is_mixed = ("inputs" in first) != ("inputs" in second)
    for key in {**first, **second}:
        ours, theirs = first.get(key), second.get(key)
        if isinstance(ours, list) and isinstance(theirs, list) and key in ("features", "inputs"):
            shared = set(ours) & set(theirs)
            ours, theirs = ([name for name in names if name not in shared] for names in (ours, theirs))
        # A library that one script never loaded tells nothing, nor do a model's settings beside a blend.
        is_one_sided = (is_mixed or key.endswith(" version")) and (ours is None or theirs is None)
        if repr(ours) != repr(theirs) and not is_one_sided:
            yield key, (ours, theirs)
