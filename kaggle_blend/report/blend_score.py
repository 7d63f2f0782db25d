"""A blend's score, its gain and its method, in a few lines."""

from collections.abc import Iterator

from kaggle_blend.ensemble.combiners import Average, LinearCombiner, Mixture, SubsetCombiner, Wrapper
from kaggle_blend.ensemble.evaluation.gain import Gain
from kaggle_blend.ensemble.recipe import Recipe
from kaggle_blend.ensemble.remedies.fold_scales import Aligned
from kaggle_blend.report.display import Table, number, score_format
from kaggle_blend.report.tables import MAX_ROWS, gain_in_words


def score_table(recipe: Recipe, score: float | None, fit_score: float, gain: Gain | None) -> Table:
    style = _style(score, gain)
    if score is None:
        rows = [(recipe.metric, f"{number(fit_score, style)} on the rows it was fitted to, so too hopeful")]
    else:
        rows = [(f"CV {recipe.metric}", number(score, style))]
    if gain:
        rows.append(("best single", f"{number(gain.model_score, style)} {gain.model}"))
    if gain and gain.mean_score is not None:
        rows.append(("plain mean", number(gain.mean_score, style)))
    if gain and score is not None and (len(recipe.used) > 1 or gain.value):
        rows.append(("gain", gain_in_words(gain, score, style)))
    first, *others = _method_lines(recipe)
    return Table((), [*rows, ("method", first), *(("", line) for line in others)])


def details_table(recipe: Recipe, score: float | None, fit_score: float, gain: Gain) -> Table:
    """What the report adds to `score_table`."""
    style, rows = _style(score, gain), []
    if stacks := stack_settings(recipe):
        rows.append(("stack", "; ".join(stacks[:MAX_ROWS])))
    if score is not None:
        rows.append(("in-sample", f"{number(fit_score, style)} on the rows it was fitted to"))
    if float(luck := f"{gain.selection_bias:{style}}"):
        rows.append(("luck", f"about {luck} of the best single score comes from picking the best of close rivals"))
    if score is None:
        return Table((), rows)
    return Table((), rows, note="The CV score is cross-fitted: each fold is predicted by a blend that never saw it.")


def stack_settings(recipe: Recipe) -> list[str]:
    """Those of each stack in the blend, without repeats."""
    settings = []
    for combiner in recipe.combiners:
        while isinstance(combiner, Wrapper | SubsetCombiner):
            combiner = combiner.inner
        if isinstance(combiner, Mixture) and combiner.share:
            combiner = combiner.stack
        if isinstance(combiner, LinearCombiner):
            settings.append(combiner.settings)
    return list(dict.fromkeys(settings))


def _style(score: float | None, gain: Gain | None) -> str:
    return score_format([score, gain.model_score if gain else None])


def _method_lines(recipe: Recipe) -> Iterator[str]:
    lines = str(recipe).splitlines()
    if why := _why_so_simple(recipe):
        yield f"{recipe.method}: {why}"
        # That has named the average already.
        rest = (line.removeprefix(str(_first_average(recipe))).lstrip(", ") for line in lines[:MAX_ROWS])
        yield from filter(None, rest)
    elif len(lines) == 1:
        yield f"{recipe.method}: {lines[0]}"
    else:
        yield from [recipe.method, *lines[:MAX_ROWS]]
    if recipe.method == "thorough" and not any(combiner.is_corrected for combiner in recipe.combiners):
        yield "the same as auto: too few rows for a correction, or none helped on held-out rows"


def _first_average(recipe: Recipe) -> Average | None:
    combiner = recipe.combiners[0]
    if isinstance(combiner, Aligned):
        combiner = combiner.inner
    if isinstance(combiner, Average):
        return combiner
    return None


def _why_so_simple(recipe: Recipe) -> str:
    """Where `auto` is one model or the plain mean."""
    average = _first_average(recipe)
    if recipe.method not in ("auto", "thorough") or average is None:
        return ""
    if len(recipe.names) == 1:
        return f"{recipe.names[0]!r} alone, as there is no other model"
    if len(recipe.used) == 1:
        return f"{recipe.used[0]!r} alone, since no blend did better on held-out rows"
    if len(set(average.weights)) == 1:
        return "the plain mean, since fitted weights did no better in CV"
    return ""
