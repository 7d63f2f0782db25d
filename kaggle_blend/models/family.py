"""What a family of built-in models says about itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from kaggle_blend.features.encoding import Takes
from kaggle_blend.models.context import ModelContext
from kaggle_blend.models.learner import Learner

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

Settings = dict[str, Any]


@dataclass(frozen=True)
class Size:
    """Of one fit."""

    rows: int
    columns: int
    outputs: int


@dataclass(frozen=True)
class Family:
    """`make(context, **settings)` gives a learner, which `takes` its columns in that form.

    `cost` is rough seconds on one core. `space` draws settings for `tune`, and `start` is its first trial.
    `library` is the package that it needs, if that is optional, and `extra` is our extra that brings it.
    It can heed a `ModelContext.speed` up to `max_speed`.
    """

    name: str
    takes: Takes
    make: Callable[..., Learner]
    cost: Callable[[Size], float]
    space: Callable[[BaseTrial, ModelContext], Settings]
    start: Mapping[str, Any] = field(default_factory=dict)
    library: str | None = None
    extra: str | None = None
    max_speed: float = 1.0
    # Whether it is a booster, whose rounds are found by fitting.
    finds_rounds: bool = False
    # Whether another seed gives another model.
    is_random: bool = True
    # Whether it is only for forecasts.
    needs_series: bool = False

    @property
    def requirement(self) -> str:
        """What to type after `pip install`."""
        if self.extra:
            return f'"kaggle-blend[{self.extra}]"'
        return self.library or ""

    @property
    def is_installed(self) -> bool:
        return self.library is None or find_spec(self.library) is not None
