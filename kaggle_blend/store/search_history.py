"""Every trial of the timed search, so that a second call carries on and the report can plot its course."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from kaggle_blend.errors import warn
from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.store.artifacts import SEARCH
from kaggle_blend.store.parquet import FORMAT, check_known_format

Verdict = Literal["running", "saved", "no gain", "failed", "no time left"]


@dataclass
class TrialRecord:
    """The fields' names are stored. `entry` is the portfolio's, and `params` are what Optuna drew.

    `pace` is the seconds that fitting took over those expected. `score` is the blend's after it, at `elapsed` seconds
    of searching, and `gain` the share of the loss that it took off. `model_score` is its own.
    """

    name: str
    entry: str
    recipe: dict[str, Any]
    params: dict[str, Any] = field(default_factory=dict)
    verdict: Verdict = "running"
    pace: float | None = None
    feature_seconds: float = 0.0
    columns: int = 0
    gain: float = 0.0
    model_score: float | None = None
    score: float | None = None
    elapsed: float = 0.0


@dataclass
class SearchHistory:
    """`data` is the digest of what the trials learnt from."""

    data: str
    trials: list[TrialRecord] = field(default_factory=list)

    @staticmethod
    def path(root: Path) -> Path:
        return root / SEARCH / "trials.json"

    @classmethod
    def read(cls, root: Path) -> "SearchHistory":
        """An empty one if there is none. The saved models do not depend on it."""
        path = cls.path(root)
        if not path.exists():
            return cls("")
        try:
            stored = json.loads(path.read_bytes())
            check_known_format(path, stored)
            return cls(stored["data"], [TrialRecord(**fields) for fields in stored["trials"]])
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            warn(f"{path} is damaged, so the search's earlier trials are forgotten. Its saved models are kept.")
            return cls("")

    def write(self, root: Path) -> None:
        atomic_write(self.path(root), [json.dumps({"format": FORMAT, **asdict(self)}).encode()])

    @property
    def elapsed(self) -> float:
        return max((trial.elapsed for trial in self.trials), default=0.0)
