"""What a saved model's footer says about how good it is and how it was made."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from kaggle_blend.codec import from_json, to_json
from kaggle_blend.findings import Finding
from kaggle_blend.store.artifacts import Artifacts

# The fields that the footer holds under their names. The first are always written, the others only if they are set.
_ALWAYS = (
    *("parts", "columns", "classes", "ids", "own_folds", "digest", "saved"),
    *("first_fold", "metric", "score", "fold_scores", "seconds", "versions"),
)
_IF_SET = (
    *("fingerprints", "other_folds", "metric_revision", "params", "features", "note"),
    *("script", "commit", "dirty", "fold_results", "early_stopping", "parents"),
)
# The key of a built-in model's recipe.
MADE_BY = "made_by"
# Set if it came with predictions for the earliest rows, which no time fold validates.
COVERS_START = "covers_start"
# What an experiment keeps when its folds are joined, or when it moves to another folder.
EXPERIMENT_KEYS = (
    *("params", "features", "note", "script", "commit", "dirty"),
    *("fold_results", "early_stopping", "seconds", "versions"),
)


@dataclass(frozen=True, eq=False)
class ModelInfo(Mapping[str, Any]):
    """A model's footer. As a mapping, it is the footer as stored.

    `own_folds` says that the file holds the model's folds, and `other_folds` only that they were not ours.
    `repairs` are findings from when it was made. `parents` has the digest of each input of a saved blend. `more` holds
    the entries that one workflow alone reads, such as a blend's recipe, and those of later versions.
    """

    fingerprints: Mapping[str, str] = field(default_factory=dict)
    parts: Sequence[str] = ()
    columns: Sequence[str] = ()
    classes: Sequence[str] = ()
    ids: Sequence[Sequence[str]] = ()
    own_folds: bool = False
    other_folds: bool = False
    digest: str = ""
    saved: str | None = None
    first_fold: int = 0
    metric: str | None = None
    metric_revision: int = 0
    score: float | None = None
    fold_scores: list[float] | None = None
    params: Mapping[str, Any] | None = None
    features: list[str] | None = None
    note: str | None = None
    script: str | None = None
    commit: str | None = None
    dirty: bool | None = None
    fold_results: list[dict[str, Any]] | None = None
    early_stopping: int | None = None
    seconds: float | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    repairs: Sequence[Finding] = ()
    parents: Mapping[str, str] = field(default_factory=dict)
    more: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_footer(cls, footer: Mapping[str, Any]) -> "ModelInfo":
        more = dict(footer)
        known = {key: more.pop(key) for key in _ALWAYS + _IF_SET if key in more}
        return cls(**known, repairs=[from_json(note, Finding) for note in more.pop("notes", ())], more=more)

    @cached_property
    def _footer(self) -> dict[str, Any]:
        keys = [*_ALWAYS, *(key for key in _IF_SET if getattr(self, key) != getattr(_BLANK, key))]
        footer = {**self.more, **{key: getattr(self, key) for key in keys}}
        if self.repairs:
            footer["notes"] = to_json(self.repairs, list[Finding])
        return footer

    def __getitem__(self, key: str) -> Any:
        return self._footer[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._footer)

    def __len__(self) -> int:
        return len(self._footer)

    @property
    def has_test(self) -> bool:
        return "test" in self.parts

    @property
    def has_fold_tests(self) -> bool:
        return "test_fold_0" in self.parts

    @property
    def is_blend(self) -> bool:
        return "recipe" in self.more

    def on_other_folds(self, artifacts: Artifacts) -> bool:
        ours = artifacts.manifest.fingerprints["folds"]
        return self.own_folds or self.other_folds or self.fingerprints.get("folds", ours) != ours


_BLANK = ModelInfo()


def scores(artifacts: Artifacts, oof: np.ndarray, first_fold: int = 0) -> dict[str, Any]:
    """Unscored if the metric is the user's own and was not passed."""
    if not artifacts.can_score:
        return {"metric": artifacts.metric.name, "score": None, "fold_scores": None}
    metric, numbers = artifacts.metric, artifacts.folds.numbers
    rows = slice(None) if numbers.min() >= first_fold else np.flatnonzero(numbers >= first_fold)
    truth, numbers = artifacts.truth.take(rows), numbers[rows]
    decided = metric.decide_model(truth, oof[rows])
    by_fold = (np.flatnonzero(numbers == fold) for fold in range(first_fold, int(numbers.max()) + 1))
    return {
        "metric": metric.name,
        "metric_revision": metric.revision,
        "score": metric.score(truth, decided),
        "fold_scores": [metric.score_rows(truth, decided, fold_rows) for fold_rows in by_fold],
    }


def scores_hold(artifacts: Artifacts, info: ModelInfo) -> bool:
    """Whether a footer's scores are for today's metric, weights and folds. An edited function keeps its name."""
    return not artifacts.has_custom_metric and is_scored_alike(artifacts, info)


def is_scored_alike(artifacts: Artifacts, info: ModelInfo) -> bool:
    """Whether a footer has scores under today's metric and its revision, weights and folds."""
    theirs, ours = info.fingerprints, artifacts.manifest.fingerprints
    is_current = info.score is not None and info.metric_revision == artifacts.metric.revision
    return is_current and all(theirs.get(key) == ours[key] for key in ("scoring", "folds"))
