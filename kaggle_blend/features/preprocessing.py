"""From a raw frame to a numeric matrix, fitted on a fold's training rows alone."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder

from kaggle_blend.estimators import target_encoder
from kaggle_blend.features.old_column_types import CYCLES, Kind, as_category, expanded, kind_of
from kaggle_blend.inner_splits import InnerSplitter
from kaggle_blend.lazy import pd

Style = Literal["gaps", "filled", "scaled", "sparse"]
# Categories with more levels than this are target-encoded.
ONE_HOT_LEVELS = {"gaps": 8, "filled": 8, "scaled": 30, "sparse": 30}
COMMON_WORDS, TOPICS, VOCABULARY = 40, 32, 50_000
CLIP_SIGMAS = 6


class TabularPreprocessor(TransformerMixin, BaseEstimator):
    """Encodes text, categories and dates.

    Numbers keep their `gaps`, have them `filled`, or are also `scaled`. `sparse` is `scaled` with the
    whole TF-IDF matrix of any free text. `classify` says whether the target is classes.
    """

    def __init__(self, style: Style = "gaps", classify: bool = False) -> None:
        self.style, self.classify = style, classify

    def fit(self, x: Any, y: Any) -> TabularPreprocessor:
        self.fit_transform(x, y)
        return self

    def fit_transform(self, x: Any, y: Any = None, units: np.ndarray | None = None, **_: Any) -> Any:
        """Target encoding is cross-fitted, so no row is encoded with its own target, nor with its unit's."""
        if sparse.issparse(x):
            return x
        frame = pd.DataFrame(x)
        self.kinds_ = [kind_of(column) for _, column in frame.items()]
        plain, kinds = self._plain(frame)
        scaled = self.style in ("scaled", "sparse")
        numbers, categories = ([name for name in plain if kinds[name] == kind] for kind in ("number", "category"))
        few = [name for name in categories if plain[name].nunique() <= ONE_HOT_LEVELS[self.style]]
        many = [name for name in categories if name not in few]
        steps = [
            ("numbers", _Numbers(self.style != "gaps", scaled), numbers),
            ("few", OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32), few),
            ("many", _HighCardinalityEncoder(self.classify, scaled, units), many),
            *((name, _TextEncoder(self.style == "sparse"), name) for name in plain if kinds[name] == "text"),
        ]
        self.columns_ = ColumnTransformer(steps, sparse_threshold=1.0 if self.style == "sparse" else 0.0)
        return self.columns_.fit_transform(plain, y if y is None else np.asarray(y))

    def needs_target(self, x: Any) -> bool:
        if sparse.issparse(x):
            return False
        frame = pd.DataFrame(x)
        self.kinds_ = [kind_of(column) for _, column in frame.items()]
        plain, kinds = self._plain(frame)
        return any(plain[name].nunique() > ONE_HOT_LEVELS[self.style] for name in plain if kinds[name] == "category")

    def transform(self, x: Any) -> Any:
        return x if sparse.issparse(x) else self.columns_.transform(self._plain(pd.DataFrame(x))[0])

    def _plain(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Kind]]:
        columns, kinds = {}, {}
        for place, ((_, column), how) in enumerate(zip(frame.items(), self.kinds_, strict=True)):
            for suffix, kind, values in expanded(column, how):
                if suffix in CYCLES and self.style in ("scaled", "sparse"):
                    kind, values = "category", as_category(pd.Series(values))
                columns[f"c{place}{suffix}"], kinds[f"c{place}{suffix}"] = np.asarray(values), kind
        return pd.DataFrame(columns), kinds


class _Numbers(TransformerMixin, BaseEstimator):
    """Fills gaps with the median and marks them; scaling takes the log of long tails first."""

    def __init__(self, fill: bool, scale: bool) -> None:
        self.fill, self.scale = fill, scale

    def fit(self, x: Any, y: Any = None) -> _Numbers:
        frame = pd.DataFrame(x)
        self.medians_ = frame.median().fillna(0).to_numpy()
        self.gappy_ = frame.isna().any().to_numpy()
        self.logged_ = ((frame.skew() > 1.5) & (frame.min() >= 0) & (frame.max() > 1)).to_numpy()
        values = self._shaped(x)
        self.means_, self.spreads_ = values.mean(axis=0), values.std(axis=0)
        # Flags keep their size, or a rare one would outweigh everything else.
        self.spreads_[np.isin(values, (0, 1)).all(axis=0) | (self.spreads_ < 1e-12)] = 1
        return self

    def _shaped(self, x: Any) -> np.ndarray:
        values = np.array(x, float)
        gaps = np.isnan(values)
        values = np.where(gaps, self.medians_, values)
        if self.scale:
            values[:, self.logged_] = np.log1p(values[:, self.logged_].clip(0))
        return np.hstack([values, gaps[:, self.gappy_]])

    def transform(self, x: Any) -> np.ndarray:
        if not self.fill:
            return np.asarray(x, float)
        values = self._shaped(x)
        return ((values - self.means_) / self.spreads_).clip(-CLIP_SIGMAS, CLIP_SIGMAS) if self.scale else values


class _HighCardinalityEncoder(TransformerMixin, BaseEstimator):
    """Categories of many levels, as the target's mean in each and as how common each is."""

    def __init__(self, classify: bool, scale: bool, units: np.ndarray | None = None) -> None:
        self.classify, self.scale, self.units = classify, scale, units

    def fit_transform(self, x: Any, y: Any = None, **_: Any) -> np.ndarray:
        counts = np.unique(y, return_counts=True)[1] if self.classify else np.array([len(y)])
        kind = "continuous" if not self.classify else "binary" if len(counts) == 2 else "multiclass"
        self.encoder_ = target_encoder(kind, int(np.clip(counts.max(), 2, 5)))
        self.counts_ = [column.value_counts() for _, column in x.items()]
        # A training row does not count itself, so that it looks like a row from outside.
        encoded = np.hstack([self._cross_fitted(x, y), np.log1p(self._counts(x) - 1)])
        self.numbers_ = _Numbers(self.scale, self.scale).fit(encoded)
        return self.numbers_.transform(encoded)

    def _cross_fitted(self, x: pd.DataFrame, y: np.ndarray) -> np.ndarray:
        encoded = self.encoder_.fit_transform(x, y)
        if self.units is not None and 1 < len(np.unique(self.units)) < len(y):
            classes = np.unique(y, return_inverse=True)[1] if self.classify else None
            for fitted, held in InnerSplitter(self.units, np.zeros(len(y), bool)).split(5, 5, 0, classes):
                encoded[held] = clone(self.encoder_).fit(x.iloc[fitted], y[fitted]).transform(x.iloc[held])
        return encoded

    def fit(self, x: Any, y: Any) -> _HighCardinalityEncoder:
        self.fit_transform(x, y)
        return self

    def _counts(self, x: Any) -> np.ndarray:
        pairs = zip(x.items(), self.counts_, strict=True)
        return np.column_stack([column.map(counts).fillna(0).to_numpy(float) for (_, column), counts in pairs])

    def transform(self, x: Any) -> np.ndarray:
        return self.numbers_.transform(np.hstack([self.encoder_.transform(x), np.log1p(self._counts(x))]))


class _TextEncoder(TransformerMixin, BaseEstimator):
    """TF-IDF: whole, or as the commonest words and a few topics."""

    def __init__(self, whole: bool) -> None:
        self.whole = whole

    def fit(self, x: Any, y: Any = None) -> _TextEncoder:
        self.tfidf_ = TfidfVectorizer(min_df=3, max_features=VOCABULARY, sublinear_tf=True, dtype=np.float32)
        try:
            words = self.tfidf_.fit_transform(x)
        except ValueError:
            # No word occurs often enough to learn from.
            self.tfidf_ = None
            return self
        self.common_ = np.argsort(self.tfidf_.idf_, kind="stable")[:COMMON_WORDS]
        is_prose = words.nnz > 5 * words.shape[0] and words.shape[1] > 2 * TOPICS
        self.topics_ = TruncatedSVD(TOPICS, random_state=0).fit(words) if is_prose and not self.whole else None
        return self

    def transform(self, x: Any) -> Any:
        if self.tfidf_ is None:
            return np.zeros((len(x), 1))
        words = self.tfidf_.transform(x)
        if self.whole:
            return 3 * words
        return 3 * np.hstack(
            [words[:, self.common_].toarray(), *([self.topics_.transform(words)] if self.topics_ else [])]
        )
