"""What `ablate` last found, kept for the report."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from kaggle_blend.errors import BlendError
from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.store.artifacts import FEATURES, Artifacts
from kaggle_blend.store.feature_sets import FeatureStore
from kaggle_blend.store.parquet import FORMAT, check_known_format


@dataclass(frozen=True)
class SetGain:
    """`gain` is positive where the set helps, and `margin` is half of its 95% interval. The names are stored."""

    name: str
    gain: float
    margin: float
    score_with: float
    score_without: float


@dataclass(frozen=True)
class LastAblation:
    model: str
    gains: Sequence[SetGain]

    def write(self, artifacts: Artifacts) -> None:
        fields = {"format": FORMAT, "made_from": self._made_from(artifacts), **asdict(self)}
        atomic_write(_path(artifacts), [json.dumps(fields).encode()])

    @classmethod
    def read(cls, artifacts: Artifacts) -> "LastAblation | None":
        """None if there is none that can be read, or if the rows, folds, metric or sets have changed since."""
        try:
            fields = json.loads(_path(artifacts).read_bytes())
            check_known_format(_path(artifacts), fields)
            found = cls(fields["model"], [SetGain(**gain) for gain in fields["gains"]])
            if fields["made_from"] == found._made_from(artifacts):
                return found
        except (BlendError, OSError, ValueError, KeyError, TypeError):
            pass
        return None

    def _made_from(self, artifacts: Artifacts) -> dict[str, object]:
        store = FeatureStore(artifacts)
        saved = set(store.names()) & {gain.name for gain in self.gains}
        return {
            "fingerprints": artifacts.manifest.fingerprints,
            "metric": artifacts.manifest.metric,
            "sets": {name: store.open(name).info["digest"] for name in saved},
        }


def _path(artifacts: Artifacts) -> Path:
    return artifacts.root / FEATURES / "ablation.json"
