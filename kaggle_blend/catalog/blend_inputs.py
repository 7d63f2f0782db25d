"""Each model as a blend reads it: validated, sampled and sorted by fold, from its file or from the cache."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from kaggle_blend.audit.sample import PredictionSample
from kaggle_blend.audit.stored_sample import entry_of, sample_cache, sample_in
from kaggle_blend.catalog.audit import Audit
from kaggle_blend.codec import from_json, to_json
from kaggle_blend.ensemble.dataset import MAX_FLOAT64_VALUES, fill
from kaggle_blend.ensemble.matrix.blocks import apply_link
from kaggle_blend.ensemble.matrix.stacked import StackedMatrix
from kaggle_blend.ensemble.matrix.storage import DenseMatrix, Matrix
from kaggle_blend.ensemble.memory import available_bytes
from kaggle_blend.ensemble.rescaling import Rescaling, Rescalings, rescaled, rescalings_of
from kaggle_blend.store.cache import INPUT, Entry, ModelCache
from kaggle_blend.store.models import ModelSource, ModelStore, StoredModel
from kaggle_blend.tasks.ground_truth import group_means
from kaggle_blend.tasks.validation import filled

# Fewer out-of-fold values are read from their files about as quickly.
MIN_CACHED_VALUES = MAX_FLOAT64_VALUES
MAX_CACHED_BYTES = 4 * 2**30
# Links are cached too if they add no more than half the matrix and this, which keeps a blend within its memory.
SPARE_BYTES = 600_000_000
# The cache may take this share of the free disk, and a blend from it this share of the free memory.
MAX_DISK_SHARE, MAX_MEMORY_SHARE = 0.25, 0.5
# The first blend leaves only this file, since it may be the last, as in a notebook that is run once.
BLENDED = "blended"


class BlendInputs:
    """`order` has the train rows to hold. `oof` and any `linked_test` have each loaded model's `(columns, rows)`."""

    def __init__(self, audit: Audit, order: np.ndarray, dtype: np.dtype, may_cache: bool) -> None:
        self.audit, self.order, self.prediction = audit, order, audit.sampler.prediction
        self.rescalings: Rescalings = {}
        self.oof: dict[str, np.ndarray] = {}
        self.linked_test: dict[str, np.ndarray] = {}
        self._linked_oof: dict[str, np.ndarray] = {}
        self._places = {source.name: place for place, source in enumerate(audit.sources)}
        # A model's part takes no memory unless it is written to.
        self._values = values = np.empty((len(audit.sources), self.prediction.width, len(order)), dtype)
        self._with_links = False
        # The kind of matrix does not depend on the cache, so that the same sums are taken with it and without.
        # Rows of one unit are averaged in place, which needs a dense one.
        self._is_stacked = (
            values.size > MIN_CACHED_VALUES
            and values.nbytes <= MAX_CACHED_BYTES
            and audit.artifacts.truth.units is None
        )
        if may_cache and self._is_stacked:
            self._cache = self._usable_cache()
        else:
            self._cache = None
        # Samples have files of their own, so that they leave memory when the audit ends.
        self._sample_cache = sample_cache(audit.sampler)

    def _usable_cache(self) -> ModelCache | None:
        store = ModelStore(self.audit.artifacts)
        # All the saved models count, so that blends of different ones agree on what an entry holds.
        models = max(len(self._values), len(store.paths()))
        oof_bytes = models * self._values[0].nbytes
        link_bytes = oof_bytes + 8 * models * self.prediction.width * store.artifacts.manifest.test_rows
        self._with_links = self.prediction.link != "identity" and link_bytes <= oof_bytes / 2 + SPARE_BYTES
        size = oof_bytes + self._with_links * link_bytes
        cache = ModelCache(store.artifacts, INPUT, self.prediction, self._values.dtype, self._with_links)
        with suppress(OSError):
            if not (cache.folder / BLENDED).exists():
                cache.create()
                (cache.folder / BLENDED).touch()
                return None
            store.prune_cache()
            room = min(MAX_CACHED_BYTES, MAX_DISK_SHARE * (shutil.disk_usage(cache.folder).free + cache.size()))
            if size <= min(room, MAX_MEMORY_SHARE * available_bytes()) and os.access(cache.folder, os.W_OK):
                return cache
        return None

    def load(self, source: ModelSource) -> PredictionSample:
        name, cache = source.name, self._cache
        if not cache:
            self.oof[name] = self._values[self._places[name]]
            return self._read(source, self.oof[name])[0]
        file = source.file if isinstance(source, StoredModel) else None
        entry = cache.read(file) if file else None
        sampled = self._sample_cache.read(file) if file and entry else None
        if not (entry and sampled):
            entry, sampled = self._entries(source)
            if file:
                self._sample_cache.write(file, sampled)
                cache.write(file, entry)
                entry = cache.read(file) or entry
        self.oof[name] = entry.arrays["oof"]
        for part, held in (("linked oof", self._linked_oof), ("linked test", self.linked_test)):
            if part in entry.arrays:
                held[name] = entry.arrays[part]
        if rescalings := entry.facts["rescalings"]:
            self.rescalings[name] = from_json(rescalings, list[Rescaling])
        return sample_in(sampled, name, self.audit.sampler)

    def _read(self, source: ModelSource, out: np.ndarray) -> tuple[PredictionSample, np.ndarray | None]:
        """Fill `out`, and return the sample and the test predictions."""
        (arrays, sample), truth = self.audit.read(source), self.audit.artifacts.truth
        oof = filled(arrays.oof, truth)
        if sample.facts.any_scale:
            # Before the matrix rounds them: in float32, scores with a large offset would lose their order.
            if truth.units is not None:
                oof = group_means(oof, truth.units)
            self.rescalings[source.name] = rescalings_of(np.where(np.isnan(arrays.oof), np.nan, oof), truth)
            oof = rescaled(oof, self.rescalings[source.name])
        fill(out, self.prediction.encode(oof), self.order)
        return sample, arrays.test

    def _entries(self, source: ModelSource) -> tuple[Entry, Entry]:
        """For the fit and for the audit."""
        arrays, link = {"oof": np.empty_like(self._values[0])}, self.prediction.link
        sample, test = self._read(source, arrays["oof"])
        if self._with_links:
            arrays["linked oof"] = apply_link(arrays["oof"][None], link)[0]
        if self._with_links and test is not None:
            arrays["linked test"] = apply_link(np.ascontiguousarray(test.T[None], float), link)[0]
        rescalings = [to_json(one) for one in self.rescalings.get(source.name, ())]
        return Entry(arrays, {"rescalings": rescalings}), entry_of(sample, self.audit.sampler)

    def matrix(self, names: Sequence[str], start: int) -> Matrix:
        """Of those models, from that row on. It is asked for once."""
        if self._is_stacked:
            linked = [self._linked_oof[name][:, start:] for name in names if self._linked_oof]
            by_link = {}
            if linked:
                by_link = {self.prediction.link: StackedMatrix(linked, {})}
            return StackedMatrix([self.oof[name][:, start:] for name in names], by_link)
        # The models that stay move up over those that go, so that no second matrix is needed.
        for place, name in enumerate(names):
            if place != self._places[name]:
                self._values[place] = self.oof[name]
        return DenseMatrix(self._values[: len(names), :, start:])
