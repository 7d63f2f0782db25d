"""What a block that uses the target works with: the fold's rows, their strong columns, and a way to choose."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np

from kaggle_blend.features.auto.additive_model import AdditiveModel, Basis, Ramps
from kaggle_blend.features.auto.evidence import Evidence, threshold
from kaggle_blend.features.auto.keys import SMOOTHING, Key, Levels, encode_key, is_shared_count
from kaggle_blend.features.auto.made import Made
from kaggle_blend.features.auto.quick_model import ROUNDS, QuickModel, as_outputs
from kaggle_blend.features.auto.targets import Targets
from kaggle_blend.features.auto.terms import Category, Number, Term, category_columns, number_columns
from kaggle_blend.features.steps import Labels
from kaggle_blend.features.target_encoding import fit_means
from kaggle_blend.lazy import pd

SAMPLE_ROWS = 100_000
SAMPLE_CELLS = 10_000_000
MAX_COLUMNS = 60
# The newest and strongest inputs, beside which the quick model learns new columns.
COMPANIONS = 12
FEW_LEVELS = 12
MANY_LEVELS = 30
MAX_IDS = 24
MAX_ADDITIVE_ROWS = 200_000
MAX_ADDITIVE_NUMBERS = 30
MAX_ADDITIVE_CATEGORIES = 15

Candidate = TypeVar("Candidate")


class Formula(Protocol):
    def values(self, frame: pd.DataFrame) -> np.ndarray: ...


AnyFormula = TypeVar("AnyFormula", bound=Formula)


class Screen:
    """`numbers` and `categories` are the columns that vary, the strongest first. Candidates are tried on `sample`."""

    def __init__(self, frame: pd.DataFrame, labels: Labels, seed: int) -> None:
        self.counts = [name for name in frame.columns if is_shared_count(name)]
        self.keys: list[Key] = []
        self.frame, self.labels, self.targets, self._seed = frame, labels, Targets.of(labels), seed
        self._rows = np.arange(len(frame))
        self.sample, self._sample_labels = frame, labels
        size = int(np.clip(SAMPLE_CELLS // max(frame.shape[1], 1), SAMPLE_ROWS // 10, SAMPLE_ROWS))
        if len(frame) > size:
            self._rows = np.sort(np.random.default_rng(seed).choice(len(frame), size, replace=False))
            self.sample, self._sample_labels = frame.iloc[self._rows], labels.take(self._rows)
        self._sample_targets = Targets(self.targets.names, self.targets.values[self._rows])
        self._codes: dict[str, np.ndarray] = {}
        self._levels: dict[str, int] = {}
        self._model = QuickModel.start(self._sample_targets, self._sample_labels)
        self._inputs: list[np.ndarray] = []
        self._unseen: list[np.ndarray] = []
        self._evidence = self._before_model = self._errors()
        self.terms = self._rank_columns()
        self.numbers = [term.column for term in self.terms if isinstance(term, Number)]
        self.categories = [term.column for term in self.terms if isinstance(term, Category)]

    def codes(self, *terms: Term) -> np.ndarray:
        """A number for each of the sample's rows, equal where the terms are."""
        for term in terms:
            if term.name not in self._codes:
                self._codes[term.name] = pd.factorize(term.tokens(self.sample))[0]
        codes = self._codes[terms[0].name]
        for term in terms[1:]:
            codes = codes * self.levels(term) + self._codes[term.name]
            if codes.max() > len(codes) // 4:
                codes = pd.factorize(codes)[0]
        return codes

    def levels(self, term: Term) -> int:
        if term.name not in self._levels:
            self._levels[term.name] = int(self.codes(term).max()) + 1
        return self._levels[term.name]

    def best_keys(self, keys: Sequence[Key], limit: int) -> list[Key]:
        used = {_term_names(key) for key in self.keys}
        keys = [key for key in keys if _term_names(key) not in used]
        limit = -(-limit // len(self.targets.names))
        return self.best(keys, limit, lambda key: self.codes(*key.terms), Evidence.of_key, Evidence.remove_key)

    def best_formulas(self, formulas: Sequence[AnyFormula], limit: int) -> list[AnyFormula]:
        return self.best(
            formulas, limit, lambda formula: formula.values(self.sample), Evidence.of_number, Evidence.remove_number
        )

    def encode(self, key: Key, smoothing: float = SMOOTHING) -> Made:
        self.keys.append(key)
        return encode_key(key, self.frame, self.labels, self.targets, smoothing)

    @property
    def unexplained(self) -> float:
        """The share of a numeric target's variance that the quick model leaves."""
        return float(np.average((self._model.y - self._model.scores)[:, 0] ** 2, weights=self._model.weight))

    def encode_precisely(self, key: Key) -> Made:
        """As `encode`, unless the levels' means would mostly carry the chance mix of the other columns."""
        codes = self.codes(*key.terms)
        if self._before_model.scatter(codes) > 3 * self.evidence.scatter(codes) and self.additive_model:
            self.keys.append(key)
            return self.additive_model.effects(key.name, [key], SMOOTHING)
        return self.encode(key)

    @cached_property
    def additive_model(self) -> AdditiveModel | None:
        """None for many rows, where it would cost most and add least."""
        if len(self.frame) > MAX_ADDITIVE_ROWS:
            return None
        ramps = [Ramps.of(self.sample, name) for name in self.numbers[:MAX_ADDITIVE_NUMBERS]]
        small = [Category(name) for name in self.categories if self.levels(Category(name)) <= MANY_LEVELS]
        flags = [Levels.fit(Key((term,)), self.sample)[0] for term in small[:MAX_ADDITIVE_CATEGORIES]]
        return AdditiveModel(Basis(tuple(ramps), tuple(flags)), self.frame, self.labels, self.targets)

    def recurs(self, term: Term) -> bool:
        """Whether most rows have a level that another inner fold has too, as most new rows then will."""
        codes = self.codes(term)
        cells = codes * (self._evidence.folds.max() + 1) + self._evidence.folds
        return bool((np.bincount(codes)[codes] > np.bincount(cells)[cells]).mean() > 0.5)

    @cached_property
    def ids(self) -> list[Term]:
        """Columns of many levels that tell of the target, and far more than their order does. Twins count once."""
        found: list[Term] = []
        for term in self.terms[:MAX_IDS]:
            codes = self.codes(term)
            if not MANY_LEVELS < self.levels(term) < len(codes) / 2:
                continue
            if any(np.array_equal(codes, self.codes(other)) for other in found):
                continue
            evidence = self._before_model.copy()
            if isinstance(term, Number):
                values = term.values(self.sample)
                evidence.remove_number(values)
                if (values % 1 > 0).any() or evidence.gain_of_key(codes) < self._before_model.gain_of_key(codes) / 2:
                    continue
            if evidence.of_key(codes) > threshold(MAX_IDS):
                found.append(term)
        return found

    def keys_that_tell(self, keys: Sequence[Key]) -> list[Key]:
        """Those that tell of the target, whether or not other columns tell the same, the clearest first."""
        scores = np.array([self._before_model.of_key(self.codes(*key.terms)) for key in keys])
        return [keys[place] for place in np.argsort(-scores, kind="stable") if scores[place] > threshold(len(keys))]

    def improves(self, keys: Sequence[Key], given: Sequence[Key], smoothing: float) -> bool:
        """Whether `keys` together clearly add to `given`, for a quick model, on rows that it was not fitted to."""
        folds = self._evidence.folds
        held = folds > 0.6 * folds.max()
        if held.all() or not held.any():
            return False
        model = QuickModel.start(self._sample_targets, self._sample_labels)
        inputs, losses = self._inputs + self._unseen, []
        for more in (given, keys):
            for key in more:
                inputs += self._target_means(self.codes(*key.terms), smoothing)
            losses.append(model.held_out_losses(np.column_stack(inputs), held, self._seed))
        gains = losses[0] - losses[1]
        return bool(gains.sum() > 3.5 * np.linalg.norm(gains))

    def confirms(self, effects: np.ndarray) -> bool:
        """Whether cross-fitted effects on `targets`, with a row for each, explain the quick model's errors."""
        return self.evidence.of_effect(as_outputs(effects.T[self._rows]).T) > threshold(1)

    def keep(self, made: Sequence[Made]) -> None:
        """Later candidates must add to these."""
        for one in made:
            self._unseen += [values[self._rows] for values in one.columns.values() if isinstance(values, np.ndarray)]

    @property
    def evidence(self) -> Evidence:
        if self._unseen:
            count = min(len(self._unseen) + COMPANIONS, MAX_COLUMNS)
            self._inputs, self._unseen = self._unseen + self._inputs, []
            self._boost(self._inputs[:count], ROUNDS // 3)
        return self._evidence

    def best(
        self,
        candidates: Sequence[Candidate],
        limit: int,
        read: Callable[[Candidate], np.ndarray],
        score: Callable[[Evidence, np.ndarray], float],
        remove: Callable[[Evidence, np.ndarray], None],
    ) -> list[Candidate]:
        """Forward selection. Scores mostly fall as others are chosen, so only the leader's is brought up to date."""
        if not candidates:
            return []
        evidence, bar = self.evidence.copy(), threshold(len(candidates))
        scores = np.array([score(evidence, read(candidate)) for candidate in candidates])
        chosen: list[Candidate] = []
        while len(chosen) < limit and scores.max() > bar:
            leader = int(scores.argmax())
            values = read(candidates[leader])
            scores[leader] = score(evidence, values)
            if scores[leader] > bar and scores[leader] >= 0.9 * scores.max():
                chosen.append(candidates[leader])
                remove(evidence, values)
                scores[leader] = -np.inf
        return chosen

    def _rank_columns(self) -> list[Term]:
        inputs: list[tuple[Term, np.ndarray]] = []
        for name in number_columns(self.sample):
            values = Number(name).values(self.sample)
            if name not in self.counts and np.fmin.reduce(values) < np.fmax.reduce(values):
                inputs.append((Number(name), values.astype(np.float32)))
        for name in category_columns(self.sample):
            inputs += [(Category(name), values) for values in self._as_numbers(Category(name))]
        if len(inputs) > MAX_COLUMNS:
            inputs.sort(key=lambda pair: -self._evidence.of_number(pair[1]))
            del inputs[MAX_COLUMNS:]
        if not inputs:
            return []
        self._inputs = [values for _, values in inputs]
        strength = dict.fromkeys((term for term, _ in inputs), 0.0)
        for (term, _), gain in zip(inputs, self._boost(self._inputs, ROUNDS), strict=False):
            strength[term] += gain
        if self.labels.is_absolute:
            self._boost(self._inputs, ROUNDS // 2)
        self._inputs = [values for _, values in sorted(inputs, key=lambda pair: -strength[pair[0]])]
        return sorted(strength, key=lambda term: -strength[term])

    def _as_numbers(self, term: Term) -> list[np.ndarray]:
        """A category much as the encoder will show it to a tree."""
        levels = self.levels(term)
        if levels == 1:
            return []
        if levels <= FEW_LEVELS:
            return [self.codes(term).astype(np.float32)]
        return self._target_means(self.codes(term), SMOOTHING)

    def _target_means(self, codes: np.ndarray, smoothing: float) -> list[np.ndarray]:
        return list(fit_means(codes, codes.max() + 1, self._model.y, self._sample_labels, smoothing)[1].T)

    def _boost(self, inputs: list[np.ndarray], rounds: int) -> np.ndarray:
        # Outside rows often have another base rate, which is no evidence for any feature.
        x = np.column_stack([*inputs, self._sample_labels.splitter.is_extra])
        gains = self._model.boost(x, rounds, self._seed)
        self._evidence = self._errors()
        return gains

    def _errors(self) -> Evidence:
        labels = self._sample_labels
        residuals, curvature = self._model.errors()
        return Evidence(
            residuals, curvature, labels.fold_numbers.astype(np.intp), labels.has_groups or labels.in_time_order
        )


def _term_names(key: Key) -> frozenset[str]:
    return frozenset(term.name for term in key.terms)
