"""Test predictions that are wrong by the yardstick, or wild: repaired if the files show how, or else left out."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from kaggle_blend.audit.drift import Drift
from kaggle_blend.audit.repairs import Repair, RepairedModel, order_repairs, value_repairs
from kaggle_blend.audit.sample import PredictionSample, RowSampler
from kaggle_blend.audit.validation import check_valid
from kaggle_blend.audit.wild_rows import wild_rows
from kaggle_blend.audit.yardstick import Reading, Yardstick
from kaggle_blend.findings import Finding, InputError
from kaggle_blend.store.models import ModelSource, PredictionSet


class Mender:
    """`sources` take in the repairs, and `repaired` has their new samples. `kept` models stay as they were saved.

    `confirmed` are the models whose test rows the features show to be in order.
    """

    def __init__(
        self, sampler: RowSampler, drift: Drift, sources: Mapping[str, ModelSource], kept: Collection[str]
    ) -> None:
        self.sampler, self.drift, self.sources, self.kept = sampler, drift, dict(sources), kept
        self.repaired: dict[str, PredictionSample] = {}
        self.confirmed: set[str] = set()

    def by_yardstick(self, samples: Sequence[PredictionSample]) -> Iterator[Finding]:
        samples = [sample for sample in samples if sample.test is not None]
        if not samples or not (yardstick := Yardstick(samples, self.sampler, self.drift.features)).has_rows:
            return
        for sample, readings in zip(samples, yardstick.read(samples), strict=True):
            if all(reading.follows for reading in readings):
                self.confirmed.add(sample.name)
            if yardstick.has_stray_oof(sample, readings):
                text = (
                    "has OOF rows under the wrong ids: they follow neither the target nor the competition's columns, "
                    "which its test predictions do. Take ids and predictions from the same rows."
                )
                yield Finding("oof-misaligned", sample.name, f"{sample.name!r} {text}")
                continue
            if not yardstick.doubts(readings):
                continue
            if sample.name not in self.kept and (repair := self._fitting_repair(sample, readings, yardstick)):
                self.confirmed.add(sample.name)
                yield self._repair(sample.name, repair, "That makes them match its OOF predictions.")
            elif finding := yardstick.finding(sample.name, readings):
                yield self.drift.review(finding, sample)

    def by_wild_rows(self, samples: Sequence[PredictionSample]) -> Iterator[Finding]:
        samples = [sample for sample in samples if sample.test is not None]
        found = list(wild_rows(samples, self.sampler, lambda name: self.sources[name].read_test(slice(None))))
        for name, repair in found:
            if name not in self.kept:
                yield self._repair(name, repair, "Look for a feature that is out of range in test.")

    @cached_property
    def _order_repairs(self) -> list[Repair]:
        return list(order_repairs(self.sampler.artifacts))

    def _fitting_repair(
        self, sample: PredictionSample, readings: Sequence[Reading], yardstick: Yardstick
    ) -> Repair | None:
        repairs = []
        if any(reading.is_unrelated or reading.is_reversed for reading in readings):
            repairs += self._order_repairs
        if not sample.facts.by_estimator:
            # In a forecast, and for a slip that drift could mimic, only the features can vouch for a repair.
            # For such a slip in a forecast, nothing can.
            is_vouched = any(reading.is_telling for reading in readings)
            folds = self.sampler.artifacts.folds
            for repair in value_repairs(self.sampler.prediction, folds.count):
                is_doubtful = folds.in_time_order or repair.is_like_drift
                if not is_doubtful or (is_vouched and not (folds.in_time_order and repair.is_like_drift)):
                    repairs.append(repair)
        arrays, fitting = self.sources[sample.name].read(), []
        for repair in repairs:
            if tried := self._sample_with(sample.name, arrays, repair):
                (after,) = yardstick.read([tried])
                if repair.code == "test-misaligned":
                    fits = all(one.follows for one in after if one.is_telling) and not yardstick.finding("", after)
                else:
                    fits = all(one.is_sound for one in after)
                if fits:
                    fitting.append((sum(one.shift - one.after for one in after) / len(after), repair))
        # Of those that cannot be told apart, the commoner slip comes first.
        good_enough = min((misfit for misfit, _ in fitting), default=0) + 2 * readings[0].noise
        return next((repair for misfit, repair in fitting if misfit <= good_enough), None)

    def _sample_with(self, name: str, arrays: PredictionSet, repair: Repair) -> PredictionSample | None:
        assert arrays.test is not None
        arrays = replace(arrays, test=repair.apply(arrays.test.astype(float)))
        try:
            check_valid(name, arrays, self.sampler.artifacts)
        except InputError:
            return None
        return self.sampler.row_sample(name, arrays, self.sources[name].info)

    def _repair(self, name: str, repair: Repair, advice: str) -> Finding:
        source = self.sources[name] = RepairedModel(self.sources[name], repair)
        self.repaired[name] = self.sampler.row_sample(name, source.read(), source.info)
        message = f"{name!r} has test predictions that are {repair.slip}, so they were {repair.cure}. {advice}"
        return Finding(repair.code, name, message, "repaired")
