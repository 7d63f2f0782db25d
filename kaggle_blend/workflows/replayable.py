"""What a blend must keep in order to be replayed, and why some cannot be."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from kaggle_blend.blending.panel import Panel
from kaggle_blend.blending.recipe import Recipe
from kaggle_blend.blending.summaries import InputSummary, sample_of, sample_rows, summarize
from kaggle_blend.errors import listed
from kaggle_blend.finding import Fault
from kaggle_blend.store.models import Source
from kaggle_blend.threads import in_threads
from kaggle_blend.workflows.catalogue import Catalogue

MIN_TEST_ROWS = 50


def lower_levels(catalogue: Catalogue, names: Sequence[str]) -> dict[str, Recipe]:
    """The recipes of the saved blends among these inputs, and of those that they rest on."""
    return {name: recipe for source in _blends(catalogue, names) for name, recipe in _levels_of(source)}


def _blends(catalogue: Catalogue, names: Sequence[str]) -> list[Source]:
    return [catalogue.sources[name] for name in names if "recipe" in catalogue.sources[name].info]


def _levels_of(blend: Source) -> Iterator[tuple[str, Recipe]]:
    recipe, below = Recipe.from_json(blend.info["recipe"]), dict(blend.info["below"])
    waiting = list(recipe.used)
    for name in waiting:
        if name in below:
            yield name, (lower := Recipe.from_json(below.pop(name)))
            waiting += lower.used
    yield blend.name, recipe


def why_no_replay(catalogue: Catalogue, recipe: Recipe, below: Mapping[str, Recipe]) -> str | None:
    """Replay takes one set of predictions for each name, and one estimator."""
    digests = {name: source.info["digest"] for name, source in catalogue.sources.items()}
    recipes: dict[str, object] = {}
    for blend in _blends(catalogue, recipe.used):
        for name, level in _levels_of(blend):
            source = catalogue.sources.get(name)
            parents = source.info.get("parents", {}) if source else {}
            changed = [n for n in level.used if n in parents and digests.setdefault(n, parents[n]) != parents[n]]
            combiners = level.to_json()["combiners"]
            if recipes.setdefault(name, combiners) != combiners:
                changed.append(name)
            if changed:
                return (
                    f"This blend would not replay, because its input {blend.name!r} rests on {listed(changed)}, which "
                    f"changed since. Blend and save {blend.name!r} again first."
                )
    learned = [name for name, level in below.items() if level.estimator]
    if len(learned) + bool(recipe.estimator) > 1:
        return (
            "This blend would not replay: scikit-learn meta-learners are not stored, and it has them on several "
            f"levels ({listed(learned)}). Use a built-in method on all levels but one."
        )
    return None


def summarize_inputs(
    panel: Panel, recipe: Recipe, sources: Mapping[str, Source], folds: int
) -> dict[str, InputSummary]:
    """From the test predictions, which are most like fresh ones, or from the OOF if those are few or gone."""
    names, space = recipe.used, recipe.space
    if all("test" in sources[name].info["parts"] for name in names):
        with suppress(Fault):
            tests = list(in_threads(lambda name: sample_of(sources[name].read_test(slice(None)), space), names))
            if len(tests[0]) >= MIN_TEST_ROWS:
                return summarize(dict(zip(names, tests, strict=True)), folds)
    rows = sample_rows(len(panel.order))
    oofs = (panel.space.in_target_units(panel.space.decode(panel.values(name, rows).T.astype(float))) for name in names)
    return summarize({name: sample_of(oof, space) for name, oof in zip(names, oofs, strict=True)}, folds)
