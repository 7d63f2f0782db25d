"""A target encoding over the whole of train, as it shows in rows that are alone in their level.

There the encoding is the row's own target, which trees read off exactly. To an honest model such a row is like a test
row whose level train lacks. So a model has seen the targets if it knows far more than a peer just on those train rows,
and on those test rows has little to add to that peer.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kaggle_blend.audit.levels import MAX_KEYS, MAX_PAIRED_ROWS, level_codes
from kaggle_blend.audit.sample import OofAndTest
from kaggle_blend.lazy import pd

MIN_ROWS, MAX_PAIRED_COLUMNS = 40, 8
# If test is drawn as train is, both have singletons equally often (Good, 1953).
MAX_SHARE_RATIO = 1.6
# What a leak leaves of a peer's squared error on the singletons, as a share of what it leaves elsewhere.
MAX_ERROR_LEFT = 0.65
# How many times farther a leak is from the peer on OOF rows than on test rows. Averaging over folds gives a little.
MIN_DISTANCE_RATIO = 1.4
MIN_Z = 3.5


@dataclass(frozen=True)
class Singletons:
    """Flags for the sampled rows whose level of `key` no other train row has."""

    key: str
    train: np.ndarray
    test: np.ndarray


def singletons_in(train: pd.DataFrame, rows: np.ndarray, test: pd.DataFrame) -> list[Singletons]:
    """`rows` are train's sampled ones. `test` has only its sampled rows."""
    found = []
    for key, codes in _keys(train, test):
        counts = np.bincount(codes[: len(train)], minlength=codes.max() + 1)
        in_train, in_test = counts[codes[rows]] == 1, counts[codes[len(train) :]] == 0
        has_rows = min(in_train.sum(), in_test.sum(), (~in_train).sum()) >= MIN_ROWS
        if has_rows and 1 / MAX_SHARE_RATIO < in_test.mean() / in_train.mean() < MAX_SHARE_RATIO:
            found.append(Singletons(key, in_train, in_test))
    return found[:MAX_KEYS]


def _keys(train: pd.DataFrame, test: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Each one's name, and a code for each row of train and then of test."""
    coarse: list[tuple[str, np.ndarray]] = []
    for name in test.columns:
        codes = level_codes(pd.concat([train[name], test[name]]))
        yield repr(name), codes
        if codes.max() < len(codes) // 4 and len(train) <= MAX_PAIRED_ROWS:
            coarse = sorted([*coarse, (repr(name), codes)], key=lambda named: -named[1].max())[:MAX_PAIRED_COLUMNS]
    for (first, outer), (second, inner) in combinations(coarse, 2):
        yield f"{first} and {second}", level_codes(outer.astype(np.int64) * (inner.max() + 1) + inner)


@dataclass(frozen=True)
class KnownSingletons:
    """`error_left` is the share of a peer's squared error that the model leaves on them."""

    key: str
    error_left: float


def known_singletons(
    model: OofAndTest, peers: Sequence[OofAndTest], y: np.ndarray, keys: Sequence[Singletons]
) -> KnownSingletons | None:
    """For one column of predictions on the sampled rows. `y` and the OOF predictions may hold NaN."""
    errors = (np.array([model.oof, *(peer.oof for peer in peers)]) - y) ** 2
    is_known = ~np.isnan(errors).any(axis=0)
    errors[:, ~is_known] = 0
    flags = np.array([key.train for key in keys]) & is_known
    on_singletons = flags.astype(errors.dtype) @ errors.T
    elsewhere = errors.sum(axis=1) - on_singletons
    found = []
    for key, rows, inside, outside in zip(keys, flags, on_singletons, elsewhere, strict=True):
        # Peers may share the leak. Those that do not find the singletons harder.
        (unlike,) = np.nonzero(inside[0] * outside[1:] < MAX_ERROR_LEFT * inside[1:] * outside[0])
        if not len(unlike) or min(rows.sum(), (is_known & ~rows).sum()) < MIN_ROWS:
            continue
        # The best of them says most, unless it has another leak.
        ranked = unlike[outside[1:][unlike].argsort()]
        for peer in (peers[place] for place in {ranked[0], ranked[len(ranked) // 2], ranked[-1]}):
            here, there = (_Edge.of(model.oof[some], peer.oof[some], y[some]) for some in (rows, is_known & ~rows))
            assert model.test is not None and peer.test is not None
            if here.is_far_beyond(there) and _is_farther(here, _beyond(model.test[key.test], peer.test[key.test])):
                found.append(KnownSingletons(key.key, here.error_left))
    return min(found, key=lambda one: one.error_left, default=None)


@dataclass(frozen=True)
class _Edge:
    """What a model adds to a line through its peer: its `distances` from that, and how well they follow the errors."""

    distances: np.ndarray
    error_left: float
    z: float

    @classmethod
    def of(cls, values: np.ndarray, peer: np.ndarray, y: np.ndarray) -> _Edge:
        distances, errors = _beyond(values, peer), _beyond(y, peer)
        products = distances * errors
        if not products.sum() > 0:
            return cls(distances, 1.0, 0.0)
        explained = products.sum() ** 2 / (distances @ distances) / (errors @ errors)
        return cls(distances, float(1 - explained), float(products.mean() / products.std() * np.sqrt(len(y))))

    def is_far_beyond(self, other: _Edge) -> bool:
        """By Fisher's test of two correlations, with twice the usual bar, since errors are far from normal."""
        ours, theirs = np.arctanh(np.sqrt(1 - np.clip([self.error_left, other.error_left], 1e-6, 1)))
        z = (ours - theirs) / np.sqrt(1 / len(self.distances) + 1 / len(other.distances))
        return self.z > MIN_Z and z > 2 * MIN_Z and self.error_left < MAX_ERROR_LEFT * other.error_left


def _beyond(values: np.ndarray, peer: np.ndarray) -> np.ndarray:
    values, peer = values - values.mean(dtype=float), peer - peer.mean(dtype=float)
    return values - peer * (peer @ values) / max(peer @ peer, 1e-300)


def _is_farther(edge: _Edge, test_distances: np.ndarray) -> bool:
    """By sizes and not squares, which a few rows can swing."""
    oof, test = np.abs(edge.distances), np.abs(test_distances)
    error = np.sqrt(oof.var() / len(oof) + test.var() / len(test))
    return bool(oof.mean() > max(MIN_DISTANCE_RATIO * test.mean(), test.mean() + MIN_Z * error))
