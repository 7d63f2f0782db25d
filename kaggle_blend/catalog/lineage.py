"""Which saved blends among a blend's inputs rest on the same models as another input."""

from collections import Counter
from collections.abc import Sequence

from kaggle_blend.catalog.catalog import Catalog
from kaggle_blend.catalog.replayable import lower_levels


def overlapping_blends(catalog: Catalog, names: Sequence[str]) -> frozenset[str]:
    """A parent is known by its name, and by its digest in case it was saved again under another."""
    blends = {name: _ancestors(catalog, name) for name in names if catalog.sources[name].info.is_blend}
    counts = Counter(key for name in names for key in {name, catalog.sources[name].info.digest, *blends.get(name, ())})
    return frozenset(name for name, ancestors in blends.items() if any(counts[key] > 1 for key in ancestors))


def _ancestors(catalog: Catalog, name: str) -> set[str]:
    used = {parent for recipe in lower_levels(catalog, [name]).values() for parent in recipe.used}
    return used | {digest for parent, digest in catalog.sources[name].info.parents.items() if parent in used}
