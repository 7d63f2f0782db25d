"""Numbers whose exact values, or narrow ranges, have effects of their own that a tree's bins would blur."""

from kaggle_blend.features.auto.keys import Key
from kaggle_blend.features.auto.made import Made
from kaggle_blend.features.auto.screen import FEW_LEVELS, Screen
from kaggle_blend.features.auto.terms import Bins, Number

MAX_KEYS = 16
MAX_COPIES = 10
FINE_BINS = (128, 1024)


def numbers_as_categories(screen: Screen) -> list[Made]:
    keys = []
    for place, name in enumerate(screen.numbers):
        levels = screen.levels(Number(name))
        if levels > FEW_LEVELS:
            keys.append(Key((Number(name),)))
        if place < 12:
            keys += [Key((Bins.of(screen.sample, name, count),)) for count in FINE_BINS if levels > 4 * count]
    return [screen.encode(key) for key in screen.best_keys(keys, MAX_KEYS)]


def keys_for_categories(screen: Screen) -> list[Key]:
    """The chosen keys, and the strongest numbers that repeat: such a model weighs the evidence for each by itself."""
    repeated = [name for name in screen.numbers if FEW_LEVELS < screen.levels(Number(name)) < len(screen.sample) / 3]
    copies = [Key((Number(name),)) for name in repeated[:MAX_COPIES] if screen.recurs(Number(name))]
    return list({key.name: key for key in screen.keys + copies}.values())
