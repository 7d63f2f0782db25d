"""The blocks of `auto`, in the order in which they are tried. A new block is a function, listed here."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from kaggle_blend.errors import BlendError
from kaggle_blend.features.auto.additive import additive
from kaggle_blend.features.auto.arithmetic import arithmetic
from kaggle_blend.features.auto.combinations import pairs_and_triples
from kaggle_blend.features.auto.counts import counts
from kaggle_blend.features.auto.dates import date_parts
from kaggle_blend.features.auto.digits import digits
from kaggle_blend.features.auto.group_statistics import group_statistics
from kaggle_blend.features.auto.ids import id_pairs
from kaggle_blend.features.auto.keys import KeyMeans, as_category, shared_count_name
from kaggle_blend.features.auto.made import AddedFeatures, Feature, Made, with_columns
from kaggle_blend.features.auto.row_totals import row_totals
from kaggle_blend.features.auto.screen import Screen
from kaggle_blend.features.auto.surfaces import surfaces
from kaggle_blend.features.auto.terms import Number
from kaggle_blend.features.auto.values import keys_for_categories, numbers_as_categories
from kaggle_blend.features.auto.words import words
from kaggle_blend.features.steps import FeatureSet, Labels, Step
from kaggle_blend.lazy import pd

PLAIN_BLOCKS: dict[str, Callable[[pd.DataFrame], list[Feature]]] = {"counts": counts}
SCREENED_BLOCKS: dict[str, Callable[[Screen], list[Made]]] = {
    "ids": id_pairs,
    "arithmetic": arithmetic,
    "totals": row_totals,
    "words": words,
    "additive": additive,
    "values": numbers_as_categories,
    "surfaces": surfaces,
    "digits": digits,
    "groups": group_statistics,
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
    as_categories: bool
    uses_target = True

    def fit(self, frame: pd.DataFrame, labels: Labels | None) -> tuple[AddedFeatures, pd.DataFrame]:
        assert labels is not None
        if len(frame) < MIN_ROWS or labels.y.min() == labels.y.max():
            return AddedFeatures(()), frame
        parts = date_parts(frame)
        with threadpool_limits(1):
            screen = Screen(with_columns(frame, [part.columns(frame) for part in parts]), labels, self.seed)
            made = self._run_blocks(screen)
            dropped = _useless_counts(screen)
        fitted = AddedFeatures(tuple(one.feature for one in made), parts, dropped)
        return fitted, with_columns(frame.drop(columns=list(dropped)), [one.columns for one in made])

    def _run_blocks(self, screen: Screen) -> list[Made]:
        made: list[Made] = []
        for block in self.blocks:
            found = SCREENED_BLOCKS[block](screen)
            screen.keep(found)
            made += found
        if self.as_categories:
            made = [one for one in made if not isinstance(one.feature, KeyMeans)]
            made += [as_category(key, screen.frame) for key in keys_for_categories(screen)]
        return made


def _useless_counts(screen: Screen) -> tuple[str, ...]:
    """Counts were made without the target. One stays if its key was chosen, or on evidence of its own."""
    of_keys = {shared_count_name(key) for key in screen.keys}
    others = [Number(name) for name in screen.counts if name not in of_keys]
    helpful = screen.best_formulas(others, len(others))
    return tuple(count.column for count in others if count not in helpful)


def auto_features(
    *, uses_target: bool = True, blocks: Collection[str] = BLOCKS, seed: int = 0, as_categories: bool = False
) -> FeatureSet:
    """The input columns, followed by those that the blocks make.

    Args:
        uses_target: With False, only the blocks that need no target are used.
        blocks: Names from `BLOCKS`.
        seed: Varies the quick model and the sample, and so the choice among close candidates.
        as_categories: Give the chosen keys as categories instead of as target means, for a model that encodes
            categories in its own way.
    """
    if unknown := [block for block in blocks if block not in BLOCKS]:
        raise BlendError(f"There is no block of features called {unknown[0]!r}. Choose from {', '.join(BLOCKS)}.")
    steps: list[Step] = []
    if plain := tuple(block for block in PLAIN_BLOCKS if block in blocks):
        steps.append(PlainFeatures(plain))
    if uses_target and (screened := tuple(block for block in SCREENED_BLOCKS if block in blocks)):
        steps.append(ScreenedFeatures(screened, seed, as_categories))
    return FeatureSet("auto", tuple(steps))
