"""A second level that was fitted to all the OOF rows and then predicted those same rows.

Its test predictions follow the errors of the train rows on which the other models said much the same. If that were
skill, those rows' errors would follow each other's as well.
"""

from collections.abc import Iterator

import numpy as np

from kaggle_blend.audit.peer_group import PeerGroup
from kaggle_blend.audit.statistics import correlations, mean_square
from kaggle_blend.findings import Finding

MAX_SUSPECTS, MAX_INPUTS, MAX_DIMENSIONS, NEIGHBOURS, MIN_ROWS = 3, 30, 10, 3, 100
# The least correlation with the errors that a linear stack of the others leaves.
MIN_EDGE, MIN_Z = 0.3, 3.0
# An honest model that overfits a little follows its neighbours' errors up to so many times as much as the target does.
HONEST_RATIO = 1.5


def in_sample_stacks(group: PeerGroup) -> Iterator[Finding]:
    errors = np.array([mean_square(values - group.y) for values in group.oof])
    ranked = np.argsort(errors).tolist()
    for model in ranked[:MAX_SUSPECTS]:
        lead = 1 - errors[model] / max(np.median(np.delete(errors, model)), 1e-30)
        inputs = [other for other in ranked if other != model and errors[other] > errors[model]][:MAX_INPUTS]
        if lead > MIN_EDGE**2 and inputs and _is_in_sample(group, model, inputs):
            text = (
                f"has {lead:.0%} less squared error than the middle model, and looks like a second level that "
                "predicted the rows it was fitted to. Make it over comp.split(), or pass its estimator to comp.blend."
            )
            yield group.finding("leak", model, text)


def _is_in_sample(group: PeerGroup, model: int, inputs: list[int]) -> bool:
    column = int(np.nanstd(group.y, axis=1).argmax())
    is_known = ~np.isnan(group.y[column])
    if min(is_known.sum(), group.test.shape[2]) < MIN_ROWS:
        return False
    oof, test = (np.nan_to_num(part[[model, *inputs]]).astype(float) for part in (group.oof, group.test))
    oof = oof[:, :, is_known]
    x, x_test = (part[1:, :MAX_DIMENSIONS].reshape(-1, part.shape[2]).T for part in (oof, test))
    axes = np.linalg.eigh(np.atleast_2d(np.cov(x.T)))[1][:, -MAX_DIMENSIONS:]
    x, x_test = x @ axes, x_test @ axes
    errors = _beyond(group.y[column, is_known], x)
    distances, test_distances = _beyond(oof[0, column], x), _beyond(test[0, column], x_test)
    edge = float(correlations(distances, errors))
    if edge < MIN_EDGE:
        return False
    from scipy.spatial import KDTree

    tree = KDTree(x)
    # Among rows that are tied, the first need not be the row itself.
    near = tree.query(x, NEIGHBOURS + 1)[1]
    is_other = near != np.arange(len(x))[:, None]
    in_train = correlations(errors, (errors[near] * is_other).sum(axis=1) / is_other.sum(axis=1))
    near_test = tree.query(x_test, NEIGHBOURS)[1]
    if correlations(test_distances, distances[near_test].mean(axis=1)) < MIN_EDGE:
        # It is no function of the other models, so it knows something else.
        return False
    in_test = edge * correlations(test_distances, errors[near_test].mean(axis=1))
    # Each pair of neighbours is counted twice in train.
    noise = np.hypot(edge * group.sampler.noise(len(x_test)), 1.3 * group.sampler.noise(len(x)))
    return bool(in_test - HONEST_RATIO * max(float(in_train), 0) > MIN_Z * noise)


def _beyond(values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """What no linear function of `x` gives."""
    design = np.column_stack([np.ones(len(x)), x])
    return values - design @ np.linalg.lstsq(design, values)[0]
