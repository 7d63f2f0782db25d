"""The target's local mean over the plane of two numbers, such as a latitude and a longitude.

It does the work of nearest neighbours' means, on a blurred grid, in time that grows in step with the rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np

from kaggle_blend.features.auto.keys import Key
from kaggle_blend.features.auto.made import Columns, Made
from kaggle_blend.features.auto.screen import Screen
from kaggle_blend.features.auto.terms import Bins, Number
from kaggle_blend.lazy import pd

STRONG_COLUMNS = 6
MAX_SURFACES = 2
CELLS = 384
# In cells, the widest first. Where a narrow blur has few rows, it leans on the wider one before it.
RADII = (24, 8, 3, 1)
SHOWN = {"around": 2, "near": 3}
SMOOTHING = 2.0


@dataclass(frozen=True)
class Surface:
    across: Bins
    down: Bins
    names: tuple[str, ...]
    means: np.ndarray

    def columns(self, frame: pd.DataFrame) -> Columns:
        return dict(zip(self.names, self.means[:, _cells(self.across, self.down, frame)], strict=True))

    def describe(self) -> str:
        return f"the target's mean among the rows nearby in {self.across.column} and {self.down.column}"


def surfaces(screen: Screen) -> list[Made]:
    names = [name for name in screen.numbers if screen.levels(Number(name)) > 100 and Number(name) not in screen.ids]
    grids: list[Key] = []
    for count in (12, 40):
        grids += map(Key, combinations([Bins.of(screen.sample, name, count) for name in names[:STRONG_COLUMNS]], 2))
    limit = max(1, MAX_SURFACES // len(screen.targets.names))
    planes = dict.fromkeys((key.terms[0].column, key.terms[1].column) for key in screen.best_keys(grids, 4))
    return [_fit(screen, *plane) for plane in list(planes)[:limit]]


def _fit(screen: Screen, first: str, second: str) -> Made:
    across, down = Bins.of(screen.frame, first, CELLS), Bins.of(screen.frame, second, CELLS)
    shape = (len(across.edges) + 2, len(down.edges) + 2)
    cells, weight, labels = _cells(across, down, screen.frame), screen.labels.unit_weight, screen.labels
    values = screen.targets.values.T
    prior = np.average(values, axis=1, weights=weight)

    def means(rows: np.ndarray) -> np.ndarray:
        amounts = [weight[rows], *(weight[rows] * (values[:, rows] - prior[:, None]))]
        grids = np.array([np.bincount(cells[rows], amount, np.prod(shape)) for amount in amounts], np.float32)
        layers = [np.zeros((len(values), grids.shape[1]), np.float32)]
        for radius in RADII:
            blurred = _kernel(shape[0], radius) @ grids.reshape(-1, *shape) @ _kernel(shape[1], radius)
            counts, *sums = blurred.reshape(grids.shape)
            layers.append((np.array(sums) + SMOOTHING * layers[-1]) / (counts + SMOOTHING))
        return np.vstack([layers[place + 1] + prior[:, None] for place in SHOWN.values()]).astype(np.float32)

    names = tuple(f"{target} {word} {first}, {second}" for word in SHOWN for target in screen.targets.names)
    cross_fitted = np.empty((len(names), len(cells)), np.float32)
    for fitted, held in labels.cross_fits():
        cross_fitted[:, held] = means(fitted)[:, cells[held]]
    surface = Surface(across, down, names, means(np.arange(len(cells))))
    return Made(surface, dict(zip(names, cross_fitted, strict=True)))


def _cells(across: Bins, down: Bins, frame: pd.DataFrame) -> np.ndarray:
    return across.tokens(frame).astype(np.intp) * (len(down.edges) + 2) + down.tokens(frame).astype(np.intp)


@lru_cache(maxsize=2 * len(RADII))
def _kernel(size: int, radius: int) -> np.ndarray:
    """A row in the cell itself counts once. The last cell, for gaps, stays apart."""
    places = np.append(np.arange(size - 1), 10**6)
    distances = (np.abs(places[:, None] - places) / radius).clip(max=4)
    return (np.exp(-0.5 * distances**2) * (distances < 4)).astype(np.float32)
