"""Models that hold a target encoding over the whole of train, alone or as one of their features."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from kaggle_blend.audit.decoded_targets import Decoded, decoded_targets
from kaggle_blend.audit.feature_sample import FeatureSample
from kaggle_blend.audit.peer_group import on_one_scale
from kaggle_blend.audit.sample import OofAndTest, PredictionSample, RowSampler, covered_by
from kaggle_blend.audit.statistics import standardised
from kaggle_blend.audit.target_encoding import Leak, leak_in
from kaggle_blend.findings import Finding
from kaggle_blend.store.cache import LEAKS, Entry, ModelCache
from kaggle_blend.store.models import ModelSource, StoredModel

MAX_SUSPECTS, MAX_COLUMNS, PEERS = 4, 3, 4
MANY_GROUPS = 500
# The share of a row's own target in its prediction that matters at all, and that no skill makes up for.
MIN_SHARE, GRAVE_SHARE = 0.003, 0.03


def with_an_edge(samples: Sequence[PredictionSample], sampler: RowSampler) -> dict[str, float]:
    """The first models of a forward selection, each with the share of the error that it took away.

    A leak that takes weight is among them, so the others need not be read.
    """
    rows = covered_by(*samples)
    goal, *models = (
        standardised(on_one_scale([values[:, rows]], sampler)[0]).ravel()
        for values in (sampler.y, *(sample.oof for sample in samples))
    )
    rest, edges = np.array(models), {}
    for _ in range(min(MAX_SUSPECTS, len(samples))):
        sizes = np.vecdot(rest, rest)
        gains = (rest @ goal) ** 2 / np.where(sizes > 1e-6, sizes, np.inf) / max(goal @ goal, 1e-12)
        best = int(gains.argmax())
        if gains[best] < max(MIN_SHARE / 3, 4 * sampler.noise(len(goal)) ** 2):
            break
        edges[samples[best].name] = float(gains[best])
        direction = rest[best] / np.sqrt(sizes[best])
        goal = goal - direction * (direction @ goal)
        rest -= np.outer(rest @ direction, direction)
    return edges


def has_a_stark_edge(samples: Sequence[PredictionSample], sampler: RowSampler) -> bool:
    """Whether some model knows far more than the next best, or adds far more to the best than is usual."""
    edges = with_an_edge(samples, sampler)
    first, *later = list(edges) or [""]
    if any(edges[name] > GRAVE_SHARE for name in later):
        return True
    rest = [sample for sample in samples if sample.name != first]
    if not edges or not rest:
        return False
    return 1 - edges[first] < (1 - GRAVE_SHARE) * (1 - max(with_an_edge(rest, sampler).values(), default=0))


class EncodedModels:
    def __init__(self, sampler: RowSampler, features: FeatureSample | None, sources: Mapping[str, ModelSource]) -> None:
        self.sampler, self.keys, self.sources = sampler, features.keys if features else [], sources
        self.features = features
        self._seen: set[str] = set()
        self._gone: set[str | None] = set()
        self._cache = ModelCache(sampler.artifacts, LEAKS, sampler.prediction, features and features.stamps)
        self._sampled_columns = np.argsort(-np.nanstd(sampler.y, axis=1), kind="stable")[:MAX_COLUMNS]
        self._columns = sampler.columns[self._sampled_columns]

    def findings(self, samples: Sequence[PredictionSample]) -> Iterator[Finding]:
        """A model is read whole only in the first call that suspects it."""
        # One that the user keeps comes back, and is not reported twice.
        standing = [sample for sample in samples if sample.name not in self._gone]
        while self.features and standing:
            suspects = list(with_an_edge(standing, self.sampler))
            unseen = [name for name in suspects if name not in self._seen]
            self._seen.update(unseen)
            flagged = {name: places for name in unseen if self.keys and (places := self._suspected_keys(name))}
            others = [sample for sample in standing if sample.name not in flagged]
            judged = (self._judged(one, flagged[one.name], others) for one in standing if one.name in flagged)
            found = {finding.model: finding for finding in judged if finding}
            passed = [name for name in suspects if name not in found or found[name].action != "left out"]
            found |= {finding.model: finding for finding in self._by_test_rows(passed, standing)}
            yield from found.values()
            gone = {name for name, finding in found.items() if finding.action == "left out"}
            self._gone |= gone
            if not gone:
                return
            # Another model with the same leak had no edge while this one was there.
            standing = [sample for sample in standing if sample.name not in gone]

    def _by_test_rows(self, suspects: Sequence[str], samples: Sequence[PredictionSample]) -> Iterator[Finding]:
        tested = {sample.name: sample for sample in samples if sample.test is not None}
        features, suspects = self.features, [name for name in suspects if name in tested]
        if not (suspects and features and features.sampled_keys and self._test_is_like_train):
            return
        y, *oof = on_one_scale([self.sampler.y, *(sample.oof for sample in tested.values())], self.sampler)
        test = on_one_scale([sample.test for sample in tested.values()], self.sampler)
        found: dict[str, Decoded] = {}
        for column in self._sampled_columns:
            models = {name: OofAndTest(oof[place][column], test[place, column]) for place, name in enumerate(tested)}
            # All the models may share the leak, and a line through the competition's columns cannot.
            line = features.line(y[column])
            for name in suspects:
                peers = [line, *(model for other, model in models.items() if other != name)]
                if known := decoded_targets(models[name], peers, y[column], features.sampled_keys, features.drifts):
                    found.setdefault(name, known)
        for name, known in found.items():
            message = (
                f"{name!r} holds the mean target by {known.key} over the whole of train: {known.where}, it has "
                f"{1 - known.error_left:.0%} less squared error than another model, and on such test rows it adds "
                "little. Encode inside each fold."
            )
            yield Finding("leak", name, message)

    @cached_property
    def _test_is_like_train(self) -> bool:
        """On later rows, or on a few other groups, an honest model may well do otherwise."""
        groups = self.sampler.truth.groups
        has_few_groups = groups is not None and len(np.unique(groups)) < MANY_GROUPS
        return not (has_few_groups or self.sampler.artifacts.folds.in_time_order)

    @cached_property
    def _y(self) -> np.ndarray:
        return self._on_loss_scale(self.sampler.prediction.expected(self.sampler.artifacts.truth.y))

    def _oof(self, name: str) -> np.ndarray:
        prediction, oof = self.sampler.prediction, self.sources[name].read().oof
        if oof.shape[1] != prediction.width:
            oof = prediction.to_model(prediction.encode(oof.astype(float)))
        return self._on_loss_scale(prediction.point(oof))

    def _on_loss_scale(self, values: np.ndarray) -> np.ndarray:
        columns = values.T[self._columns].astype(float)
        if self.sampler.prediction.in_log_space:
            return self.sampler.prediction.encode(columns)
        return columns

    def _leaks(self, oof: np.ndarray, peers: Sequence[np.ndarray], place: int) -> Iterator[Leak]:
        for column, y in enumerate(self._y):
            others = [peer[column] for peer in peers]
            leak = leak_in(oof[column], y, others, self.sampler.artifacts.folds, self.keys[place])
            if leak and leak.share > MIN_SHARE:
                yield leak

    def _suspected_keys(self, name: str) -> list[int]:
        """By the model alone, so that the answer can be cached."""
        source = self.sources[name]
        file = source.file if isinstance(source, StoredModel) else None
        if file and (entry := self._cache.read(file)):
            return entry.arrays["keys"].tolist()
        oof = self._oof(name)
        places = [place for place in range(len(self.keys)) if any(self._leaks(oof, [], place))]
        if file:
            self._cache.write(file, Entry({"keys": np.array(places, np.int64)}, None))
        return places

    def _judged(
        self, sample: PredictionSample, places: Sequence[int], others: Sequence[PredictionSample]
    ) -> Finding | None:
        name, oof = sample.name, self._oof(sample.name)
        others = sorted(others, key=self._error)[:PEERS]
        peers = [self._oof(other.name) for other in others]
        if not (leaks := [leak for place in places for leak in self._leaks(oof, peers, place)]):
            return None
        leak = max(leaks, key=lambda leak: leak.share)
        evidence = (
            f"{name!r} holds the mean target by {leak.key} over the whole of train, so about {leak.share:.1%} of each "
            "OOF prediction is that row's own target. Encode inside each fold."
        )
        # A row's own target takes twice its share off the squared error.
        share = sum({one.key: one.share for one in leaks}.values())
        is_ahead = all(self._error(sample) * (1 + 2 * share) < self._error(other) for other in others)
        if share < GRAVE_SHARE and is_ahead:
            return Finding("leak", name, f"{evidence} It would be the best model without that, so it stays.", "warning")
        return Finding("leak", name, evidence)

    def _error(self, sample: PredictionSample) -> float:
        oof, y = on_one_scale([sample.oof, self.sampler.y], self.sampler)
        return float(np.nanmean((oof - y) ** 2))
