"""Pairs and triples of columns, read as one category."""

from itertools import combinations

from kaggle_blend.features.auto.keys import Key
from kaggle_blend.features.auto.made import Made
from kaggle_blend.features.auto.screen import Screen
from kaggle_blend.features.auto.terms import Bins, Number

MAX_TERMS = 24
MAX_PAIRS = 12
MAX_TRIPLES = 6
RANGES = 12


def pairs_and_triples(screen: Screen) -> list[Made]:
    terms = [term for term in screen.terms if screen.levels(term) < len(screen.sample) / 2][:MAX_TERMS]
    pairs = screen.best_keys([*map(Key, combinations(terms, 2)), *_ranges(screen)], MAX_PAIRS)
    made = [screen.encode_precisely(key) for key in pairs]
    if not pairs:
        return made
    screen.keep(made)
    triples = {}
    for pair in pairs[:6]:
        for term in terms[:12]:
            if term.column not in [part.column for part in pair.terms]:
                triples[frozenset(part.name for part in (*pair.terms, term))] = Key((*pair.terms, term))
    return made + [screen.encode_precisely(key) for key in screen.best_keys([*triples.values()], MAX_TRIPLES)]


def _ranges(screen: Screen) -> list[Key]:
    """Ranges of a strong number within the levels of another column."""
    names = [name for name in screen.numbers[:5] if screen.levels(Number(name)) > 2 * RANGES]
    others = [term for term in screen.terms[:8] if term.column not in names and screen.recurs(term)]
    return [Key((other, Bins.of(screen.sample, name, RANGES))) for other in others for name in names[:3]]
