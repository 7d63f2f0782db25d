"""Which trial to run next: the one with the most expected gain to the blend for its cost."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from kaggle_blend.models.context import ModelContext
from kaggle_blend.models.registry import FAMILIES
from kaggle_blend.search.costs import MIN_SAMPLE_ROWS, Costs
from kaggle_blend.search.portfolio import QUICK, Entry
from kaggle_blend.store.search_history import TrialRecord
from kaggle_blend.training.model_recipe import ModelRecipe

# Of the time that is left, the most that the first trial may take; the leading entry's; any other while it has rivals;
# and the last.
QUICK_SHARE, LEADER_SHARE, TRIAL_SHARE, LAST_SHARE = 0.12, 0.65, 0.4, 0.85
QUICK_SPEED, QUICK_ROWS = 7.0, 100_000
# With time for so many such trials, a booster goes at half its rate.
AMPLE_TRIALS, SLOW_SPEED = 25, 0.5
# Below 1, since many cheap trials do not add up to one good one.
COST_POWER = 0.6
# In percent of the loss, what a second trial is expected to add for an entry that has all the weight.
REPEAT_GAIN, LEAST_WEIGHT = 0.3, 0.03
# With fewer rows, one fold's rounds are too noisy a guide for the others.
MIN_ROWS_TO_SHARE_ROUNDS = 5_000
# Every so many trials of an entry repeat its best with another seed.
SEED_EVERY = 3
MAX_FAILURES = 2
# An entry with no seed soon repeats itself, and is so cheap that it would fill every gap with near-copies.
MAX_TRIALS_WITHOUT_SEED = 3
OTHER_SETS = ("auto", "auto_columns", "raw")


@dataclass(frozen=True)
class Choice:
    entry: Entry
    recipe: ModelRecipe
    params: Mapping[str, Any]


@dataclass(frozen=True)
class Chooser:
    """`feature_sets` stand in for every entry's, if the user named any. `weights` are the saved models'."""

    entries: Sequence[Entry]
    feature_sets: Sequence[str] | None
    context: ModelContext
    costs: Costs
    trials: Sequence[TrialRecord]
    weights: Mapping[str, float]

    def first(self, seconds: float) -> Choice:
        """A cheap model, whatever the time. `seconds` are on one core."""
        families = {entry.family for entry in self.entries}
        entries = [entry for entry in QUICK if entry.family in families] or [self.entries[0]]
        cheapest: list[Choice] = []
        for entry in entries:
            family = FAMILIES[entry.family]
            recipe = replace(self._recipe(entry), speed=QUICK_SPEED if family.finds_rounds else family.max_speed)
            if self.context.rows > 2 * QUICK_ROWS:
                recipe = replace(recipe, max_rows=QUICK_ROWS)
            allowed = QUICK_SHARE * seconds + self.costs.other_seconds(recipe)
            fitting = self.costs.within(recipe, allowed, may_sample=True)
            if fitting and not cheapest:
                return Choice(entry, fitting, {})
            cheapest.append(Choice(entry, fitting or replace(recipe, max_rows=MIN_SAMPLE_ROWS), {}))
        # A booster can stop at any time, so it is passed over only for one that is far cheaper.
        first, last = cheapest[0], cheapest[-1]
        is_far_cheaper = self.costs.seconds(first.recipe) > max(seconds, 3 * self.costs.seconds(last.recipe))
        if is_far_cheaper:
            return last
        return first

    def next(self, seconds: float) -> Choice | None:
        """None if nothing can end within `seconds` on one core."""
        leader = self.entries[0]
        if not self._of(leader) and (choice := self._choice(leader, LEADER_SHARE * seconds)):
            return choice
        for share in (TRIAL_SHARE, LAST_SHARE):
            values = {}
            for place, entry in enumerate(self.entries):
                recipe = self.costs.within(self._recipe(entry), share * seconds, may_sample=False)
                if recipe and (gain := self._expected_gain(entry)):
                    values[place] = gain / recipe.speed**COST_POWER / self.costs.seconds(recipe) ** COST_POWER
            for place in sorted(values, key=lambda place: -values[place]):
                if choice := self._choice(self.entries[place], share * seconds):
                    return choice
        return None

    def _recipe(self, entry: Entry) -> ModelRecipe:
        shares_rounds = self.context.rows >= MIN_ROWS_TO_SHARE_ROUNDS and not self.context.in_time_order
        return ModelRecipe(
            entry.family,
            dict(entry.settings),
            list(self.feature_sets or [entry.feature_set]),
            shares_rounds=shares_rounds and FAMILIES[entry.family].finds_rounds,
        )

    def _of(self, entry: Entry) -> list[TrialRecord]:
        return [trial for trial in self.trials if trial.entry == entry.name and trial.verdict != "no time left"]

    def _expected_gain(self, entry: Entry) -> float:
        earlier = self._of(entry)
        if not earlier:
            return entry.gain
        if FAMILIES[entry.family].needs_series:
            # Its settings hardly matter.
            return 0.0
        if sum(trial.verdict == "failed" for trial in earlier) >= MAX_FAILURES:
            return 0.0
        has_rivals = any(FAMILIES[other.family].is_random for other in self.entries)
        if has_rivals and not FAMILIES[entry.family].is_random and len(earlier) >= MAX_TRIALS_WITHOUT_SEED:
            return 0.0
        weight = sum(self.weights.get(trial.name, 0) for trial in earlier)
        prior = REPEAT_GAIN * (weight + LEAST_WEIGHT) / len(earlier)
        latest = [100 * max(trial.gain, 0) for trial in earlier[1:][-2:] if trial.verdict != "running"]
        return (2 * prior + sum(latest)) / (2 + len(latest))

    def _choice(self, entry: Entry, seconds: float) -> Choice | None:
        recipe, earlier, params = self._recipe(entry), self._of(entry), {}
        family = FAMILIES[entry.family]
        saved = [trial for trial in earlier if trial.verdict == "saved"]
        if saved and family.is_random and len(earlier) % SEED_EVERY == 0:
            best = max(saved, key=lambda trial: self.weights.get(trial.name, 0))
            recipe = replace(recipe, settings=best.recipe["settings"], feature_sets=best.recipe["feature_sets"])
            params = best.params
        elif earlier:
            recipe, params = self._tuned(entry, recipe, earlier)
        if earlier and family.is_random:
            recipe = replace(recipe, seed=len(earlier))
        if family.finds_rounds and AMPLE_TRIALS * self.costs.seconds(recipe) * TRIAL_SHARE < seconds:
            recipe = replace(recipe, speed=SLOW_SPEED)
        # Only the leading entry is worth fitting to a sample of the rows.
        fitting = self.costs.within(recipe, seconds, may_sample=entry is self.entries[0] and not earlier)
        if fitting is None or any(trial.recipe == asdict(fitting) for trial in earlier):
            return None
        return Choice(entry, fitting, params)

    def _tuned(
        self, entry: Entry, recipe: ModelRecipe, earlier: Sequence[TrialRecord]
    ) -> tuple[ModelRecipe, dict[str, Any]]:
        """Optuna draws the settings and the features, having been told how the entry's earlier trials scored."""
        import optuna

        from kaggle_blend.ensemble.methods.optuna import quiet_optuna

        def draw(trial: optuna.Trial) -> ModelRecipe:
            drawn = replace(recipe, settings={**entry.settings, **FAMILIES[entry.family].space(trial, self.context)})
            if self.feature_sets:
                return drawn
            sets = [entry.feature_set, *(name for name in OTHER_SETS if name != entry.feature_set)]
            # The entry's own set is the likeliest.
            place = int(np.digitize(trial.suggest_float("features", 0, 1), [0.6, 0.85]))
            return replace(drawn, feature_sets=[sets[place]])

        told = [trial for trial in earlier if trial.params and trial.verdict in ("saved", "no gain")]
        scores = [self.context.metric.sign * trial.model_score for trial in told if trial.model_score is not None]
        with quiet_optuna():
            sampler = optuna.samplers.TPESampler(seed=len(self.trials), n_startup_trials=4)
            study = optuna.create_study(direction="maximize", sampler=sampler)
            for record in told:
                study.enqueue_trial(record.params)
                draw(trial := study.ask())
                if record.model_score is None:
                    study.tell(trial, min(scores, default=0.0))
                else:
                    study.tell(trial, self.context.metric.sign * record.model_score)
            drawn = draw(trial := study.ask())
        return drawn, trial.params
