"""From the scale on which a stack is linear back to predictions."""

from typing import Literal

import numpy as np

Link = Literal["identity", "logit", "log"]


def inverse_link(scores: np.ndarray, link: Link) -> np.ndarray:
    """Classes run along the first axis."""
    if link == "identity":
        return scores
    if link == "logit":
        # NumPy's exp is vectorised, and SciPy's expit is not.
        return 1 / (1 + np.exp(-np.maximum(scores, -80)))
    from scipy.special import softmax

    return softmax(scores, axis=0)
