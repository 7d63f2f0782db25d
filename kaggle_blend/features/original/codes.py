"""Which of train's codes an unknown word stands for, by how common it is and by what goes with it."""

import numpy as np

MAX_CODES = 30
# In squared standard errors: how much worse any exchange of two codes must fit.
CLEAR_MARGIN = 12.0
# Two sources differ by more than chance, so no mean is taken as more certain than that of so many rows.
MOST_ROWS = 2_000


def paired_codes(
    codes: np.ndarray,
    unknown: np.ndarray,
    anchors: np.ndarray,
    train_codes: np.ndarray,
    free: np.ndarray,
    train_anchors: np.ndarray,
) -> np.ndarray | None:
    """For each of the `unknown` codes, one of train's `free` ones. None unless the pairing is clear."""
    from scipy.optimize import linear_sum_assignment

    if len(unknown) > MAX_CODES:
        return None
    means, variances = _profiles(codes, unknown, anchors)
    train_means, train_variances = _profiles(train_codes, free, train_anchors)
    costs = ((means[:, None] - train_means) ** 2 / (variances[:, None] + train_variances)).sum(axis=2)
    places = linear_sum_assignment(costs)[1]
    costs = costs[:, places]
    chosen = costs.diagonal()
    margins = costs + costs.T - chosen - chosen[:, None]
    np.fill_diagonal(margins, np.inf)
    if (margins < CLEAR_MARGIN).any():
        return None
    return free[places]


def _profiles(codes: np.ndarray, wanted: np.ndarray, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each wanted code, the root of its share and its standardised mean of each anchor; and their variances."""
    centred = np.ma.masked_invalid(anchors)
    centred = ((centred - centred.mean(axis=0)) / centred.std(axis=0)).filled(0)
    means, variances = [], []
    for code in wanted:
        rows = centred[codes == code]
        count = max(len(rows), 1)
        means.append([np.sqrt(len(rows) / len(codes)), *rows.sum(axis=0) / count])
        variances.append([0.25 / min(len(codes), MOST_ROWS), *[1 / min(count, MOST_ROWS)] * anchors.shape[1]])
    return np.array(means), np.array(variances)
