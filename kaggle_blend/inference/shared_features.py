"""Many folds and members have the same column types and steps, so each piece of rows goes through those only once."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kaggle_blend.codec import Attachment, to_json
from kaggle_blend.io.ids import fingerprint
from kaggle_blend.lazy import pd
from kaggle_blend.training.fold_features import FittedFeatures
from kaggle_blend.training.kept_model import kept_types


@dataclass
class _Shared:
    """Stands for column types or a step, and remembers what it made of the last frame if another user will ask."""

    part: Any
    users: int = 0
    given: pd.DataFrame | None = None
    made: pd.DataFrame | None = None

    def conform(self, rows: pd.DataFrame, who: str) -> pd.DataFrame:
        if rows is not self.given:
            self.made, self.given = self.part.conform(rows, "the new rows"), rows
        return self.made

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        if self.users == 1:
            return self.part.transform(frame)
        if frame is not self.given:
            self.made, self.given = self.part.transform(frame), frame
        return self.made


class SharedFeatures:
    def __init__(self) -> None:
        self._parts: dict[str, _Shared] = {}

    def share(self, fitted: FittedFeatures) -> FittedFeatures:
        if fitted.types is None:
            return fitted
        start, sets = _key(fitted.types, ""), []
        for one in fitted.sets:
            key, steps = start, []
            for step in one.steps:
                key = _key(step, key)
                steps.append(self._shared(step, key))
            sets.append(replace(one, steps=tuple(steps)))
        return replace(fitted, types=self._shared(fitted.types, start), sets=tuple(sets))

    def _shared(self, part: object, key: str) -> Any:
        shared = self._parts.setdefault(key, _Shared(part))
        shared.users += 1
        return shared

    def forget_rows(self) -> None:
        for shared in self._parts.values():
            shared.given = shared.made = None


def _key(part: object, before: str) -> str:
    attachments: list[Attachment] = []
    text = json.dumps(to_json(part, types=kept_types(), attachments=attachments))
    arrays = [np.frombuffer(one, np.uint8) if isinstance(one, bytes) else one for one in attachments]
    shapes = str([(array.shape, array.dtype) for array in arrays])
    return fingerprint(before, type(part).__name__, text, shapes, *(array.ravel().view(np.uint8) for array in arrays))
