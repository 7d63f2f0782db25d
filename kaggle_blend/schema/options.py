"""What the user told `init`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.schema.splitters import OwnFolds

# As an option's value, this clears it. As a file, a time or groups, it says to use none.
NONE = "none"
# Stands for a splitter or an array, whose folds are stored and which itself is not.
OWN_FOLDS = "<given in Python>"


@dataclass(frozen=True)
class Options:
    """The fields' names are the file format."""

    train: str | None = None
    test: str | None = None
    sample: str | None = None
    id: list[str] | None = None
    target: list[str] | None = None
    positive: str | None = None
    folds: int | str | None = None
    groups: str | None = None
    time: str | None = None
    gap: int | None = None
    weights: str | None = None
    seed: int | None = None
    by: str | None = None
    event: str | None = None
    target_weights: dict[str, float] | str | None = None
    separator: str | None = None

    @property
    def name_the_folds(self) -> bool:
        """Whether they say how to split the rows, and not only into how many folds."""
        return any(isinstance(value, str) and value != NONE for value in (self.folds, self.groups, self.time))

    def have_same_folds(self, other: "Options") -> bool:
        return all(
            getattr(self, key) == getattr(other, key) for key in ("folds", "groups", "time", "gap", "seed", "by")
        )


def given_options(
    *,
    texts: Mapping[str, object],
    columns: Mapping[str, object],
    lists: Mapping[str, str | Sequence[str] | None],
    numbers: Mapping[str, int | str | None],
    folds: int | str | OwnFolds | None,
    target_weights: Mapping[str, float] | str | None,
) -> tuple[Options, OwnFolds | None]:
    """From `init`'s arguments. Folds that cannot be stored as an option come apart."""
    fields: dict[str, Any] = {key: str(value) for key, value in {**texts, **columns}.items() if value is not None}
    for key, name in columns.items():
        if name is not None and not isinstance(name, str | int):
            raise BlendError(
                f"{key}= takes the name of one train column, not a {type(name).__name__}. Add it to train."
            )
    for key, names in lists.items():
        if isinstance(names, str):
            fields[key] = [names]
        elif names is not None:
            fields[key] = list(map(str, names))
    for key, number in numbers.items():
        try:
            fields[key] = number if number in (None, NONE) else int(number or 0)
        except (TypeError, ValueError):
            raise BlendError(f"{key}= (--{key}) must be a whole number or 'none', not {number!r}.") from None
    fields["target_weights"] = _checked_weights(target_weights)
    if isinstance(folds, int | np.integer):
        return Options(**fields, folds=int(folds)), None
    if folds is None or isinstance(folds, str):
        return Options(**fields, folds=folds), None
    return Options(**fields, folds=OWN_FOLDS), folds


def _checked_weights(given: Mapping[str, float] | str | None) -> dict[str, float] | str | None:
    if given is None or (isinstance(given, str) and given == NONE):
        return given
    try:
        return {str(name): float(weight) for name, weight in given.items()}  # type: ignore[union-attr]
    except (AttributeError, TypeError, ValueError):
        raise BlendError(
            "target_weights= (--target-weights) must give each name a number, as in {'a': 2, 'b': 0.5} (a=2 b=0.5)."
        ) from None
