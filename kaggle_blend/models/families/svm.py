"""Support vector machines with seven kernels, calibrated, and approximated where rows are many."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import pairwise
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

from kaggle_blend.errors import BlendError, warn
from kaggle_blend.estimators import logistic_regression
from kaggle_blend.models.context import ModelContext
from kaggle_blend.models.family import Family, Settings, Size
from kaggle_blend.models.kept import Layers
from kaggle_blend.models.learner import Learner, Matrix, Report, as_matrix
from kaggle_blend.models.rows import FitOptions, Rows

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

KERNELS: dict[str, tuple[Callable[..., np.ndarray], tuple[str, ...]]] = {
    "linear": (pairwise.linear_kernel, ()),
    "poly": (pairwise.polynomial_kernel, ("gamma", "degree", "coef0")),
    "sigmoid": (pairwise.sigmoid_kernel, ("gamma", "coef0")),
    "rbf": (pairwise.rbf_kernel, ("gamma",)),
    "laplacian": (pairwise.laplacian_kernel, ("gamma",)),
    "chi2": (pairwise.chi2_kernel, ("gamma",)),
    "cosine": (pairwise.cosine_similarity, ()),
}
# An exact machine holds a kernel value for each pair of rows.
MAX_EXACT_ROWS = 8_000
LANDMARKS, CALIBRATION_ROWS, ROWS_AT_A_TIME = 400, 50_000, 4_000


@dataclass(frozen=True)
class KernelMachine:
    """Its margins are `weights` on the kernel values against `rows`, or with no `rows` on the columns themselves.

    If `voting_classes`, there is a margin for each pair of so many. `scaling` has a factor and an offset that bring
    each column between 0 and 1. `calibration` gives the probabilities of `seen`, among `classes`.
    """

    kernel: str
    settings: dict[str, float]
    rows: np.ndarray | None
    weights: np.ndarray
    offsets: np.ndarray
    voting_classes: int = 0
    scaling: tuple[np.ndarray, np.ndarray] | None = None
    calibration: Layers | None = None
    seen: tuple[int, ...] = ()
    classes: int = 0

    def predict(self, x: Matrix) -> np.ndarray:
        starts = range(0, x.shape[0], ROWS_AT_A_TIME)
        margins = np.concatenate([self._margins(x[start : start + ROWS_AT_A_TIME]) for start in starts])
        if self.calibration is None:
            return margins[:, 0]
        probabilities = np.zeros((len(margins), self.classes))
        probabilities[:, self.seen] = self.calibration.predict(margins)
        return probabilities

    def _margins(self, x: Matrix) -> np.ndarray:
        x = _dense(x)
        if self.scaling is not None:
            x = (x * self.scaling[0] + self.scaling[1]).clip(0, 1)
        if self.rows is not None and len(self.rows):
            x = KERNELS[self.kernel][0](x, self.rows, **self.settings)
        elif self.rows is not None:
            x = x[:, :0]
        margins = x @ self.weights + self.offsets
        if not self.voting_classes:
            return margins
        # As scikit-learn has it: each class's wins, with its margins to break ties.
        votes, sums = np.zeros((2, len(x), self.voting_classes))
        for margin, (first, second) in zip(margins.T, combinations(range(self.voting_classes), 2), strict=True):
            votes[:, first] += margin >= 0
            votes[:, second] += margin < 0
            sums[:, first] += margin
            sums[:, second] -= margin
        return votes + sums / (3 * (np.abs(sums) + 1))


def _dense(x: Matrix) -> np.ndarray:
    return np.array(sparse.csr_matrix(x).toarray() if sparse.issparse(x) else x, float)


def _pair_weights(machine: SVC) -> np.ndarray:
    """`(support vectors, pairs of classes)`, from libsvm's packed form."""
    classes = np.repeat(np.arange(len(machine.n_support_)), machine.n_support_)
    return np.column_stack(
        [
            machine.dual_coef_[second - 1] * (classes == first) + machine.dual_coef_[first] * (classes == second)
            for first, second in combinations(range(len(machine.n_support_)), 2)
        ]
    )


class Svm(Learner):
    """`gamma` defaults to the inverse of the typical distance between rows, and `gamma_scale` multiplies it.

    With `class_weight="balanced"` rare classes count as much as common ones. Probabilities come from
    a logistic fit to cross-validated margins without those weights, so they keep the true class rates.
    """

    def __init__(
        self,
        classify: bool = False,
        kernel: str = "rbf",
        C: float = 1.0,
        gamma: float | None = None,
        gamma_scale: float = 1.0,
        degree: int = 3,
        coef0: float | None = None,
        epsilon: float = 0.1,
        class_weight: str | dict | None = "balanced",
        exact_up_to: int = MAX_EXACT_ROWS,
    ) -> None:
        self.classify = classify
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.gamma_scale = gamma_scale
        self.degree, self.coef0, self.epsilon = degree, coef0, epsilon
        self.class_weight, self.exact_up_to = class_weight, exact_up_to

    def _inputs(self, x: Matrix) -> np.ndarray:
        x = _dense(x)
        if self.scaler_ is None:
            return x
        return self.scaler_.transform(x)

    def _kernel_settings(self, x: np.ndarray) -> dict[str, float]:
        few = x[:: 1 + len(x) // 300]
        if self.kernel in ("chi2", "laplacian"):
            typical = (
                pairwise.manhattan_distances(few) if self.kernel == "laplacian" else -pairwise.additive_chi2_kernel(few)
            ).mean()
        else:
            typical = few.var(axis=0).sum() * {"rbf": 2, "sigmoid": 4}.get(self.kernel, 1)
        if self.coef0 is None:
            coef0 = float(self.kernel == "poly")
        else:
            coef0 = self.coef0
        every = {"gamma": (self.gamma or 1 / (typical or 1)) * self.gamma_scale, "degree": self.degree, "coef0": coef0}
        return {name: every[name] for name in KERNELS[self.kernel][1]}

    def check_settings(self, classes: int) -> None:
        if self.kernel not in KERNELS:
            raise BlendError(f"There is no kernel {self.kernel!r}. Choose from {', '.join(KERNELS)}.")

    def _fit(self, rows: Rows, weight: np.ndarray, options: FitOptions) -> Report:
        self.check_settings(0)
        self.scaler_ = None
        if self.kernel == "chi2":
            self.scaler_ = MinMaxScaler(clip=True).fit(self._inputs(rows.x))
        counted = np.flatnonzero(weight)
        rows, weight = replace(rows, x=self._inputs(rows.x)).take(counted), weight[counted]
        x, y = rows.x, rows.y
        settings = self._kernel_settings(x)
        self.kernel_ = partial(KERNELS[self.kernel][0], **settings)
        self.is_exact_ = len(y) <= self.exact_up_to
        self.rows_ = x if self.is_exact_ else x[:0]
        self.map_ = None
        if not self.is_exact_ and self.kernel != "linear":
            warn(
                f"svm has over {self.exact_up_to:,} training rows, "
                f"so its kernel is approximated from {LANDMARKS} of them."
            )
            landmarks, seed = min(LANDMARKS, len(y)), options.seed or 0
            self.map_ = Nystroem(self.kernel, **settings, n_components=landmarks, random_state=seed).fit(x)
        features = self._features(x)
        self.machine_ = self._machine(features, y, weight, slice(None))
        if self.classify:
            used = 1 if len(y) > CALIBRATION_ROWS or options.quick else 5
            self._calibrate(features, y, weight, rows.inner_splits(3 if len(y) > 1_000 else 5, used, options.seed))
        return {}

    def _features(self, x: np.ndarray) -> np.ndarray:
        """Kernel values against the training rows, or the approximation's coordinates."""
        if not self.is_exact_ and self.map_ is None:
            return x
        convert = self.map_.transform if self.map_ else lambda rows: self.kernel_(rows, self.rows_)
        features = np.empty((len(x), len(self.map_.components_ if self.map_ else self.rows_)))
        for start in range(0, len(x), ROWS_AT_A_TIME):
            features[start : start + ROWS_AT_A_TIME] = convert(x[start : start + ROWS_AT_A_TIME])
        return features

    def _machine(self, features: np.ndarray, y: np.ndarray, weight: np.ndarray, rows: np.ndarray | slice) -> Any:
        y, weight = y[rows], weight[rows]
        if self.classify and self.class_weight == "balanced":
            totals = np.bincount(y, weight)
            weight = weight * weight.sum() / np.count_nonzero(totals) / totals[y]
        elif self.classify and isinstance(self.class_weight, dict):
            weight = weight * np.array([self.class_weight.get(label, 1) for label in self.classes_])[y]
        if self.is_exact_:
            shared = {"kernel": "precomputed", "C": self.C, "max_iter": 200 * len(y) + 100_000}
            if self.classify:
                machine = SVC(**shared)
            else:
                machine = SVR(**shared, epsilon=self.epsilon)
            return machine.fit(features[rows][:, rows], y, sample_weight=weight)
        shared = {"C": self.C, "dual": False, "tol": 1e-3}
        if self.classify:
            machine = LinearSVC(**shared)
        else:
            machine = LinearSVR(**shared, epsilon=self.epsilon, loss="squared_epsilon_insensitive")
        return machine.fit(features[rows], y, sample_weight=weight)

    def _calibrate(
        self, features: np.ndarray, y: np.ndarray, weight: np.ndarray, splits: list[tuple[np.ndarray, np.ndarray]]
    ) -> None:
        margins, seen = [], []
        for fitted, held in splits:
            if self.is_exact_:
                unseen = features[held][:, fitted]
            else:
                unseen = features[held]
            margins.append(self._machine(features, y, weight, fitted).decision_function(unseen).reshape(len(held), -1))
            seen.append(held)
        # A class's only row cannot be held out, so its in-sample margin stands in.
        if len(alone := np.flatnonzero(~np.isin(y, y[np.concatenate(seen)] if seen else []))):
            margins.append(self.machine_.decision_function(features[alone]).reshape(len(alone), -1))
        rows = np.concatenate([*seen, alone])
        self.calibration_ = logistic_regression(0.3).fit(np.vstack(margins), y[rows], sample_weight=weight[rows])

    def decision_function(self, x: Matrix) -> np.ndarray:
        """The signed margin, before calibration."""
        x = as_matrix(x)
        parts = (x[start : start + ROWS_AT_A_TIME] for start in range(0, x.shape[0], ROWS_AT_A_TIME))
        return np.concatenate([self.machine_.decision_function(self._features(self._inputs(part))) for part in parts])

    @property
    def support_(self) -> np.ndarray:
        """Which training rows are an exact machine's support vectors."""
        return self.machine_.support_

    def _state(self) -> KernelMachine:
        machine, rows, voting_classes = self.machine_, None, 0
        if self.is_exact_:
            rows, weights = self.rows_[machine.support_], machine.dual_coef_.T
            if self.classify and len(machine.classes_) > 2:
                weights, voting_classes = _pair_weights(machine), len(machine.classes_)
        else:
            weights = np.atleast_2d(machine.coef_).T
            if self.map_ is not None:
                rows, weights = self.map_.components_, self.map_.normalization_.T @ weights
        state = KernelMachine(self.kernel, self.kernel_.keywords, rows, weights, machine.intercept_, voting_classes)
        if self.scaler_ is not None:
            state = replace(state, scaling=(self.scaler_.scale_, self.scaler_.min_))
        if not self.classify:
            return state
        calibration, seen = Layers.of_linear(self.calibration_, classify=True), self.calibration_.classes_.tolist()
        return replace(state, calibration=calibration, seen=tuple(seen), classes=len(self.classes_))


def make(context: ModelContext, **settings: Any) -> Svm:
    return Svm(context.classify, **settings)


def cost(size: Size) -> float:
    if size.rows <= MAX_EXACT_ROWS:
        return 0.1 + 6e-8 * size.rows**2
    return 0.1 + 1.5e-4 * size.rows * size.outputs


def space(trial: BaseTrial, context: ModelContext) -> Settings:
    kernel = trial.suggest_categorical("kernel", list(KERNELS))
    settings: Settings = {"kernel": kernel, "C": trial.suggest_float("C", 0.03, 30, log=True)}
    if "gamma" in KERNELS[kernel][1]:
        settings["gamma_scale"] = trial.suggest_float("gamma_scale", 0.1, 5, log=True)
    if "degree" in KERNELS[kernel][1]:
        settings["degree"] = trial.suggest_int("degree", 2, 4)
    if "coef0" in KERNELS[kernel][1]:
        settings["coef0"] = trial.suggest_float("coef0", 0, 1)
    if not context.classify:
        settings["epsilon"] = trial.suggest_float("epsilon", 0.01, 0.5, log=True)
    return settings


SVM = Family(
    "svm", "scaled", make, cost, space, start={"kernel": "laplacian", "C": 2.0, "gamma_scale": 1.0}, is_random=False
)
