"""Finding the inputs that are themselves blends of the others, from their OOF predictions alone.

Such a model is all but a linear function of the others and of a curve of their mean, with other weights in each
fold. No target is looked at.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kaggle_blend.ensemble.matrix.blocks import apply_link
from kaggle_blend.ensemble.problem import BlendProblem

MIN_FOLD_VALUES, VALUES_PER_TERM, MAX_FOLDS, MAX_LARGE_FOLDS = 400, 2, 5, 3
# A fold must have so many values more than there are terms.
MIN_FREEDOM = 20
# Up to so many models, their probabilities are terms as well as their logarithms.
MAX_TWO_SCALE_MODELS = 120
MAX_DERIVED = 10
KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
# What the others leave unexplained within folds: as a share of a typical model's variance about the models' mean,
# of what they leave with one set of weights for all folds, and of what the nearest one alone leaves.
MAX_UNEXPLAINED, MAX_WITHIN_SHARE, MAX_NEAREST_SHARE = 0.03, 0.8, 0.2
# Of that typical variance. Less is rounding.
FLOOR = 1e-8


@dataclass(frozen=True)
class _Products:
    """`(folds, terms, terms)` sums over `count` values, in units of the typical variance.

    `terms` is `(models, scales)`: where each model's are. The curve's come after them.
    """

    sums: np.ndarray
    count: int
    terms: np.ndarray

    def without(self, model: int) -> "_Products":
        kept = np.delete(np.arange(self.sums.shape[1]), self.terms[model])
        terms = np.searchsorted(kept, np.delete(self.terms, model, axis=0))
        return _Products(self.sums[:, kept[:, None], kept], self.count, terms)


def derived_models(problem: BlendProblem) -> set[str]:
    products, names = _products(problem), list(problem.names)
    for _ in range(min(MAX_DERIVED, len(names) - 2)):
        if products is None or (model := _most_derived(products)) is None:
            break
        products = products.without(model)
        del names[model]
    return set(problem.names) - set(names)


def _products(problem: BlendProblem) -> _Products | None:
    """None if there are too few models or rows to tell."""
    (models, width, _), sizes = problem.matrix.shape, np.diff(problem.bounds)
    has_two_scales = problem.link != "identity" and models <= MAX_TWO_SCALE_MODELS
    terms = np.arange(models * (1 + has_two_scales)).reshape(-1, models).T
    size, free_columns = terms.size + len(KNOT_QUANTILES), max(width - 1, 1)
    rows = np.minimum(sizes, max(MIN_FOLD_VALUES, VALUES_PER_TERM * size) // free_columns + 1)
    folds = np.flatnonzero(rows * free_columns >= size + MIN_FREEDOM)
    folds = folds[-(MAX_LARGE_FOLDS if problem.is_large else MAX_FOLDS) :]
    if models < 3 or len(folds) < 2:
        return None
    places = np.concatenate([problem.bounds[fold] + np.arange(rows[fold]) for fold in folds])
    values = problem.matrix.block(places).astype(float)
    scales = [apply_link(values, problem.link), *([values] if has_two_scales else [])]
    if width > 1:
        scales = [scale - scale.mean(axis=1, keepdims=True) for scale in scales]
    # A few rows where the models disagree widely would be fitted exactly by any fold's own weights.
    distances = (scales[0] - np.median(scales[0], axis=2, keepdims=True)).std(axis=0)
    weight = 1 / np.maximum(1, distances / (np.median(distances) or np.inf))
    spreads = [_typical_spread(scale, weight) for scale in scales]
    if not all(spread > 1e-6 * (scale * weight).std() for spread, scale in zip(spreads, scales, strict=True)):
        return None
    scales = [scale / spread for scale, spread in zip(scales, spreads, strict=True)]
    mean = scales[0].mean(axis=0)
    curve = np.abs(mean - np.quantile(mean, KNOT_QUANTILES)[:, None, None])
    every, sums = np.concatenate([*scales, curve]), []
    for start, stop in pairwise(np.cumsum([0, *rows[folds]])):
        centred = _centred(every[:, :, start:stop], weight[:, start:stop])
        product = centred @ centred.T
        sums.append(product + np.diag(FLOOR * centred.shape[1] + 1e-13 * product.diagonal()))
    return _Products(np.array(sums), int((rows[folds] - 1).sum()) * free_columns, terms)


def _centred(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """`(terms, values)` whose products are those of weighted least squares with an intercept for each column."""
    means = np.einsum("tcr,cr->tc", values, weight**2) / (weight**2).sum(axis=1)
    return ((values - means[:, :, None]) * weight).reshape(len(values), -1)


def _typical_spread(values: np.ndarray, weight: np.ndarray) -> float:
    return float(np.median(_centred(values - values.mean(axis=0), weight).std(axis=1)))


def _most_derived(products: _Products) -> int | None:
    sums, count, terms = products.sums, products.count, products.terms
    others = sums.shape[1] - terms.shape[1]
    # The inverse of a model's block of the inverse has its residual products, given all other terms.
    block = terms[:, :, None], terms[:, None, :]
    within = np.linalg.inv(np.linalg.inv(sums)[:, *block]).sum(axis=0).diagonal(axis1=1, axis2=2)
    within = within / (count - len(sums) * others)
    inverse = np.linalg.inv(sums.sum(axis=0))
    found = {}
    for model, scale in np.argwhere(within < MAX_UNEXPLAINED).tolist():
        residual = inverse[:, terms[model]] @ np.linalg.inv(inverse[np.ix_(terms[model], terms[model])])[:, scale]
        fitted = -residual
        fitted[terms[model, scale]] += 1
        # A model whose folds differ only in scale is no blend.
        pull = sums @ residual
        squares = pull @ residual - (pull @ fitted) ** 2 / (sums @ fitted @ fitted + 1e-300)
        pooled = squares.sum() / (count - others - len(sums))
        beside_one = _beside_nearest(products, terms[model, scale], np.delete(terms[:, scale], model))
        if max(within[model, scale], 100 * FLOOR) < min(MAX_WITHIN_SHARE * pooled, MAX_NEAREST_SHARE * beside_one):
            found[pooled] = model
    # Its parents can be had from it in turn, but less exactly, since each is only a part of it.
    if found:
        return found[min(found)]
    return None


def _beside_nearest(products: _Products, term: int, others: np.ndarray) -> float:
    """The variance that the nearest other model leaves within folds. A near-copy is no blend."""
    sums = products.sums
    squares = sums[:, term, term, None] - sums[:, term, others] ** 2 / sums[:, others, others]
    return float(squares.sum(axis=0).min() / products.count)
