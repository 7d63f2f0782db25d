"""The trial that a user's space is given."""

import json
import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from optuna.trial import BaseTrial


class AnyChoices:
    """An Optuna trial whose choices may be tuples or other objects, which its journal cannot give back."""

    def __init__(self, trial: "BaseTrial") -> None:
        self._trial = trial

    def __getattr__(self, name: str) -> Any:
        return getattr(self._trial, name)

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        choices = list(choices)
        stored = json.loads(json.dumps(choices, default=_as_json))
        for place, value in enumerate(stored):
            # Two lambdas print alike.
            if value in stored[:place] and choices[place] not in choices[:place]:
                stored[place] = f"{value} ({place})"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Choices for a categorical distribution")
            chosen = self._trial.suggest_categorical(name, stored)
        if chosen in stored:
            return choices[stored.index(chosen)]
        return chosen


def _as_json(choice: Any) -> Any:
    if isinstance(choice, np.generic | np.ndarray):
        return choice.tolist()
    return re.sub(r" at 0x\w+", "", repr(choice))
