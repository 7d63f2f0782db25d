"""Pairs of ids, such as a manager and a resource.

Each pair repeats most of what the others say, so that few pass a test of their own, and yet a model gains from having
them all. They are judged as a block.
"""

from itertools import combinations

import numpy as np

from kaggle_blend.features.auto.keys import Key
from kaggle_blend.features.auto.made import Made
from kaggle_blend.features.auto.screen import Screen
from kaggle_blend.features.auto.terms import Number

MAX_IDS = 9
MAX_KEYS = 36
SMOOTHING = 2.0


def id_pairs(screen: Screen) -> list[Made]:
    ids = sorted(screen.ids[:MAX_IDS], key=lambda term: screen.frame.columns.get_loc(term.column))
    pairs = []
    for first, second in combinations(ids, 2):
        levels = np.count_nonzero(np.bincount(screen.codes(first, second)))
        if levels > 1.02 * max(screen.levels(first), screen.levels(second)):
            pairs.append(Key((first, second)))
    singles = [Key((term,)) for term in ids if isinstance(term, Number)]
    room = MAX_KEYS // len(screen.targets.names) - len(singles)
    pairs = screen.keys_that_tell(pairs)[: max(room, 0)]
    if len(pairs) < 2 or not screen.improves(pairs, singles, SMOOTHING):
        return []
    return [screen.encode(key, SMOOTHING) for key in singles + pairs]
