"""Free text as numbers: TF-IDF of its words or its characters, and the counts in a molecule's formula."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from kaggle_blend.features.cells import SAMPLE_SIZE, Cells, matches
from kaggle_blend.lazy import pc, pd

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix
    from sklearn.feature_extraction.text import CountVectorizer

UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
COMMON_TERMS, TOPICS, VOCABULARY = 40, 32, 50_000
FITTED_TEXTS = 100_000
# Beside standardised numbers, a vector of length 1 would count for too little.
WEIGHT = 3
_ELEMENT = r"([A-Z][a-z]?)(\d*\.?\d+)?"
MOST_ELEMENTS = 100


@dataclass(frozen=True)
class Terms:
    """TF-IDF: whole and sparse, or as the `common` terms and a few `topics`.

    The terms are words if `characters` is 0, and else runs of up to that many characters.
    """

    terms: list[str]
    idf: np.ndarray
    characters: int
    common: np.ndarray | None = None
    topics: np.ndarray | None = None

    @classmethod
    def fit(cls, column: pd.Series, whole: bool) -> Terms | None:
        """None if no term occurs often enough to learn from."""
        text = Cells.of(column).text
        text = text[:: 1 + len(text) // FITTED_TEXTS]
        characters = _run_length(text[:SAMPLE_SIZE])
        vectorizer = _vectorizer(characters).set_params(min_df=3, max_features=VOCABULARY)
        try:
            counts = vectorizer.fit_transform(text.to_pylist())
        except ValueError:
            return None
        terms = vectorizer.get_feature_names_out().tolist()
        idf = 1 + np.log((1 + len(text)) / (1 + np.bincount(counts.indices, minlength=len(terms))), dtype=np.float32)
        if whole:
            return cls(terms, idf, characters)
        common = np.argsort(idf, kind="stable")[:COMMON_TERMS]
        if len(terms) <= 2 * TOPICS or counts.nnz <= 5 * len(text) or len(text) <= TOPICS:
            return cls(terms, idf, characters, np.argsort(idf, kind="stable")[: 2 * TOPICS])
        from sklearn.utils.extmath import randomized_svd

        topics = randomized_svd(_tfidf(counts, idf), TOPICS, n_iter=5, random_state=0)[2]
        return cls(terms, idf, characters, common, np.ascontiguousarray(topics.T, np.float32))

    @property
    def is_sparse(self) -> bool:
        return self.common is None

    @property
    def suffixes(self) -> list[str]:
        if self.common is None:
            return [f" has {term}" for term in self.terms]
        suffixes = [f" has {self.terms[place]}" for place in self.common]
        if self.topics is not None:
            suffixes += [f" topic {place}" for place in range(self.topics.shape[1])]
        return suffixes

    def encode(self, column: pd.Series) -> np.ndarray | csr_matrix:
        cells = Cells.of(column)
        # The last row is for the gaps.
        weights = WEIGHT * _tfidf(self._counter.transform([*cells.text.to_pylist(), ""]), self.idf)
        if self.common is None:
            return weights[cells.codes]
        values = weights[:, self.common].toarray()
        if self.topics is not None:
            values = np.hstack([values, weights @ self.topics])
        return values[cells.codes]

    @cached_property
    def _counter(self) -> CountVectorizer:
        return _vectorizer(self.characters).set_params(vocabulary=self.terms)


def _run_length(sample: pa.Array) -> int:
    if not len(sample):
        return 0
    if matches(sample, UNSPACED_SCRIPTS).mean() > 0.5:
        return 2
    if matches(sample, r"\s").mean() < 0.5:
        return 3
    return 0


def _vectorizer(characters: int) -> CountVectorizer:
    from sklearn.feature_extraction.text import CountVectorizer

    if characters:
        return CountVectorizer(analyzer="char", ngram_range=(1, characters), lowercase=False, dtype=np.float32)
    return CountVectorizer(token_pattern=r"\w+", dtype=np.float32)


def _tfidf(counts: csr_matrix, idf: np.ndarray) -> csr_matrix:
    from sklearn.preprocessing import normalize

    counts.data = (1 + np.log(counts.data)) * idf[counts.indices]
    return normalize(counts, copy=False)


def elements_in(column: pd.Series) -> list[str]:
    """The common elements, if the cells are formulas such as `C6H12O6`."""
    sample = Cells.of(column.iloc[:: 1 + len(column) // SAMPLE_SIZE]).text
    if not len(sample) or matches(sample, rf"^({_ELEMENT})+[-+]?$").mean() < 0.8 or matches(sample, r"\d").mean() < 0.5:
        return []
    found = pd.Series(sample.to_pylist(), dtype=object).str.extractall(_ELEMENT)[0].value_counts()
    return sorted(found.index[found >= 3][:MOST_ELEMENTS])


def count_element(column: pd.Series, element: str) -> np.ndarray:
    cells = Cells.of(column)
    spaced = pc.replace_substring_regex(cells.text, _ELEMENT, r" \1 0\2 ")
    tokens = pc.split_pattern(spaced, " ")
    words, owners = tokens.flatten(), pc.list_parent_indices(tokens).to_numpy()
    places = np.flatnonzero(pc.equal(words, element).to_numpy(zero_copy_only=False))
    written = words.take(places + 1)
    amounts = np.where(matches(written, "^0$"), 1, written.cast(pa.float64()).to_numpy())
    return cells.spread(np.bincount(owners[places], amounts, len(cells.text)).astype(float), np.nan)
