"""Completing a metric's name from the sample: the K of "MAP@{K}", or the levels of a pinball loss."""

import re

from kaggle_blend.errors import warn
from kaggle_blend.metrics.names import short_name
from kaggle_blend.metrics.registry import FAMILIES, lacks_k, with_k
from kaggle_blend.schema.columns import CompetitionFiles
from kaggle_blend.schema.rows import melted_sample
from kaggle_blend.submission.lists import as_text, separator_in, split_lists


def completed_metric(name: str, files: CompetitionFiles) -> str:
    """The name as it is, unless it lacks numbers that the sample shows."""
    if files.sample is None or files.sample_table is None or not files.header:
        return name
    if lacks_k(name):
        cells = as_text(files.sample_table[files.header[-1]][:10_000])
        k = int(split_lists(cells, separator_in(cells.to_pylist(), " "))[2].max(initial=0)) + 1
        # A sample often shows a single guess, whatever K is.
        found, evidence = with_k(name, k) if k > 1 else name, f"lists {k} in a row"
    elif short_name(name, FAMILIES).startswith("pinball") and not re.search(r"\d", name):
        melted = melted_sample(files, None)
        header = melted[0].wide.column_names if melted else files.header
        levels = _levels([column for column in header[1:] if not files.in_test(column)])
        found, evidence = f"pinball@{','.join(levels)}" if levels else name, "names those levels"
    else:
        return name
    if found != name:
        warn(f"Metric {name!r} is taken to mean {found}, as {files.sample.file} {evidence}. If not, give its numbers.")
    return found


def _levels(columns: list[str]) -> list[str]:
    """From names such as `q0.1` or `p10`. Single digits alone may just count the columns."""
    found = [re.findall(r"\d*\.\d+|\d+", column) for column in columns]
    if not all(found) or all(len(numbers[-1]) == 1 for numbers in found):
        return []
    numbers = sorted({float(numbers[-1]) for numbers in found})
    levels = [number / (100 if numbers[-1] >= 1 else 1) for number in numbers]
    if len(levels) > 1 and levels[0] > 0 and levels[-1] < 1:
        return [f"{level:g}" for level in levels]
    return []
