"""The blocks of `auto`, in the order in which they are tried. A new block is a function, listed here."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

from kaggle_blend.errors import BlendError
from kaggle_blend.features.auto.arithmetic import arithmetic
from kaggle_blend.features.auto.combinations import pairs_and_triples
from kaggle_blend.features.auto.counts import counts
from kaggle_blend.features.auto.made import AddedFeatures, Feature, Made, with_columns
from kaggle_blend.features.auto.screen import Screen
from kaggle_blend.features.auto.values import numbers_as_categories
from kaggle_blend.features.steps import FeatureSet, Labels, Step
from kaggle_blend.lazy import pd

PLAIN_BLOCKS: dict[str, Callable[[pd.DataFrame], list[Feature]]] = {"counts": counts}
SCREENED_BLOCKS: dict[str, Callable[[Screen], list[Made]]] = {
    "arithmetic": arithmetic,
    "values": numbers_as_categories,
    "combinations": pairs_and_triples,
}
BLOCKS = (*PLAIN_BLOCKS, *SCREENED_BLOCKS)
MIN_ROWS = 100


@dataclass(frozen=True)
class PlainFeatures:
    blocks: tuple[str, ...]
    uses_target = False

    def fit(self, frame: pd.DataFrame, labels: Labels | None) -> tuple[AddedFeatures, pd.DataFrame]:
        fitted = AddedFeatures(tuple(feature for block in self.blocks for feature in PLAIN_BLOCKS[block](frame)))
        return fitted, fitted.transform(frame)


@dataclass(frozen=True)
class ScreenedFeatures:
    """One step for all such blocks, since each is judged by the same quick model, on top of those before it."""

    blocks: tuple[str, ...]
    seed: int
    uses_target = True

    def fit(self, frame: pd.DataFrame, labels: Labels | None) -> tuple[AddedFeatures, pd.DataFrame]:
        assert labels is not None
        if len(frame) < MIN_ROWS or labels.y.min() == labels.y.max():
            return AddedFeatures(()), frame
        screen = Screen(frame, labels, self.seed)
        made: list[Made] = []
        for block in self.blocks:
            found = SCREENED_BLOCKS[block](screen)
            screen.keep(found)
            made += found
        return AddedFeatures(tuple(one.feature for one in made)), with_columns(frame, [one.columns for one in made])


def auto_features(*, uses_target: bool = True, blocks: Collection[str] = BLOCKS, seed: int = 0) -> FeatureSet:
    """The input columns, followed by those that the blocks make.

    Args:
        uses_target: With False, only the blocks that need no target are used.
        blocks: Names from `BLOCKS`.
        seed: Varies the quick model and the sample, and so the choice among close candidates.
    """
    if unknown := [block for block in blocks if block not in BLOCKS]:
        raise BlendError(f"There is no block of features called {unknown[0]!r}. Choose from {', '.join(BLOCKS)}.")
    steps: list[Step] = []
    if plain := tuple(block for block in PLAIN_BLOCKS if block in blocks):
        steps.append(PlainFeatures(plain))
    if uses_target and (screened := tuple(block for block in SCREENED_BLOCKS if block in blocks)):
        steps.append(ScreenedFeatures(screened, seed))
    return FeatureSet("auto", tuple(steps))
