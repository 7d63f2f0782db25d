"""What a block that uses the target works with: the fold's rows, their strong columns, and a way to choose."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import numpy as np

from kaggle_blend.features.auto.evidence import Evidence, threshold
from kaggle_blend.features.auto.keys import SMOOTHING, Key, encode_key
from kaggle_blend.features.auto.made import Made
from kaggle_blend.features.auto.quick_model import ROUNDS, QuickModel
from kaggle_blend.features.auto.targets import Targets
from kaggle_blend.features.auto.terms import Category, Number, Term, category_columns, number_columns
from kaggle_blend.features.steps import Labels
from kaggle_blend.features.target_encoding import fit_means
from kaggle_blend.lazy import pd

SAMPLE_ROWS = 100_000
MAX_COLUMNS = 60
FEW_LEVELS = 12

Candidate = TypeVar("Candidate")


class Formula(Protocol):
    def values(self, frame: pd.DataFrame) -> np.ndarray: ...


AnyFormula = TypeVar("AnyFormula", bound=Formula)


class Screen:
    """`numbers` and `categories` are the columns that vary, the strongest first. Candidates are tried on `sample`."""

    def __init__(self, frame: pd.DataFrame, labels: Labels, seed: int) -> None:
        self.frame, self.labels, self.targets, self._seed = frame, labels, Targets.of(labels), seed
        self._rows = np.arange(len(frame))
        self.sample, self._sample_labels = frame, labels
        if len(frame) > SAMPLE_ROWS:
            self._rows = np.sort(np.random.default_rng(seed).choice(len(frame), SAMPLE_ROWS, replace=False))
            self.sample, self._sample_labels = frame.iloc[self._rows], labels.take(self._rows)
        self._sample_targets = Targets(self.targets.names, self.targets.values[self._rows])
        self._codes: dict[str, np.ndarray] = {}
        self._model = QuickModel.start(self._sample_targets, self._sample_labels)
        self._inputs: list[np.ndarray] = []
        self._unseen: list[np.ndarray] = []
        self._evidence = self._errors()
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
        return int(self.codes(term).max()) + 1

    def best_keys(self, keys: Sequence[Key], limit: int) -> list[Key]:
        limit = -(-limit // len(self.targets.names))
        return self._best(keys, limit, lambda key: self.codes(*key.terms), Evidence.of_key, Evidence.remove_key)

    def best_formulas(self, formulas: Sequence[AnyFormula], limit: int) -> list[AnyFormula]:
        return self._best(
            formulas, limit, lambda formula: formula.values(self.sample), Evidence.of_number, Evidence.remove_number
        )

    def encode(self, key: Key, with_counts: bool = False) -> Made:
        return encode_key(key, self.frame, self.labels, self.targets, with_counts)

    def keep(self, made: Sequence[Made]) -> None:
        """Later candidates must add to these."""
        for one in made:
            self._unseen += [values[self._rows] for values in one.columns.values() if isinstance(values, np.ndarray)]

    @property
    def evidence(self) -> Evidence:
        if self._unseen:
            self._inputs, self._unseen = self._unseen + self._inputs, []
            self._boost(self._inputs[:MAX_COLUMNS], ROUNDS // 3)
        return self._evidence

    def _best(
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
            if np.fmin.reduce(values) < np.fmax.reduce(values):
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
        return sorted(strength, key=lambda term: -strength[term])

    def _as_numbers(self, term: Term) -> list[np.ndarray]:
        """A category much as the encoder will show it to a tree."""
        levels = self.levels(term)
        if levels == 1:
            return []
        if levels <= FEW_LEVELS:
            return [self.codes(term).astype(np.float32)]
        return list(fit_means(self.codes(term), levels, self._model.y, self._sample_labels, SMOOTHING)[1].T)

    def _boost(self, inputs: list[np.ndarray], rounds: int) -> np.ndarray:
        # Outside rows often have another base rate, which is no evidence for any feature.
        x = np.column_stack([*inputs, self._sample_labels.splitter.is_extra])
        gains = self._model.boost(x, rounds, self._seed)
        self._evidence = self._errors()
        return gains

    def _errors(self) -> Evidence:
        return Evidence(*self._model.errors(), self._sample_labels.fold_numbers.astype(np.intp))
