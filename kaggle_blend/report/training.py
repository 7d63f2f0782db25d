"""What a call of the built-in models did: the models, the features that `auto` made, and the search."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from kaggle_blend.errors import BlendError, pluralize
from kaggle_blend.lazy import pd
from kaggle_blend.report.display import Table
from kaggle_blend.report.search_course import SearchCourse
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.models import ModelStore
from kaggle_blend.training.feature_sets import AUTO_SETS
from kaggle_blend.training.model_recipe import ModelRecipe

MAX_KINDS = 5


def training_table(data: CompetitionData, results: pd.DataFrame, course: SearchCourse | None) -> Table:
    rows = []
    if len(results):
        counts = results["status"].value_counts(sort=False)
        rows.append(("models", ", ".join(f"{count:,} {status}" for status, count in counts.items())))
    else:
        rows.append(("models", "no new one was saved"))
    if lines := _feature_lines(data, results):
        rows += [("features", lines[0]), *(("", f"- {line}") for line in lines[1:])]
    if course and course.saved:
        rows.append(("search", f"{course.effort} so far. {course.outlook}"))
    return Table((), rows)


def _feature_lines(data: CompetitionData, results: pd.DataFrame) -> list[str]:
    """Of the best model that has only `auto`, or a variant, so that no column of the user's is put down to it."""
    store = ModelStore(data.artifacts)
    best_first = results.dropna(subset="score").sort_values(
        "score", ascending=not data.artifacts.metric.greater_is_better
    )
    for name in best_first["name"]:
        try:
            info = store.open(store.path(name)).info
        except (BlendError, FileNotFoundError):
            # Another process has removed it since.
            continue
        recipe = ModelRecipe.from_footer(info)
        if recipe is None or not info.features or not set(recipe.feature_sets) <= set(AUTO_SETS):
            continue
        raw = set(data.train.columns)
        made = [column for column in info.features if column not in raw]
        if not made:
            return ["`auto` found none that adds to the files' columns"]
        return [f"`auto` made {len(made):,} for {name}:", *examples_by_kind(made, raw)]
    return []


def examples_by_kind(made: Sequence[str], raw: Iterable[str]) -> list[str]:
    """Names are of one kind if they differ only in their columns and numbers. The last made come first.

    Those had to prove themselves, whereas the first are routine, such as the parts of a date.
    """
    columns = "|".join(map(re.escape, sorted(raw, key=len, reverse=True)))
    variable = re.compile(rf"(?<!\w)(?:{columns})(?!\w)|\d+")
    kinds: dict[str, list[str]] = {}
    for name in made:
        kinds.setdefault(variable.sub("", name), []).append(name)
    shown = list(kinds.values())[::-1][:MAX_KINDS]
    lines = []
    for first, *others in shown:
        if others:
            lines.append(f"{first} (and {len(others):,} like it)")
        else:
            lines.append(first)
    if hidden := len(made) - sum(map(len, shown)):
        lines.append(f"and {pluralize(hidden, 'other')}")
    return lines
