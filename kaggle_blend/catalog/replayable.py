"""What a blend must keep in order to be replayed, and why some cannot be."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from kaggle_blend.catalog.catalog import Catalog
from kaggle_blend.ensemble.dataset import OOFDataset
from kaggle_blend.ensemble.recipe import Recipe
from kaggle_blend.ensemble.summaries import InputSummary, sample_of, sample_rows, summarize
from kaggle_blend.errors import format_list
from kaggle_blend.findings import InputError
from kaggle_blend.parallel import thread_map
from kaggle_blend.store.models import ModelSource
from kaggle_blend.tasks.validation import filled

MIN_TEST_ROWS = 50


def lower_levels(catalog: Catalog, names: Sequence[str]) -> dict[str, Recipe]:
    """The recipes of the saved blends among these inputs, and of those that they rest on."""
    return {name: recipe for source in _blends(catalog, names) for name, recipe in _levels_of(source)}


def _blends(catalog: Catalog, names: Sequence[str]) -> list[ModelSource]:
    return [catalog.sources[name] for name in names if "recipe" in catalog.sources[name].info]


def _levels_of(blend: ModelSource) -> Iterator[tuple[str, Recipe]]:
    recipe, below = Recipe.from_json(blend.info["recipe"]), dict(blend.info["below"])
    waiting = list(recipe.used)
    for name in waiting:
        if name in below:
            yield name, (lower := Recipe.from_json(below.pop(name)))
            waiting += lower.used
    yield blend.name, recipe


def why_no_replay(catalog: Catalog, recipe: Recipe, below: Mapping[str, Recipe]) -> str | None:
    """Replay takes one set of predictions for each name, and one estimator."""
    digests = {name: source.info["digest"] for name, source in catalog.sources.items()}
    recipes: dict[str, object] = {}
    for blend in _blends(catalog, recipe.used):
        for name, level in _levels_of(blend):
            source = catalog.sources.get(name)
            parents = source.info.get("parents", {}) if source else {}
            changed = [n for n in level.used if n in parents and digests.setdefault(n, parents[n]) != parents[n]]
            combiners = level.to_json()["combiners"]
            if recipes.setdefault(name, combiners) != combiners:
                changed.append(name)
            if changed:
                return (
                    f"This blend would not replay, because its input {blend.name!r} rests on {format_list(changed)}, "
                    f"which changed since. Blend and save {blend.name!r} again first."
                )
    learned = [name for name, level in below.items() if level.estimator]
    if len(learned) + bool(recipe.estimator) > 1:
        return (
            "This blend would not replay: scikit-learn meta-learners are not stored, and it has them on several "
            f"levels ({format_list(learned)}). Use a built-in method on all levels but one."
        )
    return None


def summarize_inputs(
    dataset: OOFDataset, recipe: Recipe, sources: Mapping[str, ModelSource], folds: int
) -> dict[str, InputSummary]:
    """From the test predictions, which are most like fresh ones, or from the OOF if those are few or gone."""
    names, prediction = recipe.used, recipe.prediction
    if all(sources[name].info.has_test for name in names):
        with suppress(InputError):
            tests = list(thread_map(lambda name: sample_of(sources[name].read_test(slice(None)), prediction), names))
            if len(tests[0]) >= MIN_TEST_ROWS:
                return summarize(dict(zip(names, tests, strict=True)), folds)
    rows = sample_rows(len(dataset.order))

    def oof_of(name: str) -> np.ndarray:
        if name in dataset.rescalings or dataset.truth.units is not None:
            # The dataset no longer holds what the model gave.
            return filled(sources[name].read().oof[dataset.order[rows]], dataset.truth.take(rows))
        return dataset.prediction.to_model(dataset.prediction.decode(dataset.values(name, rows).T.astype(float)))

    try:
        return summarize({name: sample_of(oof_of(name), prediction) for name in names}, folds)
    except InputError:
        return {}
