"""The one error and the one warning that the package raises."""

import warnings
from collections.abc import Iterable
from typing import SupportsInt


class BlendError(ValueError):
    """A problem with the user's input. The message names the culprit, the cause and the cure."""


class BlendWarning(UserWarning):
    """Something that the user should know, but that does not stop the work."""


def warn(message: str) -> None:
    # No registry, so that a model left out of a second blend is reported a second time.
    warnings.warn_explicit(message, BlendWarning, "kaggle_blend", 0)


def format_list(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    quoted = [repr(str(item)) for item in items]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def pluralize(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"
