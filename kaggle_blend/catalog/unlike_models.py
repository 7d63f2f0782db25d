"""Noticing a submission that is reversed or in the wrong order, by the saved models' test predictions."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from kaggle_blend.audit.statistics import correlations, ranks
from kaggle_blend.catalog.catalog import Catalog
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.ledger.predictions import read_cells

BEST_MODELS, MIN_ROWS, MAX_ROWS = 3, 200, 20_000
# A rank correlation under this, with every one of the best models, is no better than a shuffle's.
MIN_AGREEMENT = 0.1


def warn_if_unlike_models(artifacts: Artifacts, who: str, cells: pa.Table | None) -> None:
    rows, sign, agreements = artifacts.manifest.test_rows, artifacts.metric.sign, {}
    # A list of the best few says little of how the rest are ordered.
    if cells is None or rows < MIN_ROWS or artifacts.metric.response == "top" or artifacts.truth.by is not None:
        return
    some = slice(None, None, -(-rows // MAX_ROWS))
    scored = [one for one in Catalog.read(artifacts).sources.values() if one.info.has_test and one.info.score]
    with suppress(BlendError):
        values = read_cells(artifacts, who, cells)[some].T
        varied = np.ptp(values, axis=1) > 0
        own = ranks(values[varied])
        for model in sorted(scored, key=lambda one: -sign * one.info["score"])[:BEST_MODELS]:
            if varied.any() and (test := model.read_test(slice(None))[some].T).shape == values.shape:
                # A rare label can agree but little with any score, so it is judged by the most that it could.
                theirs = ranks(test[varied])
                most = correlations(np.sort(own), np.sort(theirs)).mean()
                agreements[model.name] = correlations(own, theirs).mean() / (most or 1)
    if agreements and (best := max(agreements.values())) < MIN_AGREEMENT:
        slip = "runs opposite to" if best < -2 * MIN_AGREEMENT else "is unrelated to"
        warn(
            f"{who} {slip} the test predictions of the best models ({format_list(list(agreements))}). "
            "Check that each value is on its own row, and for the right class."
        )
