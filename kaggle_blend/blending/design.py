"""How a vector of parameters turns predictions into scores: as an average, or as a linear stack."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from kaggle_blend.blending.columns import Block, Columns, Link, correlations, linked, unlinked
from kaggle_blend.blending.losses import pilot, pilot_errors
from kaggle_blend.blending.problem import Problem

GATED_DIRECTIONS = 16
KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
# Class mixing has a parameter for each pair of classes.
MOST_MIXED_CLASSES = 12
# Crossings were measured to cost a little below this many rows, and to gain above it.
CROSSED_FROM_ROWS, MOST_CROSSED_PARAMETERS, CROSSING_SCALE = 10_000, 200, 0.5


@dataclass(frozen=True)
class AverageDesign:
    """A weight a model. The weights are taken to add up to 1."""

    size: int
    link: Link = "identity"

    def forward(self, columns: Columns, thetas: np.ndarray) -> tuple[np.ndarray, Any]:
        return columns.sums("identity", thetas), None

    def backward(self, block: Block, slopes: np.ndarray, basis: Any) -> np.ndarray:
        return correlations(slopes, block.view("identity"))

    def hessian(self, block: Block, scores: np.ndarray, curvature: np.ndarray, basis: Any) -> np.ndarray:
        # Among weights that add up to 1 the blend can be subtracted, which keeps near-copies apart.
        spread = np.subtract(block.view("identity"), scores)
        spread *= np.sqrt(curvature)
        return _gram(spread)


@dataclass(frozen=True, eq=False)
class StackDesign:
    """Parameters: a weight a model, a weight a direction, then for each column a weight a term.

    The first term is the intercept. A curved design adds what depends on the level, the models' mean
    on the link's scale: `directions` along which the weights drift as the level rises, and terms that
    recalibrate it (bumps at `knots`, or for several classes the level's own probabilities). The last
    terms are the `crossings`, through which each class draws on what the models say of every class.
    """

    link: Link
    models: int
    width: int
    centre: float = 0.0
    unit: float = 1.0
    curved: bool = False
    knots: tuple[float, ...] = ()
    directions: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    crossings: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))

    @property
    def term_count(self) -> int:
        return self._level_terms + len(self.crossings)

    @property
    def _level_terms(self) -> int:
        mixes = self.curved and self.link == "log" and self.width <= MOST_MIXED_CLASSES
        return 1 + (self.width if mixes else len(self.knots))

    @property
    def slope_count(self) -> int:
        return self.models + len(self.directions)

    @property
    def size(self) -> int:
        return self.slope_count + self.width * self.term_count

    @cached_property
    def neutral(self) -> np.ndarray:
        """The plain mean, toward which the penalty pulls."""
        return np.append(np.full(self.models, 1 / self.models), np.zeros(self.size - self.models))

    @cached_property
    def penalties(self) -> tuple[np.ndarray, np.ndarray]:
        """The penalty whose strength is chosen, and a faint fixed one that keeps separable rows finite."""
        is_weight = np.arange(self.size) < self.models
        is_intercept = np.zeros(self.size, bool)
        is_intercept[self.slope_count :: self.term_count] = True
        together = np.outer(is_weight, is_weight)
        return np.diag(1.0 - is_intercept) - together / self.models, together + np.diag(0.01 * is_intercept)

    def basis(self, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a `(columns, rows)` level, the gate of the same shape and the `(terms, rows)`."""
        terms = np.full((self._level_terms, level.shape[1]), self.unit, level.dtype)
        if not self.curved:
            return level, terms
        if self.link == "log":
            chances = unlinked(level, "log")
            terms[1:] = 3.6 * chances[: len(terms) - 1]
            return 1.4 * (chances - 1 / self.width), terms
        knots = np.array(self.knots, level.dtype)[:, None]
        distances = (level - knots) * (3 / (self.knots[-1] - self.knots[0]))
        terms[1:] *= np.exp(-np.minimum(distances * distances, 50))
        return 0.7 * np.tanh(distances[len(knots) // 2][None] / 1.5), terms

    def forward(self, columns: Columns, thetas: np.ndarray) -> tuple[np.ndarray, Any]:
        fits, weights = len(thetas), thetas[:, : self.models]
        drifts = thetas[:, self.models : self.slope_count]
        wanted = [weights, drifts @ self.directions, self.neutral[None, : self.models]] if self.curved else [weights]
        sums = columns.sums(self.link, np.concatenate(wanted))
        gate, terms = self.basis(sums[:, -1])
        coefficients = thetas[:, self.slope_count :].reshape(fits, self.width, -1).transpose(1, 0, 2).copy()
        coefficients[:, :, 0] += self.centre * (1 - weights.sum(axis=1)) / self.unit
        by_term = coefficients.reshape(-1, self.term_count)
        scores = by_term[:, : len(terms)].astype(sums.dtype) @ terms
        if len(self.crossings):
            crossed = by_term[:, len(terms) :] @ self.crossings
            scores += columns.crossed_sums(self.link, crossed.reshape(-1, self.models, self.width))
        scores = scores.reshape(self.width, fits, -1)
        scores += sums[:, :fits]
        if self.curved:
            scores += gate[:, None] * sums[:, fits:-1]
        return scores, (gate, terms)

    def backward(self, block: Block, slopes: np.ndarray, basis: Any) -> np.ndarray:
        (gate, terms), fits = basis, slopes.shape[1]
        both = np.concatenate([slopes, slopes * gate[:, None]], axis=1) if self.curved else slopes
        by_model = correlations(both, block.view(self.link))
        slopes = slopes.reshape(-1, slopes.shape[2])
        by_term = (slopes @ terms.T).astype(float)
        if len(self.crossings):
            by_value = slopes @ block.view(self.link).reshape(-1, slopes.shape[1]).T
            by_term = np.hstack([by_term, by_value @ self.crossings.T])
        by_term = by_term.reshape(self.width, fits, -1)
        by_weight = by_model[:fits] - self.centre / self.unit * by_term[0, :, :1]
        by_direction = by_model[fits:] @ self.directions.T if self.curved else np.empty((fits, 0))
        return np.hstack([by_weight, by_direction, by_term.transpose(1, 0, 2).reshape(fits, -1)])

    def drift_features(self, values: np.ndarray, gate: np.ndarray) -> np.ndarray:
        """`(directions, columns, rows)`."""
        if not self.curved:
            return values[:0]
        return (self.directions.astype(values.dtype) @ values.transpose(1, 0, 2)).transpose(1, 0, 2) * gate

    def hessian(self, block: Block, scores: np.ndarray, curvature: np.ndarray, basis: Any) -> np.ndarray:
        (gate, terms), values = basis, block.view(self.link)
        if len(self.crossings):
            crossed = block.crossed_sums(self.link, self.crossings.reshape(-1, self.models, self.width))
            terms = np.vstack([terms, crossed])
        # Products are taken of each model's distance from the blend, which keeps near-copies apart.
        rows = np.empty((self.slope_count + 1, *scores.shape), values.dtype)
        np.subtract(values, scores, out=rows[: self.models])
        rows[self.models : -1] = self.drift_features(values, gate)
        rows[-1] = scores - self.centre
        root = np.sqrt(curvature)
        by_term = (curvature[:, None] * terms) @ terms.T
        among_terms = np.einsum("cd,cst->csdt", np.eye(self.width), by_term).reshape(self.size - self.slope_count, -1)
        if self.link == "log":
            chances = unlinked(scores, "log")
            rows -= np.einsum("jcr,cr->jr", rows, chances)[:, None]
            coupled = (np.sqrt(curvature * chances)[:, None] * terms).reshape(len(among_terms), -1).astype(float)
            among_terms = among_terms - coupled @ coupled.T
        rows *= root
        across = (rows.transpose(1, 0, 2) @ (root[:, :, None] * terms.T)).transpose(1, 0, 2).reshape(len(rows), -1)
        whole = np.block([[_gram(rows), across], [across.T, among_terms]])
        return fold_reference(whole, self.models, self.slope_count)

    def shares(self, theta: np.ndarray) -> np.ndarray:
        """The weights. A curved design's are indicative, and are made to add up to 1."""
        weights = theta[: self.models]
        if len(self.crossings):
            crossed = theta[self.slope_count :].reshape(self.width, -1)[:, self._level_terms :] @ self.crossings
            crossed = crossed.reshape(self.width, self.models, self.width)
            weights = weights + np.einsum("cjc->j", crossed - crossed.mean(axis=0)) / (self.width - 1)
        return weights + self.curved * (1 - weights.sum()) / self.models

    def to_json(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return fields | {"directions": self.directions.tolist(), "crossings": self.crossings.tolist()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "StackDesign":
        directions = np.array(fields["directions"], float).reshape(-1, fields["models"])
        return replace(
            cls(**fields),
            knots=tuple(fields["knots"]),
            directions=directions,
            crossings=np.array(fields["crossings"], float),
        )


Design = AverageDesign | StackDesign


def _gram(rows: np.ndarray) -> np.ndarray:
    rows = rows.reshape(len(rows), -1)
    return (rows @ rows.T).astype(float)


def fold_reference(products: np.ndarray, models: int, reference: int) -> np.ndarray:
    """From products of (model - reference) rows and the reference's own row, to products of the models."""
    products = products.copy()
    products[:models] += products[reference]
    products[:, :models] += products[:, [reference]]
    return np.delete(np.delete(products, reference, axis=0), reference, axis=1)


def stack_design(problem: Problem, curved: bool) -> StackDesign:
    """Knots and directions come from the predictions alone, so every fold can share them."""
    (models, width, _), link = problem.matrix.shape, problem.link
    values = linked(pilot(problem)[1], link)
    level, centre, unit = values.mean(axis=0), 0.0, 1.0
    if link == "identity":
        centre = float(np.median(level))
        unit = float(np.median(np.sqrt(np.mean(pilot_errors(problem) ** 2, axis=1)))) or 1.0
    knots = () if link == "log" else tuple(np.quantile(level, KNOT_QUANTILES).tolist())
    if not curved or (knots and knots[-1] - knots[0] < 1e-6 * unit):
        return StackDesign(link, models, width, centre, unit)
    directions = _main_axes((values - level).reshape(models, -1), min(GATED_DIRECTIONS, models - 1))
    crossings = np.empty((0, 0))
    if link == "log" and len(problem.truth) >= CROSSED_FROM_ROWS and width <= MOST_CROSSED_PARAMETERS:
        stacked = values.reshape(models * width, -1)
        stacked = stacked - stacked.mean(axis=1, keepdims=True)
        crossings = CROSSING_SCALE * _main_axes(stacked, MOST_CROSSED_PARAMETERS // width)
    return StackDesign(link, models, width, centre, unit, True, knots, directions, crossings)


def _main_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """The first principal axes, from whichever side of the matrix is shorter."""
    is_wide = len(rows) <= rows.shape[1]
    spreads, axes = np.linalg.eigh(_gram(rows if is_wide else rows.T))
    axes = axes.T[spreads > 1e-9 * spreads[-1]][::-1][:count]
    axes = axes if is_wide else axes @ rows.T
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)
