"""The error and the warnings that the package raises."""

import warnings
from collections.abc import Iterable
from typing import SupportsInt


class BlendError(ValueError):
    """A problem with your input. The message names the culprit, the cause and the cure.

    Examples
    --------
    >>> try:
    ...     comp.load("d")
    ... except kb.BlendError as error:
    ...     print(error)
    There is no model 'd'. There are 'a', 'b', 'c'.
    """

    # A traceback shows the name that users can catch.
    __module__ = "kaggle_blend"

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("kaggle_blend."):
            cls.__module__, cls.__qualname__ = BlendError.__module__, BlendError.__qualname__


class BlendWarning(UserWarning):
    """Something that you should know, but that does not stop the work.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", kb.BlendWarning)
    ...     blend = comp.blend("mean", exclude="old_*")
    """


class BlendNotice(BlendWarning):
    """A choice or a repair that was made for the user, who need do nothing. Commands print it as a note."""


def warn(message: str, category: type[BlendWarning] = BlendWarning) -> None:
    # No registry, so that a model left out of a second blend is reported a second time.
    warnings.warn_explicit(message, category, "kaggle_blend", 0)


def format_list(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    quoted = [repr(str(item)) for item in items]
    more = ""
    if len(quoted) > most:
        more = f" and {len(quoted) - most:,} more"
    return ", ".join(quoted[:most]) + more


def pluralize(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"
