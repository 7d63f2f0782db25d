"""Where scikit-learn's versions differ."""

import inspect
from typing import Any

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.preprocessing import TargetEncoder


def logistic_regression(alpha: float) -> Any:
    """1.10 replaces `C` with its inverse."""
    strength = {"alpha": alpha} if "alpha" in inspect.signature(LogisticRegression).parameters else {"C": 1 / alpha}
    return LogisticRegression(**strength, max_iter=300)


def target_encoder(target_type: str, splits: int) -> Any:
    """1.9 takes a splitter in place of `shuffle` and `random_state`."""
    shuffle = inspect.signature(TargetEncoder).parameters.get("shuffle")
    if shuffle is not None and shuffle.default is True:
        return TargetEncoder(target_type=target_type, cv=splits, random_state=0)
    splitter = KFold if target_type == "continuous" else StratifiedKFold
    return TargetEncoder(target_type=target_type, cv=splitter(splits, shuffle=True, random_state=0))
