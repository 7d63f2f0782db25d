"""What the audit needs of the competition's own columns. It is cached, so that a blend need not read the data."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kaggle_blend.audit.levels import Levels, level_codes, levels_in
from kaggle_blend.audit.sample import OofAndTest, RowSampler
from kaggle_blend.audit.sampled_keys import SampledKey, sampled_keys
from kaggle_blend.audit.statistics import ridge_slopes
from kaggle_blend.errors import BlendError
from kaggle_blend.lazy import pd
from kaggle_blend.store.artifacts import FOLDS
from kaggle_blend.store.cache import Entry, ModelCache
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.manifest import Manifest
from kaggle_blend.store.parquet import ChecksummedParquet

MAX_COLUMNS, MAX_CATEGORIES, SMOOTHING = 200, 20, 5
# A larger train file is read only when a model is in doubt.
MAX_CELLS = 50_000_000


@dataclass(frozen=True)
class FeatureSample:
    """`train` and `test` are `(rows, columns)` of standardised numbers, on the sampler's rows.

    `is_stable` flags the columns that are spread alike in both, and `drifts` says that some column is far from that.
    `stamps` tell the files that it was made from.
    """

    train: np.ndarray
    test: np.ndarray
    is_stable: np.ndarray
    drifts: bool
    keys: list[Levels]
    sampled_keys: list[SampledKey]
    stamps: list[int]

    def line(self, y: np.ndarray) -> OofAndTest:
        """A ridge regression's predictions of one column of the sampled targets."""
        is_known = ~np.isnan(y)
        x, mean = self.train.clip(-5, 5), y[is_known].mean()
        slopes = ridge_slopes(x[is_known], (y[is_known] - mean)[None])[0]
        return OofAndTest(mean + x @ slopes, mean + self.test.clip(-5, 5) @ slopes)

    def to_entry(self) -> Entry:
        arrays = {"train": self.train, "test": self.test, "stable": self.is_stable}
        arrays |= {f"levels {place}": np.array([key.rows, key.codes]) for place, key in enumerate(self.keys)}
        for place, key in enumerate(self.sampled_keys):
            arrays |= {f"codes {place}": key.codes, f"alone {place}": key.is_alone}
        keys, sampled = [[key.key, key.coverage] for key in self.keys], [key.name for key in self.sampled_keys]
        return Entry(arrays, {"drifts": self.drifts, "keys": keys, "sampled": sampled, "stamps": self.stamps})

    @classmethod
    def from_entry(cls, entry: Entry) -> FeatureSample:
        arrays, facts, keys = entry.arrays, entry.facts, []
        for place, (key, coverage) in enumerate(facts["keys"]):
            rows, codes = arrays[f"levels {place}"]
            keys.append(Levels(key, rows, codes, coverage))
        sampled = [
            SampledKey(name, arrays[f"codes {place}"], arrays[f"alone {place}"])
            for place, name in enumerate(facts["sampled"])
        ]
        parts = arrays["train"], arrays["test"], arrays["stable"]
        return cls(*parts, facts["drifts"], keys, sampled, facts["stamps"])


def feature_sample(sampler: RowSampler, in_doubt: bool = False) -> FeatureSample | None:
    """None if train has no features, or the data is not where `init` found it and was not sampled before."""
    artifacts, manifest = sampler.artifacts, sampler.artifacts.manifest
    if not (names := _feature_names(manifest)):
        return None
    data, cache = CompetitionData(artifacts, None), ModelCache(artifacts, "columns", sampler.prediction)
    folds_file, stamps = ChecksummedParquet.open(artifacts.root / FOLDS), _stamps(data)
    entry = cache.read(folds_file)
    if entry and stamps in ([], entry.facts["stamps"]):
        return FeatureSample.from_entry(entry)
    if not stamps or (is_too_large(manifest) and not in_doubt):
        return None
    try:
        # Whatever is odd in the files is said when they are read for training.
        with warnings.catch_warnings(action="ignore"):
            train = data.train
            sample = _sample_of(train[[name for name in names if name in train]], data.frozen_test(), sampler, stamps)
    except BlendError:
        return None
    cache.write(folds_file, sample.to_entry())
    return sample


def is_too_large(manifest: Manifest) -> bool:
    return len(_feature_names(manifest)) * manifest.train_rows > MAX_CELLS


def _feature_names(manifest: Manifest) -> list[str]:
    skipped = {*manifest.train_ids, *manifest.task.target.columns, manifest.reserved.get("folds")}
    return [name for name in manifest.train_columns if name not in skipped]


def _stamps(data: CompetitionData) -> list[int]:
    try:
        files = [data.file(role).path.stat() for role in ("train", "test") if role in data.manifest.files]
    except (BlendError, OSError):
        return []
    return [number for file in files for number in (file.st_size, file.st_mtime_ns)]


def _sample_of(train: pd.DataFrame, test: pd.DataFrame | None, sampler: RowSampler, stamps: list[int]) -> FeatureSample:
    from kaggle_blend.features.column_types import ColumnTypes

    count, columns, drifts = len(sampler.rows), [], sampler.artifacts.folds.in_time_order
    in_sample = []
    if test is not None:
        shared = [name for name in train if name in test]
        sampled = train.iloc[sampler.rows][shared], test.iloc[sampler.test_rows][shared]
        in_sample = sampled_keys(train, sampler.rows, sampled[1])
        types = ColumnTypes.infer(*sampled, keep=shared)
        typed = pd.concat(map(types.conform, sampled), ignore_index=True)
        numbers = (values for _, column in typed.items() for values in _as_numbers(column, sampler))
        columns = [values for column in numbers if (values := _standardised(column, count)) is not None]
    x = np.array(columns, np.float32).reshape(len(columns), count + len(sampler.test_rows)).T
    shifts = np.abs(x[count:].sum(axis=0)) / max(len(sampler.test_rows), 1)
    noise = float(sampler.noise(min(count, len(sampler.test_rows))))
    # Of sizes and not of squares, which a few rows can swing.
    spreads = np.abs(x[count:]).sum(axis=0) / max(len(sampler.test_rows), 1) / np.abs(x[:count]).mean(axis=0)
    # A column that is nearly always the same may well be so in all of test.
    is_calmer = (spreads < 0.4) & (np.abs(x[:count]).mean(axis=0) > min(0.5, 10 * noise))
    drifts |= bool(np.any((shifts > 0.25 + 5 * noise) | is_calmer | (spreads > 2.5 + 20 * noise)))
    is_stable = (shifts < 0.1 + 4 * noise) & (spreads > 0.7) & (spreads < 1.4)
    # A column that is blank or constant in test may be the very one that holds the target.
    kept = np.flatnonzero((x[count:] != x[count:][:1]).any(axis=0))
    closeness = np.abs(np.nan_to_num(sampler.y - np.nanmean(sampler.y, axis=1, keepdims=True)) @ x[:count]).max(axis=0)
    kept = kept[np.argsort(-closeness[kept])[:MAX_COLUMNS]]
    return FeatureSample(x[:count, kept], x[count:, kept], is_stable[kept], drifts, levels_in(train), in_sample, stamps)


def _as_numbers(column: pd.Series, sampler: RowSampler) -> Iterator[np.ndarray]:
    """What a line needs in order to follow a typed column, over the sampler's train rows and then its test rows."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy() + 1
        counts = np.bincount(codes[: len(sampler.rows)])
        yield from ((codes == code) * 1.0 for code in np.argsort(-counts)[:MAX_CATEGORIES] if counts[code] >= 5)
        if len(counts) > MAX_CATEGORIES:
            yield _mean_targets(codes, sampler)
    elif column.dtype.kind == "M":
        yield (column - column.min()).dt.total_seconds().to_numpy()
        for part in (column.dt.month, column.dt.dayofweek, column.dt.hour):
            if (codes := level_codes(part)).any():
                yield _mean_targets(codes, sampler)
    elif column.dtype.kind == "f":
        yield column.to_numpy(float)
        if 2 <= (codes := level_codes(column)).max() < len(codes) / 3:
            yield _mean_targets(codes, sampler)


def _mean_targets(codes: np.ndarray, sampler: RowSampler) -> np.ndarray:
    """By level. Each train row's comes from the other folds, and each test row's is the mean of the folds'."""
    count, size, y = len(sampler.rows), int(codes.max()) + 1, sampler.y[0]
    cells = sampler.folds.astype(np.int64) * size + codes[:count]
    sums, counts = (
        np.bincount(cells, weights, sampler.artifacts.folds.count * size).reshape(-1, size)
        for weights in (np.nan_to_num(y - np.nanmean(y)), ~np.isnan(y))
    )
    others = (sums.sum(axis=0) - sums) / (counts.sum(axis=0) - counts + SMOOTHING)
    return np.r_[others.ravel()[cells], others.mean(axis=0)[codes[count:]]]


def _standardised(values: np.ndarray, train_rows: int) -> np.ndarray | None:
    known = values[:train_rows][np.isfinite(values[:train_rows])]
    if not len(known) or not np.ptp(known):
        return None
    return np.where(np.isfinite(values), (values - known.mean()) / known.std(), 0).clip(-1e6, 1e6)
