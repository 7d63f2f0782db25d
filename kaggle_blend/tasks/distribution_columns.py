"""Telling by their names which of a sample's columns take which quantile, or the value and the spread."""

import re
from collections.abc import Sequence

import numpy as np

from kaggle_blend.tasks.distributions import Quantiles
from kaggle_blend.tasks.task import Task

_SPREAD = re.compile(
    r"sigma|std|stdev|(^|[^a-z])(sd|se|s)([^a-z]|$)|spread|conf|uncert|err|scale|dev|\u03c3", re.IGNORECASE
)
_ORDER = (r"low|min|bottom|(^|[^a-z])(lo|lb|lwr)([^a-z]|$)", r"up|high|max|top|(^|[^a-z])(hi|ub)([^a-z]|$)")


def names_by_target(targets: Sequence[str], names: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each target, the names that hold it and no longer one, each with what is left of the name."""
    found: dict[str, dict[str, str]] = {target: {} for target in targets}
    longest_first = sorted(targets, key=len, reverse=True)
    for name in names:
        held = [target for target in longest_first if target.casefold() in name.casefold()]
        patterns = [re.compile(rf"(?<![^\W_]){re.escape(target)}(?![^\W_])", re.IGNORECASE) for target in held]
        patterns += [re.compile(re.escape(target), re.IGNORECASE) for target in held]
        for target, pattern in zip(held * 2, patterns, strict=True):
            if pattern.search(name):
                found[target][name] = pattern.sub("", name, count=1)
                break
    return found


def distribution_columns(task: Task, names: Sequence[str]) -> list[str] | None:
    """The names in the order of a model's columns. None unless the names tell."""
    if len(names) != task.width:
        return None
    by_target = names_by_target(task.targets, names)
    unnamed = [name for name in names if not any(name in columns for columns in by_target.values())]
    if len(task.targets) == 1:
        by_target[task.targets[0]] |= {name: name for name in unnamed}
    elif len(unnamed) == len(task.targets):
        # As `sigma_1` goes with `wl_1`.
        endings = {name.rpartition("_")[2]: name for name in unnamed}
        for target, columns in by_target.items():
            if partner := endings.get(target.rpartition("_")[2]):
                columns[partner] = partner
    if any(len(columns) * len(task.targets) != task.width for columns in by_target.values()):
        return None
    if isinstance(task.prediction, Quantiles):
        rising = [_by_level(columns, task.prediction.levels) for columns in by_target.values()]
        if all(rising):
            return [name for columns in rising for name in columns]
        return None
    pairs = [_value_and_spread(columns) for columns in by_target.values()]
    if all(pairs):
        return [pair[place] for place in (0, 1) for pair in pairs]
    return None


def _by_level(names: dict[str, str], levels: Sequence[float]) -> list[str]:
    if len(levels) == 1:
        return list(names)
    texts = {name: re.sub(r"(?i)median", " 0.5 ", rest) for name, rest in names.items()}
    digits = {name: re.findall(r"\d*\.\d+|\d+(?:[_p]\d+)?", text) for name, text in texts.items()}
    if all(digits.values()):
        read = {name: _levels_in(found[-1]) for name, found in digits.items()}
        # `q05` may be 0.05 or 0.5, so a way of reading must do for every column.
        for ways in (*([way] for way in range(5)), range(5)):
            by_level = [[name for name in names if np.isclose(read[name][list(ways)], level).any()] for level in levels]
            if all(len(one) == 1 for one in by_level) and len({one[0] for one in by_level}) == len(levels):
                return [one[0] for one in by_level]
        if sorted(found[-1] for found in digits.values()) != sorted(map(str, range(1, len(levels) + 1))):
            return []
        return sorted(names, key=lambda name: int(digits[name][-1]))
    low, high = ({name: bool(re.search(word, rest, re.IGNORECASE)) for name, rest in names.items()} for word in _ORDER)
    places = {name: high[name] - low[name] for name in names}
    if len(set(places.values())) == len(names):
        return sorted(names, key=places.__getitem__)
    return []


def _levels_in(text: str) -> np.ndarray:
    """As it stands, as a percentage, per mille, and as the digits after the point with and without its 0."""
    number, digits = float(re.sub("[_p]", ".", text)), re.sub(r"\D", "", text)
    if digits.startswith("0"):
        after_zero = float(f"0.{digits[1:]}")
    else:
        after_zero = np.nan
    return np.array([number, number / 100, number / 1000, float(f"0.{digits}"), after_zero])


def _value_and_spread(names: dict[str, str]) -> list[str]:
    likeness = {name: (bool(_SPREAD.search(rest)), bool(rest)) for name, rest in names.items()}
    if len(set(likeness.values())) == 2:
        return sorted(names, key=likeness.__getitem__)
    return []
