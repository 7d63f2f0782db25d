"""Trees that read a row's own target off an encoding over the whole of train.

They can where the row is alone in its level, since the mean is then its target. With a mean that leaves each row out,
they can within any level. Either way the model knows far more than a peer on those OOF rows, while on test rows of the
same kind it hardly differs from that peer. An honest model treats both alike.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kaggle_blend.audit.sample import OofAndTest
from kaggle_blend.audit.sampled_keys import MIN_ROWS, SampledKey

# If test is drawn as train is, its rows are alone in their level as often (Good, 1953).
MAX_SHARE_RATIO = 1.6
# What a leak leaves of a peer's squared error on rows that are alone, as a share of what it leaves elsewhere.
MAX_ERROR_LEFT = 0.65
# How many times farther a leak is from the peer on OOF rows than on test rows. Averaging over folds gives a little.
MIN_DISTANCE_RATIO = 1.4
MIN_Z = 3.5
MIN_ROWS_WITHIN, MIN_OWN_CALMING = 200, 1.25


@dataclass(frozen=True)
class Decoded:
    """`error_left` is the share of a peer's squared error that the model leaves on the rows that `where` describes."""

    key: str
    where: str
    error_left: float


def decoded_targets(
    model: OofAndTest, peers: Sequence[OofAndTest], y: np.ndarray, keys: Sequence[SampledKey], drifts: bool
) -> Decoded | None:
    """For one column of predictions on the sampled rows. `y` and the OOF predictions may hold NaN.

    A column that `drifts` could make test's levels calmer within.
    """
    errors = (np.array([model.oof, *(peer.oof for peer in peers)]) - y) ** 2
    is_known = ~np.isnan(errors).any(axis=0)
    errors[:, ~is_known] = 0
    if is_known.sum() < MIN_ROWS:
        return None
    found = [*_on_lone_rows(model, peers, y, keys, errors, is_known)]
    for peer in () if drifts else _some_of(peers, errors[1:].sum(axis=1)):
        found += _within_levels(model, peer, y, keys, is_known)
    # A pair shows the leak of either of its columns.
    return min(found, key=lambda one: (" and " in one.key, one.error_left), default=None)


def _some_of(peers: Sequence[OofAndTest], errors: np.ndarray) -> list[OofAndTest]:
    """The best says most, unless it has a leak too."""
    ranked = errors.argsort()
    return [peers[place] for place in sorted({ranked[0], ranked[len(ranked) // 2], ranked[-1]})]


def _on_lone_rows(
    model: OofAndTest,
    peers: Sequence[OofAndTest],
    y: np.ndarray,
    keys: Sequence[SampledKey],
    errors: np.ndarray,
    is_known: np.ndarray,
) -> Iterator[Decoded]:
    """`errors` are the model's squared ones, and then each peer's."""
    totals = errors.sum(axis=1)
    for key in keys:
        in_train, in_test = np.split(key.is_alone, [len(y)])
        rows, others = in_train & is_known, ~in_train & is_known
        if min(map(np.count_nonzero, (rows, others, in_test))) < MIN_ROWS:
            continue
        inside = errors @ rows.astype(errors.dtype)
        outside = totals - inside
        # Peers may share the leak. Those that do not find these rows harder.
        (unlike,) = np.nonzero(inside[0] * outside[1:] < MAX_ERROR_LEFT * inside[1:] * outside[0])
        if not len(unlike) or not 1 / MAX_SHARE_RATIO < in_test.mean() / in_train.mean() < MAX_SHARE_RATIO:
            continue
        for peer in _some_of([peers[place] for place in unlike], outside[1:][unlike]):
            here, there = (_Edge.of(model, peer, y, some) for some in (rows, others))
            if here.is_far_beyond(there) and _is_farther(here.distances, _test_distances(model, peer, in_test)):
                yield Decoded(key.name, "on rows that are alone in their level", here.error_left)


def _within_levels(
    model: OofAndTest, peer: OofAndTest, y: np.ndarray, keys: Sequence[SampledKey], is_known: np.ndarray
) -> Iterator[Decoded]:
    whole = _Edge.of(model, peer, y, is_known)
    if whole.error_left > MAX_ERROR_LEFT:
        return
    on_test = _test_distances(model, peer, slice(None))
    # A test set that is calmer as a whole is no evidence.
    usual_ratio = max(1.0, np.abs(whole.distances).mean() / max(np.abs(on_test).mean(), 1e-300))
    for key in keys:
        in_train, in_test = np.split(key.codes, [len(y)])
        distances, errors = (_deviations(values, in_train[is_known]) for values in (whole.distances, whole.errors))
        test = _deviations(on_test, in_test)
        if min(len(distances), len(test)) < MIN_ROWS_WITHIN:
            continue
        # The same gain on the test rows would take a correlation above 1.
        if np.mean(distances * errors) < test.std() * errors.std() or not _is_farther(distances, usual_ratio * test):
            continue
        # It may be the peer whose folds disagree within a level.
        ours, theirs = (_calming(one, is_known, in_train, in_test) for one in (model, peer))
        if ours > MIN_OWN_CALMING * theirs:
            yield Decoded(key.name, "within its levels", _Edge(distances, errors).error_left)


def _calming(model: OofAndTest, is_known: np.ndarray, in_train: np.ndarray, in_test: np.ndarray) -> float:
    """How many times more it varies within levels on OOF rows than on test rows."""
    on_test = _deviations(np.asarray(model.test), in_test).std()
    return float(_deviations(model.oof[is_known], in_train[is_known]).std() / max(on_test, 1e-300))


def _deviations(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """From the level's mean, for rows that share their level, and as large as those from its true mean."""
    counts = np.bincount(codes)[codes]
    deviations, is_shared = values - np.bincount(codes, values)[codes] / counts, counts > 1
    return deviations[is_shared] * np.sqrt(counts[is_shared] / (counts[is_shared] - 1))


@dataclass(frozen=True)
class _Edge:
    """A model's `distances` from a line through its peer, and the `errors` of such a line."""

    distances: np.ndarray
    errors: np.ndarray

    @classmethod
    def of(cls, model: OofAndTest, peer: OofAndTest, y: np.ndarray, rows: np.ndarray) -> _Edge:
        return cls(_beyond(model.oof[rows], peer.oof[rows]), _beyond(y[rows], peer.oof[rows]))

    @property
    def error_left(self) -> float:
        if not (product := self.distances @ self.errors) > 0:
            return 1.0
        return float(1 - product**2 / (self.distances @ self.distances) / (self.errors @ self.errors))

    def is_far_beyond(self, other: _Edge) -> bool:
        """By Fisher's test of two correlations, with twice the usual bar, since errors are far from normal."""
        if self.error_left >= MAX_ERROR_LEFT * other.error_left:
            return False
        ours, theirs = np.arctanh(np.sqrt(1 - np.clip([self.error_left, other.error_left], 1e-6, 1)))
        z = (ours - theirs) / np.sqrt(1 / len(self.errors) + 1 / len(other.errors))
        # A few rows may hold all of it.
        products = self.distances * self.errors
        return bool(z > 2 * MIN_Z and products.mean() * np.sqrt(len(products)) > MIN_Z * products.std())


def _test_distances(model: OofAndTest, peer: OofAndTest, rows: np.ndarray | slice) -> np.ndarray:
    assert model.test is not None and peer.test is not None
    return _beyond(model.test[rows], peer.test[rows])


def _beyond(values: np.ndarray, peer: np.ndarray) -> np.ndarray:
    values, peer = values - values.mean(dtype=float), peer - peer.mean(dtype=float)
    return values - peer * (peer @ values) / max(peer @ peer, 1e-300)


def _is_farther(oof: np.ndarray, test: np.ndarray) -> bool:
    """By sizes and not squares, which a few rows can swing."""
    oof, test = np.abs(oof), np.abs(test)
    error = np.sqrt(oof.var() / len(oof) + test.var() / len(test))
    return bool(oof.mean() > max(MIN_DISTANCE_RATIO * test.mean(), test.mean() + MIN_Z * error))
