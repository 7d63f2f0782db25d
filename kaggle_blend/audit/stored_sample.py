"""A large model's sample, kept beside it when it is saved, so that listing the models need not read them whole."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from kaggle_blend.audit.sample import SAMPLE_VALUES, ModelFacts, OofAndTest, PredictionSample, RowSampler
from kaggle_blend.errors import BlendError
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.parquet import ChecksummedParquet, write_parquet

SAMPLES = ".samples"
# Raised when a sample's rows or facts change, so that older ones are not read.
LAYOUT = 2
# A smaller file is read and verified whole about as quickly.
MIN_MODEL_BYTES = 1_000_000


def _sample_path(model: Path) -> Path:
    return model.parent / SAMPLES / model.name


def _made_for(model: Path, artifacts: Artifacts) -> list[object]:
    """A sample is trusted only while its model's file and the set-up are untouched."""
    status = model.stat()
    return [status.st_size, status.st_mtime_ns, artifacts.manifest.fingerprints, SAMPLE_VALUES, LAYOUT]


def write_sample(model: Path, sample: PredictionSample, artifacts: Artifacts) -> None:
    """`model` is the file that was just saved. It is whole without its sample, so a failure here is no error."""
    with suppress(OSError, BlendError):
        if model.stat().st_size < MIN_MODEL_BYTES:
            return
        info = {
            "made_for": _made_for(model, artifacts),
            "digest": ChecksummedParquet.open(model).info["digest"],
            "width": len(sample.whole.oof),
            "facts": list(sample.facts),
        }
        parts = [pa.table({"value": part.ravel().astype(float)}) for part in sample.whole if part is not None]
        write_parquet(_sample_path(model), parts, info)


def read_sample(name: str, model: ChecksummedParquet, sampler: RowSampler) -> PredictionSample | None:
    """None if the model must be read instead."""
    try:
        file = ChecksummedParquet.open(_sample_path(model.path))
        expected = [_made_for(model.path, sampler.artifacts), model.info["digest"], sampler.prediction.width]
        if [file.info.get(key) for key in ("made_for", "digest", "width")] != expected:
            return None
        tables = file.read(range(file.metadata.num_row_groups))
    except (OSError, BlendError):
        return None
    oof, *test = (np.array(table["value"]).reshape(sampler.prediction.width, -1) for table in tables)
    return sampler.sample_of(name, OofAndTest(oof, test[0] if test else None), ModelFacts(*file.info["facts"]))
