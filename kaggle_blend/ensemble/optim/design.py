"""How a vector of coefficients turns predictions into scores: as an average, or as a linear stack."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import combinations
from typing import Any, TypeVar

import numpy as np

from kaggle_blend.ensemble.matrix.blocks import Clips, InMemoryBlock, PredictionSource, apply_link, correlations
from kaggle_blend.ensemble.matrix.scratch import scratch
from kaggle_blend.ensemble.optim.curves import Bumps, Curve, Ramps
from kaggle_blend.ensemble.optim.losses import FAR_ERRORS, subsample, subsample_errors
from kaggle_blend.ensemble.optim.terms import (
    CLASS_MIXING_SCALE,
    MAX_MIXED_CLASSES,
    Calibration,
    ColumnTerms,
    CrossClass,
    Interactions,
    SharedTerms,
    Weights,
)
from kaggle_blend.ensemble.problem import BlendProblem
from kaggle_blend.metrics.losses import AbsoluteError
from kaggle_blend.tasks.links import Link, inverse_link

# The later components gain a little, and would make a large problem's pass a quarter slower.
MAX_INTERACTIONS, MAX_LARGE_INTERACTIONS = 32, 16
# The curve must leave this share of the weights' slope everywhere, so that no two levels are tied. The weights,
# which alone go on beyond the knots, must have this share of the overall slope.
MIN_SLOPE, MIN_OUTER_SLOPE = 0.1, 0.25
# Cross-class terms were measured to cost a little below this many rows, and to gain above it.
MIN_CROSS_CLASS_ROWS = 10_000
MAX_CROSS_CLASS_PARAMETERS, CROSS_CLASS_SCALE = 200, 0.5
# Of the usual spread of the models' scores. Less than the least is rounding.
MIN_NARROW_SHARE, MAX_NARROW_SHARE = 1e-3, 0.1

Terms = TypeVar("Terms", SharedTerms, ColumnTerms)
# What each block of terms worked out from a block of rows on the way forward.
Bases = dict[SharedTerms | ColumnTerms, np.ndarray]


@dataclass(frozen=True)
class AverageDesign:
    """A weight a model. The weights are taken to add up to 1."""

    size: int
    link: Link = "identity"

    def forward(self, columns: PredictionSource, coefs: np.ndarray) -> tuple[np.ndarray, Bases]:
        return columns.sums("identity", coefs), {}

    def backward(self, block: InMemoryBlock, gradients: np.ndarray, bases: Bases) -> np.ndarray:
        return correlations(gradients, block.view("identity"))

    def hessian(self, block: InMemoryBlock, scores: np.ndarray, row_hessian: np.ndarray, bases: Bases) -> np.ndarray:
        # Among weights that add up to 1 the blend can be subtracted, which keeps near-copies apart.
        values = block.view("identity")
        spread = np.subtract(values, scores, out=scratch(values.shape, values.dtype))
        spread *= np.sqrt(row_hessian)
        return _gram(spread)


@dataclass(frozen=True, eq=False)
class StackDesign:
    """Scores as a sum of blocks of terms (terms.py). A linear design has only the weights and an intercept.

    The coefficients are those of `shared_terms`, and then for each column those of `column_terms`. The weights
    come first of all, and act on values less `centre`. A column's intercept is its first, in units of `unit`.
    """

    link: Link
    models: int
    width: int
    centre: float = 0.0
    unit: float = 1.0
    nonlinear: bool = False
    curve: Curve | None = None
    components: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    cross_class_components: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    clips: Clips = None
    # The penalty sees each weight times this. Only fitting needs it.
    weight_units: np.ndarray | float = 1.0

    @cached_property
    def shared_terms(self) -> list[SharedTerms]:
        terms: list[SharedTerms] = [Weights(self.models)]
        if self.nonlinear:
            terms.append(Interactions(self.components, self.curve))
        return terms

    @cached_property
    def column_terms(self) -> list[ColumnTerms]:
        mixes = self.nonlinear and self.link == "log" and self.width <= MAX_MIXED_CLASSES
        terms: list[ColumnTerms] = [Calibration(self.unit, self.curve, self.width if mixes else 0)]
        if len(self.cross_class_components):
            terms.append(
                CrossClass(self.cross_class_components.reshape(-1, self.models, self.width), self.link, self.clips)
            )
        return terms

    @cached_property
    def shared_size(self) -> int:
        return sum(terms.size for terms in self.shared_terms)

    @cached_property
    def column_size(self) -> int:
        return sum(terms.size for terms in self.column_terms)

    @property
    def size(self) -> int:
        return self.shared_size + self.width * self.column_size

    @cached_property
    def prior_mean(self) -> np.ndarray:
        """The plain mean, toward which the penalty pulls."""
        return np.append(np.full(self.models, 1 / self.models), np.zeros(self.size - self.models))

    @cached_property
    def penalties(self) -> tuple[np.ndarray, np.ndarray]:
        """The penalty that alpha multiplies, and a faint fixed one that keeps separable rows finite."""
        is_weight = np.arange(self.size) < self.models
        is_intercept = np.zeros(self.size, bool)
        is_intercept[self.shared_size :: self.column_size] = True
        together = np.outer(is_weight, is_weight)
        units = np.ones(self.size)
        units[: self.models] = self.weight_units
        chosen, fixed = np.diag(1.0 - is_intercept) - together / self.models, together + np.diag(0.01 * is_intercept)
        return chosen * np.outer(units, units), fixed * np.outer(units, units)

    @cached_property
    def overall_slope(self) -> np.ndarray:
        """`overall_slope @ coef` is the score's mean rise with the level, from the first knot to the last."""
        row = 1.0 * (np.arange(self.size) < self.models)
        if isinstance(self.curve, Ramps):
            row[self.shared_size + 1 :] = self.unit * np.average(self.curve.slopes(), 0, np.diff(self.curve.knots))
        return row

    @cached_property
    def order_constraints(self) -> np.ndarray:
        """Rows `a` with `a @ coef >= 0` if the score rises with a level on which all the models agree.

        With several classes, that is each class against each other, where they are even and the mixing is steepest.
        """
        calibration = self.column_terms[0]
        assert isinstance(calibration, Calibration)
        if isinstance(self.curve, Ramps):
            slopes = self.unit * self.curve.slopes()[:, None]
        elif calibration.mixed_classes and not len(self.cross_class_components):
            contrasts = np.array([first - second for first, second in combinations(np.eye(self.width), 2)])
            slopes = CLASS_MIXING_SCALE / 4 * contrasts[:, :, None] * contrasts[:, None]
        else:
            return np.empty((0, self.size))
        weights = 1.0 * (np.arange(self.size) < self.models)
        by_column = np.pad(slopes, ((0, 0), (0, 0), (1, 0))).reshape(len(slopes), -1)
        inside = (1 - MIN_SLOPE) * weights + np.pad(by_column, ((0, 0), (self.shared_size, 0)))
        return np.vstack([inside, weights - MIN_OUTER_SLOPE * self.overall_slope])

    def bases(self, mean_score: np.ndarray) -> Bases:
        if self.nonlinear and self.link == "log":
            mean_score = inverse_link(mean_score, "log")
        return {terms: terms.basis(mean_score) for terms in self.shared_terms + self.column_terms}

    def forward(self, columns: PredictionSource, coefs: np.ndarray) -> tuple[np.ndarray, Bases]:
        """`(columns, fits, rows)` scores for `(fits, size)` coefficients."""
        fits = len(coefs)
        weights = [terms.model_weights(coefs[:, span]) for terms, span in _places(self.shared_terms)]
        if self.nonlinear:
            weights.append(self.prior_mean[None, : self.models])
        sums = columns.sums(self.link, np.concatenate(weights), self.clips)
        # The last sum is the mean score. A linear design needs only its shape.
        bases = self.bases(sums[:, -1])

        by_column = coefs[:, self.shared_size :].reshape(fits, self.width, -1).transpose(1, 0, 2).copy()
        by_column[:, :, 0] += self.centre * (1 - coefs[:, : self.models].sum(axis=1)) / self.unit
        by_fit = by_column.reshape(-1, self.column_size)
        parts = (terms.forward(columns, by_fit[:, span], bases[terms]) for terms, span in _places(self.column_terms))
        scores = reduce(operator.iadd, parts).reshape(self.width, fits, -1)
        for place, terms in enumerate(self.shared_terms):
            scores += terms.forward(sums[:, place * fits : (place + 1) * fits], bases[terms])
        return scores, bases

    def backward(self, block: InMemoryBlock, gradients: np.ndarray, bases: Bases) -> np.ndarray:
        """From the gradient in the scores to that in the coefficients."""
        fits = gradients.shape[1]
        weighted = [terms.row_weights(gradients, bases[terms]) for terms in self.shared_terms]
        by_model = correlations(
            np.concatenate(weighted, axis=1) if weighted[1:] else weighted[0], block.view(self.link, self.clips)
        )
        parts = zip(self.shared_terms, np.split(by_model, len(weighted)), strict=True)
        shared = np.hstack([terms.backward(part) for terms, part in parts])

        gradients = gradients.reshape(-1, gradients.shape[2])
        by_column = np.hstack([terms.backward(block, gradients, bases[terms]) for terms in self.column_terms])
        by_column = by_column.reshape(self.width, fits, -1)
        shared[:, : self.models] -= self.centre / self.unit * by_column[0, :, :1]
        return np.hstack([shared, by_column.transpose(1, 0, 2).reshape(fits, -1)])

    def jacobians(self, block: InMemoryBlock, bases: Bases, reference: np.ndarray, shared: np.ndarray) -> np.ndarray:
        """Fill `shared`, `(shared_size, columns, rows)`, and return the column terms' `(column_size, rows)`."""
        for terms, span in _places(self.shared_terms):
            terms.jacobian(block.view(self.link, self.clips), bases[terms], reference, shared[span])
        return np.vstack([terms.jacobian(block, bases[terms]) for terms in self.column_terms])

    def hessian(self, block: InMemoryBlock, scores: np.ndarray, row_hessian: np.ndarray, bases: Bases) -> np.ndarray:
        """`J' W J` for one fit. `W` is `row_hessian`, less the outer product of the probabilities under softmax."""
        shared = scratch((self.shared_size + 1, *scores.shape), scores.dtype)
        features = self.jacobians(block, bases, scores, shared[:-1])
        shared[-1] = scores - self.centre
        root = np.sqrt(row_hessian)
        per_column = (row_hessian[:, None] * features) @ features.T
        among = np.einsum("cd,cst->csdt", np.eye(self.width), per_column).reshape(self.size - self.shared_size, -1)
        if self.link == "log":
            proba = inverse_link(scores, "log")
            shared -= np.einsum("jcr,cr->jr", shared, proba)[:, None]
            coupled = (np.sqrt(row_hessian * proba)[:, None] * features).reshape(len(among), -1).astype(float)
            among = among - coupled @ coupled.T
        shared *= root
        across = shared.transpose(1, 0, 2) @ (root[:, :, None] * features.T)
        across = across.transpose(1, 0, 2).reshape(len(shared), -1)
        return fold_reference(np.block([[_gram(shared), across], [across.T, among]]), self.models, self.shared_size)

    def model_weights(self, coef: np.ndarray) -> np.ndarray:
        """The weights. A nonlinear design's are indicative, and are made to add up to 1."""
        weights, by_column = coef[: self.models], coef[self.shared_size :].reshape(self.width, -1)
        for terms, span in _places(self.column_terms):
            if isinstance(terms, CrossClass):
                crossed = np.tensordot(by_column[:, span], terms.components, 1)
                weights = weights + np.einsum("cjc->j", crossed - crossed.mean(axis=0)) / (self.width - 1)
        return weights + self.nonlinear * (1 - weights.sum()) / self.models

    def to_json(self) -> dict[str, Any]:
        return {
            "link": self.link,
            "models": self.models,
            "width": self.width,
            "centre": self.centre,
            "unit": self.unit,
            "curved": self.nonlinear,
            "knots": list(self.curve.knots) if self.curve else [],
            "basis": "ramps" if isinstance(self.curve, Ramps) else "bumps",
            "clips": None if self.clips is None else self.clips.tolist(),
            "directions": self.components.tolist(),
            "crossings": self.cross_class_components.tolist(),
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "StackDesign":
        basis = Ramps if fields.get("basis") == "ramps" else Bumps
        return cls(
            link=fields["link"],
            models=fields["models"],
            width=fields["width"],
            centre=fields["centre"],
            unit=fields["unit"],
            nonlinear=fields["curved"],
            curve=basis(tuple(fields["knots"])) if fields["knots"] else None,
            clips=np.array(fields["clips"]) if fields.get("clips") else None,
            components=np.array(fields["directions"], float).reshape(-1, fields["models"]),
            cross_class_components=np.array(fields["crossings"], float),
        )


def _places(blocks: Sequence[Terms]) -> Iterator[tuple[Terms, slice]]:
    """Each block, with where its coefficients lie among theirs."""
    start = 0
    for terms in blocks:
        yield terms, slice(start, start + terms.size)
        start += terms.size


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


def stack_design(problem: BlendProblem, nonlinear: bool, clips: Clips = None) -> StackDesign:
    """Knots and components come from the predictions alone, so every fold can share them."""
    (models, width, _), link = problem.matrix.shape, problem.link
    values = apply_link(subsample(problem)[1], link, clips=clips)
    mean_score, centre, unit = values.mean(axis=0), 0.0, 1.0
    if link == "identity":
        centre = float(np.median(mean_score))
        unit = _typical_error(problem)
    units = 1.0 if link == "identity" else _weight_units(values)
    curve = None
    if link != "log":
        curve = Ramps.at_quantiles(mean_score, 1e-6 * unit)
    if not nonlinear or (curve is None and link != "log"):
        return StackDesign(link, models, width, centre, unit, clips=clips, weight_units=units)
    if problem.is_large:
        most = MAX_LARGE_INTERACTIONS
    else:
        most = MAX_INTERACTIONS
    components = _principal_components((values - mean_score).reshape(models, -1), min(most, models - 1))
    cross_class_components = np.empty((0, 0))
    if link == "log" and len(problem.truth) >= MIN_CROSS_CLASS_ROWS and width <= MAX_CROSS_CLASS_PARAMETERS:
        stacked = values.reshape(models * width, -1)
        stacked = stacked - stacked.mean(axis=1, keepdims=True)
        cross_class_components = CROSS_CLASS_SCALE * _principal_components(stacked, MAX_CROSS_CLASS_PARAMETERS // width)
    return StackDesign(link, models, width, centre, unit, True, curve, components, cross_class_components, clips, units)


def _typical_error(problem: BlendProblem) -> float:
    errors = np.abs(subsample_errors(problem))
    if isinstance(problem.metric.loss, AbsoluteError):
        # A few huge targets do not move this loss's minimum, so they may not set its units.
        errors = np.minimum(errors, FAR_ERRORS * float(np.quantile(errors, 0.9)) or np.inf)
    return float(np.median(np.sqrt(np.mean(errors**2, axis=1)))) or 1.0


def _weight_units(scores: np.ndarray) -> np.ndarray:
    """A model whose probabilities hardly vary may still order the rows well, and then needs a very large weight."""
    spreads = scores.std(axis=2).mean(axis=1)
    shares = spreads / (np.quantile(spreads, 0.75) or 1)
    return np.where((shares > MIN_NARROW_SHARE) & (shares < MAX_NARROW_SHARE), shares, 1)


def _principal_components(rows: np.ndarray, count: int) -> np.ndarray:
    """The first principal axes, from whichever side of the matrix is shorter."""
    is_wide = len(rows) <= rows.shape[1]
    eigenvalues, axes = np.linalg.eigh(_gram(rows if is_wide else rows.T))
    axes = axes.T[eigenvalues > 1e-9 * eigenvalues[-1]][::-1][:count]
    if not is_wide:
        axes = axes @ rows.T
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)
