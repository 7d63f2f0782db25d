"""`Blend.mix`: a fixed share for submissions that have no OOF predictions.

They are averaged on the blend's own scale, before its decision rule. Labels count as votes. Where only the order
counts, a file on another scale is first given the blend's values in its own order.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path

import numpy as np

from kaggle_blend.blending.blend_submission import changed_test
from kaggle_blend.blending.fitted_blend import FittedBlend
from kaggle_blend.blending.unvalidated import unvalidated_blend
from kaggle_blend.catalog.catalog import Catalog
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.io.files import expanded
from kaggle_blend.leaderboard import scales
from kaggle_blend.leaderboard.candidates import read_predictions
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.ledger.archive import Archive
from kaggle_blend.store.ledger.ledger import Ledger
from kaggle_blend.store.ledger.order import only_order_counts
from kaggle_blend.store.ledger.predictions import predictions_of


def mix_in(blend: FittedBlend, held: object, shares: Mapping[str | Path, float]) -> FittedBlend:
    """`held` is `blend.test`, which the user may have changed."""
    data, test, decision = blend.origin.data, blend.origin.test, blend.decision
    if data is None or test is None:
        raise BlendError("mix needs a blend with its competition's test predictions. Make it with comp.blend().")
    blend_share, prediction = _blend_share(shares), decision.prediction
    if (changed := changed_test(blend, held)) is None:
        values = test.values
    else:
        values = changed
    ours = prediction.encode(values.reshape(len(values), -1).astype(float))
    blended, weights = blend_share * ours, blend.weights
    named = {key: blend_share * float(w) for key, w in ({blend.method: 1} if weights is None else weights).items()}
    for name, share in shares.items():
        values = _predictions_named(data, str(name))
        if values.shape[1] < ours.shape[1]:
            values = scales.votes(values, data.artifacts.task.classes)
        values = prediction.encode(values.astype(float))
        if only_order_counts(data.artifacts) and scales.is_on_other_scale(values, ours):
            warn(f"{str(name)!r} is on another scale than the blend, so its ranks were given the blend's values.")
            values = scales.on_scale_of(values, ours)
        blended += share * values
        named[str(name)] = named.get(str(name), 0) + float(share)
    description = f"{blend_share:.0%} of the {blend.method} blend, and fixed shares of {format_list(shares, 4)}"
    output = prediction.decode(blended)
    mixed = unvalidated_blend(
        data, "mix", description, named, prediction, output, rule=decision.rule, spread=decision.spread
    )
    files = [path.absolute() for path in map(expanded, shares) if path.is_file()]
    return replace(mixed, origin=replace(mixed.origin, mixed_files=[*blend.origin.mixed_files, *files]))


def _blend_share(shares: Mapping[str | Path, float]) -> float:
    if not isinstance(shares, Mapping) or not shares or not all(isinstance(name, str | Path) for name in shares):
        raise BlendError('mix takes a share for each entry or file, such as {"public_notebook.csv": 0.3}.')
    if bad := [name for name, share in shares.items() if not isinstance(share, Real) or not 0 <= share <= 1]:
        raise BlendError(f"The share of {format_list(bad)} is not a number from 0 to 1. Give 0.3 for 30%.")
    if (total := math.fsum(shares.values())) > 1 + 1e-9:
        raise BlendError(f"The shares add up to {total:g}. Keep them to 1 in all; the blend gets the rest.")
    return max(0.0, 1 - total)


def _predictions_named(data: CompetitionData, name: str) -> np.ndarray:
    """A file comes first, since an entry may be named after an earlier file at that path."""
    artifacts, ledger = data.artifacts, Ledger.read(data.artifacts.root)
    archive, entry = Archive(artifacts), ledger.find(name)
    if expanded(name).is_file():
        return read_predictions(artifacts, expanded(name))
    if entry:
        return predictions_of(archive, name, entry.source)
    if (source := Catalog.read(artifacts).sources.get(name)) and (test := source.read().test) is not None:
        return test
    known = format_list(one.name for one in reversed(ledger.entries)) or "none"
    raise BlendError(
        f"{name!r} is no file, entry of the ledger, or model with test predictions. The entries are {known}."
    )
