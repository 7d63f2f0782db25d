"""A large model's sample, cached when it is saved, so that listing the models need not read them whole."""

from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path

from kaggle_blend.audit.sample import ModelFacts, OofAndTest, PredictionSample, RowSampler
from kaggle_blend.audit.single_model import check_model
from kaggle_blend.errors import BlendError
from kaggle_blend.findings import Finding
from kaggle_blend.store.cache import SAMPLE, Entry, ModelCache
from kaggle_blend.store.parquet import ChecksummedParquet

# A smaller file is read and verified whole about as quickly.
MIN_MODEL_BYTES = 1_000_000


def entry_of(sample: PredictionSample, sampler: RowSampler) -> Entry:
    parts = {"sampled oof": sample.whole.oof, "sampled test": sample.whole.test}
    parts |= {"ranked oof": sample.ranks.oof, "ranked test": sample.ranks.test}
    facts = {"model": sample.facts, "findings": list(map(astuple, check_model(sample, sampler)))}
    return Entry({name: values for name, values in parts.items() if values is not None}, facts)


def sample_in(entry: Entry, name: str, sampler: RowSampler) -> PredictionSample:
    whole, ranked = (
        OofAndTest(entry.arrays[f"{kind} oof"], entry.arrays.get(f"{kind} test")) for kind in ("sampled", "ranked")
    )
    sample = sampler.sample_of(name, whole, ModelFacts(*entry.facts["model"]), ranked)
    return replace(sample, findings=[Finding(*fields) for fields in entry.facts["findings"]])


def sample_cache(sampler: RowSampler) -> ModelCache:
    return ModelCache(sampler.artifacts, SAMPLE, sampler.prediction)


def write_sample(model: Path, digest: str, sample: PredictionSample, sampler: RowSampler) -> None:
    """`model` was just saved with that `digest`, though another script may have replaced it since."""
    with suppress(OSError, BlendError):
        if (
            model.stat().st_size >= MIN_MODEL_BYTES
            and (file := ChecksummedParquet.open(model)).info["digest"] == digest
        ):
            sample_cache(sampler).write(file, entry_of(sample, sampler))
