"""What the plots are drawn from, and the look that they share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kaggle_blend.ensemble.cross_fit import CrossFitResult
from kaggle_blend.ensemble.dataset import OOFDataset
from kaggle_blend.lazy import pd
from kaggle_blend.postprocess.rules import DecisionRule
from kaggle_blend.report.display import printable
from kaggle_blend.tasks.ground_truth import GroundTruth

BLUE, ORANGE, GREY = "#3b7dd8", "#e8833a", "#8a8f98"
MAX_MODELS, MAX_POINTS, MAX_LABEL_LENGTH = 15, 4_000, 32


@dataclass(frozen=True)
class PlotData:
    """What the plots are drawn from. `test` is the blend's output on the test rows."""

    dataset: OOFDataset
    held_out: CrossFitResult
    rule: DecisionRule
    weights: pd.Series | None
    drop_one: Callable[[], pd.Series]
    test: np.ndarray | None

    @property
    def metric(self) -> str:
        return f"{label_text(self.dataset.metric.name)} ({self.dataset.metric.direction})"

    def best_models(self, most: int = MAX_MODELS) -> list[str]:
        return list(self.dataset.model_scores)[:most]

    @cached_property
    def truth(self) -> GroundTruth:
        """Of the rows in `held_out`."""
        return self.dataset.truth.take(self.dataset.scored_rows)

    @cached_property
    def target(self) -> int:
        """The one that is shown where a plot has room for only one: the first of those with the most answers."""
        known = self.truth.known
        if known is None or known.ndim == 1:
            return 0
        return int(known.sum(axis=0).argmax())

    @property
    def target_note(self) -> str:
        names = self.truth.task.targets
        if len(names) > 1:
            return f": {label_text(names[self.target])}, one of {len(names):,}"
        return ""

    def one_target(self, values: np.ndarray) -> tuple[GroundTruth, np.ndarray]:
        """The shown target's truth, and its `(rows, columns)` of `values`, on the rows that are scored."""
        truth = self.truth.by_target()[self.target]
        own = values.reshape(len(values), -1)[:, self.dataset.prediction.columns_of(self.target)]
        return truth.scored, own if truth.scored_rows is None else own[truth.scored_rows]


def label_text(name: object) -> str:
    """Kept from being read as mathematics."""
    text = printable(name)
    if len(text) > MAX_LABEL_LENGTH:
        text = f"{text[: MAX_LABEL_LENGTH - 10]}…{text[-9:]}"
    return text.replace("$", r"\$")


def finish(ax: Any, title: str, x: str, y: str = "") -> None:
    ax.set_title(title, loc="left", fontsize="medium")
    ax.set(xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)
