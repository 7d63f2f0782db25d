"""Pairs and triples of columns, read as one category."""

from itertools import combinations

from kaggle_blend.features.auto.keys import Key
from kaggle_blend.features.auto.made import Made
from kaggle_blend.features.auto.screen import Screen
from kaggle_blend.features.auto.terms import Bins, Number, Term

MAX_TERMS = 24
MAX_PAIRS = 12
MAX_TRIPLES = 6
GRIDS = (12, 40, 120)


def pairs_and_triples(screen: Screen) -> list[Made]:
    terms = [term for term in screen.terms if screen.levels(term) < len(screen.sample) / 2][:MAX_TERMS]
    pairs = screen.best_keys([*map(Key, combinations(terms, 2)), *_grids(screen)], MAX_PAIRS)
    made = [screen.encode(key, with_counts=True) for key in pairs]
    if not pairs:
        return made
    screen.keep(made)
    triples = {}
    for pair in pairs[:6]:
        for term in terms[:12]:
            if term.column not in [part.column for part in pair.terms]:
                triples[frozenset(part.name for part in (*pair.terms, term))] = Key((*pair.terms, term))
    return made + [screen.encode(key, with_counts=True) for key in screen.best_keys([*triples.values()], MAX_TRIPLES)]


def _grids(screen: Screen) -> list[Key]:
    """Cells of two strong numbers, such as a latitude and a longitude, and ranges of a number within a category."""
    keys = []
    for count in GRIDS:
        names = [name for name in screen.numbers[:5] if screen.levels(Number(name)) > 2 * count]
        bins: list[Term] = [Bins.of(screen.sample, name, count) for name in names]
        keys += map(Key, combinations(bins, 2))
        if count == GRIDS[0]:
            others = [term for term in screen.terms[:8] if term.column not in names]
            keys += [Key((other, ranges)) for other in others for ranges in bins[:3]]
    return keys
