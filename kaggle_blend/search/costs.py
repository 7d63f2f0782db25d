"""How long a trial will take and how much memory, and how to make it fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

import psutil

from kaggle_blend.models.context import ModelContext
from kaggle_blend.models.registry import FAMILIES, fold_cost
from kaggle_blend.store.search_history import TrialRecord
from kaggle_blend.training.fold_features import MAX_CACHED_BYTES
from kaggle_blend.training.model_recipe import ModelRecipe

# Twice the speed does not quite halve the time.
SPEED_POWER = 0.75
# A sample of fewer training rows than this is not worth fitting to.
MIN_SAMPLE_ROWS = 20_000
# Of the free memory, for all the workers. A fit needs about so many bytes for each training value.
MEMORY_SHARE, BYTES_A_VALUE = 0.6, 24


@dataclass(frozen=True)
class Costs:
    """Seconds are on one core, for all the folds. `trials` are the search's so far, from which estimates improve."""

    context: ModelContext
    columns: int
    test_rows: int
    fold_count: int
    workers: int
    trials: Sequence[TrialRecord]

    def width(self, recipe: ModelRecipe) -> int:
        measured = [trial.columns for trial in self._on_sets(recipe) if trial.columns]
        if measured:
            return measured[-1]
        if list(recipe.feature_sets) == ["raw"]:
            return self.columns
        return self.columns + min(self.columns, 30) + 10

    def usual_seconds(self, recipe: ModelRecipe, columns: int) -> float:
        """Of fitting, as its family expects."""
        context = self.context
        if recipe.max_rows:
            context = replace(context, rows=min(context.rows, int(recipe.max_rows / 0.8)))
        folds: float = self.fold_count + context.in_time_order
        if recipe.shares_rounds:
            # Its family counts two fits a fold.
            folds = (folds + 1) / 2
        return folds * fold_cost(recipe.family, context, columns) / recipe.speed**SPEED_POWER

    def fitting_seconds(self, recipe: ModelRecipe) -> float:
        return self._pace(recipe) * self.usual_seconds(recipe, self.width(recipe))

    def other_seconds(self, recipe: ModelRecipe) -> float:
        """For its features, its predictions and saving them."""
        rows, width = self.context.rows + self.test_rows, self.width(recipe)
        predicted = self.context.rows + self.fold_count * self.test_rows
        predicting = 0.1 + 2e-6 * predicted * self.context.outputs * self.context.fits
        measured = [trial.feature_seconds for trial in self._on_sets(recipe) if trial.pace]
        # A worker that cannot keep every fold's features makes them again.
        if len(measured) > 1 or (measured and rows * width * BYTES_A_VALUE > MAX_CACHED_BYTES):
            return predicting + measured[-1]
        encoding = 1e-8 * self.fold_count * rows * width
        if list(recipe.feature_sets) == ["raw"] or self._on_sets(recipe):
            return predicting + encoding
        screened = min(self.context.rows, 50_000) * min(self.context.outputs, 2)
        screening = (0.15 + 8e-7 * screened * (min(self.columns, 60) + 10)) * self.fold_count
        return predicting + 4 * encoding + screening * min(self.context.fits, 8)

    def seconds(self, recipe: ModelRecipe) -> float:
        return self.fitting_seconds(recipe) + self.other_seconds(recipe)

    def within(self, recipe: ModelRecipe, seconds: float, may_sample: bool) -> ModelRecipe | None:
        """Made quicker, as far as it must be: first by its family's own means, and then by fewer rows."""
        recipe = self._within_memory(recipe)
        fitting = seconds - self.other_seconds(recipe)
        if fitting <= 0:
            return None
        speed = recipe.speed * (self.fitting_seconds(recipe) / fitting) ** (1 / SPEED_POWER)
        if speed <= recipe.speed:
            return recipe
        recipe = replace(recipe, speed=round(min(speed, max(recipe.speed, FAMILIES[recipe.family].max_speed)), 2))
        rows = recipe.max_rows or int(0.8 * self.context.rows)
        while self.fitting_seconds(recipe) > 1.05 * fitting:
            rows = int(0.8 * rows)
            if not may_sample or rows < MIN_SAMPLE_ROWS:
                return None
            recipe = replace(recipe, max_rows=rows)
        return recipe

    def _within_memory(self, recipe: ModelRecipe) -> ModelRecipe:
        room = MEMORY_SHARE * psutil.virtual_memory().available / self.workers
        rows = int(room / BYTES_A_VALUE / (self.width(recipe) + 2 * self.context.outputs))
        if rows >= (recipe.max_rows or self.context.rows):
            return recipe
        return replace(recipe, max_rows=max(rows, MIN_SAMPLE_ROWS))

    def _on_sets(self, recipe: ModelRecipe) -> list[TrialRecord]:
        return [trial for trial in self.trials if list(trial.recipe["feature_sets"]) == list(recipe.feature_sets)]

    def _pace(self, recipe: ModelRecipe) -> float:
        """That of its family's trials, or else of like ones. Boosters all need many rounds on the same data."""
        measured = [trial for trial in self.trials if trial.pace]
        same = [trial for trial in measured if trial.recipe["family"] == recipe.family]
        if on_same_sets := [trial.pace for trial in self._on_sets(recipe) if trial in same and trial.pace]:
            return median(on_same_sets[-3:])
        if not same and FAMILIES[recipe.family].finds_rounds:
            same = [trial for trial in measured if FAMILIES[trial.recipe["family"]].finds_rounds]
        # Weaker evidence, so halfway to what is usual.
        return median([trial.pace for trial in same if trial.pace] or [1.0]) ** 0.6
