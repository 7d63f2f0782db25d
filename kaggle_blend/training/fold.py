"""One fold's rows, as a function of the user's gets them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Fold:
    """What `Competition.fit` gives to a function of one fold.

    The function returns ``(validation predictions, test predictions)``, and may add a dict of what it
    found. That is stored as JSON, in the model's ``info["fold_results"]``. The validation targets are not
    given, so that they are not used by accident; they are ``comp.y.iloc[fold.valid_rows]``.

    Attributes
    ----------
    number : int
        From 0, or -1 in the refit, whose validation predictions are ignored.
    x_train, x_valid, x_test : DataFrame, array or sparse matrix
        This call's own copies of the features. Extra rows come last in `x_train`.
    y_train : ndarray
        Class codes (places in ``comp.classes``) or the target's own values, with a column for each of several
        targets or labels and NaN in empty cells. Votes come as shares, and survival as time and event.
    weight_train : ndarray or None
        The training rows' weights, if the competition has any.
    train_rows, valid_rows : ndarray of int
        Positions in ``comp.train``. Rows with no answer are not trained on, and extra rows have no position.
    params : dict
        The trial's parameters, when tuning.
    seed : int
        0, or each of ``fit(seeds=)`` in turn.
    results : list of dict
        In the refit, what each fold returned as its third result.
    rounds : int or None
        In the refit, the mean of the folds' ``"best_iteration"`` times ``fit(refit=)``.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> def one_fold(fold):
    ...     model = LogisticRegression().fit(fold.x_train, fold.y_train)
    ...     found = {"intercept": model.intercept_[0]}
    ...     return model.predict_proba(fold.x_valid), model.predict_proba(fold.x_test), found
    >>> score = comp.fit("mine", one_fold)
    >>> list(comp.load("mine").info["fold_results"][0])
    ['intercept']
    """

    number: int
    x_train: Any
    y_train: np.ndarray
    weight_train: np.ndarray | None
    x_valid: Any
    x_test: Any
    train_rows: np.ndarray
    valid_rows: np.ndarray
    params: Mapping[str, Any]
    seed: int = 0
    results: Sequence[Mapping[str, Any]] = ()
    rounds: int | None = None
