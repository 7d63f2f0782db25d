"""Noticing a submission that is reversed or in the wrong order, by the saved models' test predictions."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from kaggle_blend.audit.statistics import correlations, ranks
from kaggle_blend.catalog.audit import audit_of
from kaggle_blend.catalog.catalog import Catalog
from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.ledger.predictions import read_cells
from kaggle_blend.store.models import ModelSource

BEST_MODELS, MIN_ROWS, MAX_ROWS = 3, 200, 20_000
# A rank correlation under this, with every one of the best models, is no better than a shuffle's.
MIN_AGREEMENT = 0.1


def check_like_models(artifacts: Artifacts, who: str, cells: pa.Table | None) -> None:
    rows = artifacts.manifest.test_rows
    # A list of the best few says little of how the rest are ordered.
    if cells is None or rows < MIN_ROWS or artifacts.metric.response == "top" or artifacts.truth.by is not None:
        return
    models = [one for one in Catalog.read(artifacts).sources.values() if one.info.has_test and one.info.score]
    try:
        values = read_cells(artifacts, who, cells)
        if max(_agreements(artifacts, values, models).values(), default=1) >= MIN_AGREEMENT:
            return
        # It may be the models that are wrong.
        audit = audit_of(artifacts, models)
        left_out = {finding.model for finding in audit.findings if finding.action == "left out"}
        sound = [audit.repaired.get(model.name, model) for model in models if model.name not in left_out]
        agreements = _agreements(artifacts, values, sound)
    except BlendError:
        return
    if agreements and (best := max(agreements.values())) < MIN_AGREEMENT:
        slip = "is unrelated to"
        if best < -2 * MIN_AGREEMENT:
            slip = "runs opposite to"
        raise BlendError(
            f"{who} {slip} the test predictions of the best models ({format_list(list(agreements))}). "
            "Check that each value is on its own row, and for the right class. "
            "If that is what you mean to send, write and upload the file by hand."
        )


def _agreements(artifacts: Artifacts, values: np.ndarray, models: Sequence[ModelSource]) -> dict[str, float]:
    some = slice(None, None, -(-len(values) // MAX_ROWS))
    columns, agreements = values[some].T, {}
    varied = np.ptp(columns, axis=1) > 0
    ours = ranks(columns[varied])
    for model in sorted(models, key=lambda one: -artifacts.metric.sign * one.info["score"])[:BEST_MODELS]:
        if varied.any() and (test := model.read_test(slice(None))[some].T).shape == columns.shape:
            # A rare label can agree but little with any score, so it is judged by the most that it could.
            theirs = ranks(test[varied])
            if most := correlations(np.sort(ours), np.sort(theirs)).mean():
                agreements[model.name] = correlations(ours, theirs).mean() / most
    return agreements
