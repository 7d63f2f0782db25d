"""Every method that suits the metric, under the same cross-fitted score."""

from __future__ import annotations

import time

import numpy as np

from kaggle_blend.ensemble.candidates import fit_supported
from kaggle_blend.ensemble.dataset import OOFDataset
from kaggle_blend.ensemble.evaluation.gain import gain_over_best
from kaggle_blend.ensemble.methods.rank import holds_probabilities
from kaggle_blend.ensemble.methods.registry import METHODS, method_of
from kaggle_blend.errors import BlendError
from kaggle_blend.lazy import pd


def compare_methods(dataset: OOFDataset) -> pd.DataFrame:
    rows: dict[str, tuple[float, ...]] = {}
    any_scale = dataset.metric.order_only and not all(map(holds_probabilities, dataset.problems))
    for name in METHODS:
        method = method_of(name)
        if any_scale and not method.tags.scale_invariant:
            continue
        # It may take minutes, so it is there only for a blend that was made with it.
        if method.tags.picks_features and not dataset.ordinal_features:
            continue
        try:
            method.check(dataset.metric, dataset.truth)
        except BlendError:
            continue
        for problem in dataset.problems:
            # So that no method's time is shortened by another's work.
            problem.memo.clear()
        start = time.perf_counter()
        fit = fit_supported(dataset, method)
        seconds, held = time.perf_counter() - start, fit.held_out
        assert held is not None
        # `auto` comes first, and any folds that it aligns are aligned for all.
        dataset = fit.dataset
        gain = gain_over_best(dataset, held.decided, held.score)
        rows[name] = held.score, fit.fit_score, gain.value, gain.margin, len(fit.recipe.used), seconds
    rows = {f"best single ({dataset.best_model})": (dataset.best_score, np.nan, 0.0, np.nan, 1, np.nan), **rows}
    table = pd.DataFrame.from_dict(rows, "index", columns=["score", "fit_score", "gain", "margin", "models", "seconds"])
    return table.rename_axis("method").sort_values("gain", ascending=False, kind="stable")
