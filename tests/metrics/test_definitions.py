"""Each metric against an answer that was worked out another way, with ties and weights."""

from dataclasses import replace
from functools import partial
from itertools import permutations, product

import numpy as np
import pytest
from scipy import integrate, special, stats
from scipy.spatial import distance
from sklearn import metrics as sk

from kaggle_blend.metrics.registry import built_in
from kaggle_blend.postprocess.rules import TopK
from kaggle_blend.tasks import targets
from kaggle_blend.tasks.ground_truth import GroundTruth

ROWS, NAMES = 120, tuple("abcde")
VALUE, VALUES = targets.Continuous(), targets.Continuous(NAMES)
BINARY, LABELS, SETS = targets.Binary(classes=(0, 1)), targets.Binary(NAMES, (0, 1)), targets.LabelSets(NAMES, (0, 1))


def classes(count):
    return targets.Multiclass(classes=tuple(range(count)))


def score(name, target, y, y_pred, weight=None, **more):
    metric = built_in(name).for_target(target)
    return metric.score(GroundTruth(metric.task_for(target), y, weight, **more), y_pred)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(params=["equal", "weighted"])
def agree(request, random):
    """A row of weight w must count as w rows, so no reference needs to know of weights."""
    weight = None if request.param == "equal" else random.integers(0, 4, ROWS)

    def check(references, target, y, y_pred, **more):
        rows = np.arange(ROWS).repeat(1 if weight is None else weight)
        for name, reference in references.items():
            found = score(name, target, y, y_pred, None if weight is None else weight / 7, **more)
            assert found == pytest.approx(reference(y[rows], y_pred[rows]), abs=1e-9), name

    return check


def test_values(agree, random):
    y = random.uniform(1, 9, ROWS).round(1)
    references = {
        "rmse": sk.root_mean_squared_error,
        "mse": sk.mean_squared_error,
        "rmsle": sk.root_mean_squared_log_error,
        "mae": sk.mean_absolute_error,
        "medae": sk.median_absolute_error,
        "r2": sk.r2_score,
        "r2_zero_mean": lambda y, p: sk.r2_score(np.append(y, -y), np.append(p, -p)),
        "mape": sk.mean_absolute_percentage_error,
        "smape": lambda y, p: np.mean([200 * abs(a - b) / (a + b) for a, b in zip(y, p, strict=True)]),
        "rmspe": lambda y, p: sk.root_mean_squared_error(y / y, p / y),
        "pearson": lambda y, p: stats.pearsonr(y, p)[0],
        "spearman": lambda y, p: stats.spearmanr(y, p)[0],
        "cosine": lambda y, p: 1 - distance.cosine(y, p),
        "pinball@0.8": partial(sk.mean_pinball_loss, alpha=0.8),
    }
    agree(references, VALUE, y, (y + random.uniform(0, 4, ROWS)).round())


def test_rmspe_skips_targets_of_zero():
    assert score("rmspe", VALUE, np.array([0.0, 2, 4]), np.array([5.0, 1, 6])) == pytest.approx(0.5)


def test_a_constant_prediction_correlates_with_nothing_and_a_constant_target_is_skipped():
    y, by = np.array([1.0, 2, 3, 1, 2, 3, 0.1, 0.1, 0.1]), np.arange(9) // 3
    for name in ("pearson", "spearman"):
        assert score(name, VALUE, y, np.array([1, 2, 3, 0.1, 0.1, 0.1, 3, 2, 1]), by=by) == pytest.approx(0.5)


@pytest.mark.parametrize("empty", [0, 0.15])
def test_values_by_row(agree, random, empty):
    y = random.normal(size=(ROWS, 5))
    y_pred = y + random.normal(size=y.shape)
    y[:, 3:][random.random((ROWS, 2)) < empty] = np.nan

    def by_row(function):
        return lambda y, p: np.mean([function(a[a == a], b[a == a]) for a, b in zip(y, p, strict=True)])

    references = {
        "mrrmse": by_row(lambda y, p: distance.euclidean(y, p) / len(y) ** 0.5),
        "cosine": by_row(lambda y, p: 1 - distance.cosine(y, p)),
        "row_pearson": by_row(lambda y, p: np.corrcoef(y, p)[0, 1]),
        "row_spearman": by_row(lambda y, p: np.corrcoef(y.argsort().argsort(), p.argsort().argsort())[0, 1]),
    }
    agree(references, VALUES, y, y_pred)


def test_distributions(agree, random):
    y, levels = random.normal(size=ROWS), (0.1, 0.5, 0.75)

    def pinball(y, p):
        return np.mean([sk.mean_pinball_loss(y, own, alpha=level) for own, level in zip(p.T, levels, strict=True)])

    def crps(y, p):
        def squared_gap(step):
            return (special.ndtr((y + step - p[:, 0]) / p[:, 1]) - (step > 0)) ** 2

        return sum(integrate.quad_vec(squared_gap, *ends)[0] for ends in ((-30, 0), (0, 30))).mean()

    agree({"pinball@0.1,0.5,0.75": pinball}, VALUE, y, random.normal(size=(ROWS, 3)))
    references = {
        "gaussian_nll": lambda y, p: -stats.norm.logpdf(y, *p.T).mean(),
        "laplace_nll": lambda y, p: -stats.laplace.logpdf(y, p[:, 0], p[:, 1] / stats.laplace.std()).mean(),
        "crps": crps,
    }
    agree(references, VALUE, y, random.uniform(0.5, 2, (ROWS, 2)))


def test_crps_from_many_quantiles_nears_that_of_their_distribution(random):
    y, levels = random.normal(size=ROWS), (np.arange(200) + 0.5) / 200
    quantiles = np.tile(stats.norm.ppf(levels, 0.3, 2), (ROWS, 1))
    found = score(f"crps@{','.join(map(str, levels))}", VALUE, y, quantiles)
    assert found == pytest.approx(score("crps", VALUE, y, np.tile([0.3, 2], (ROWS, 1))), rel=1e-3)


def mean_class_loss(y, p, weights=None):
    p = np.column_stack([1 - p, p]) if p.ndim == 1 else p
    return np.average([-np.log(p[y == code, code]).mean() for code in range(p.shape[1])], weights=weights)


def area_above(y, p, min_tpr):
    """By scikit-learn's partial area for the other class, with McClish's correction undone."""
    width = 1 - min_tpr
    return width**2 / 2 + (2 * sk.roc_auc_score(1 - y, -p, max_fpr=width) - 1) * (width - width**2 / 2)


def test_probabilities(agree, random):
    def pf(beta, y, p):
        precision, recall = p[y == 1].sum() / p.sum(), p[y == 1].mean()
        return (1 + beta**2) * precision * recall / (beta**2 * precision + recall)

    y = random.integers(0, 2, ROWS)
    references = {
        "auc": sk.roc_auc_score,
        "gini": lambda y, p: 2 * sk.roc_auc_score(y, p) - 1,
        "average_precision": sk.average_precision_score,
        "pauc@0.8": partial(area_above, min_tpr=0.8),
        "pauc@0": sk.roc_auc_score,
        "logloss": sk.log_loss,
        "kl": sk.log_loss,
        "brier": sk.brier_score_loss,
        "weighted_logloss@1,3": lambda y, p: sk.log_loss(y, p, sample_weight=1 + 2 * y),
        "pf1": partial(pf, 1),
        "pf2": partial(pf, 2),
    }
    agree(references, BINARY, y, random.random(ROWS).round(1))  # Ties, and certainty that is wrong.
    agree({"balanced_logloss": mean_class_loss}, BINARY, y, random.random(ROWS))
    references = {
        "logloss": sk.log_loss,
        "auc": partial(sk.roc_auc_score, multi_class="ovr"),
        "balanced_logloss": mean_class_loss,
        "balanced_logloss@1,2,4": partial(mean_class_loss, weights=[1, 2, 4]),
        "weighted_logloss@1,2,4": lambda y, p: sk.log_loss(y, p, sample_weight=2.0**y),
        "lwlrap": lambda y, p: sk.label_ranking_average_precision_score(np.eye(3)[y], p),
    }
    agree(references, classes(3), random.integers(0, 3, ROWS), random.dirichlet([1, 1, 1], ROWS))


def test_soft_labels(agree, random):
    y, p = random.multinomial(4, [0.2, 0.3, 0.5], ROWS) / 4, random.dirichlet([1, 1, 1], ROWS)
    references = {
        "logloss": lambda y, p: -special.xlogy(y, p).sum(axis=1).mean(),
        "kl": lambda y, p: special.rel_entr(y, p).sum(axis=1).mean(),
        "brier": lambda y, p: 3 * sk.mean_squared_error(y, p),
        "balanced_logloss": lambda y, p: -np.mean(special.xlogy(y, p).sum(axis=0) / y.sum(axis=0)),
    }
    agree(references, targets.SoftClasses(classes=NAMES[:3]), y, p)
    references = {
        "logloss": lambda y, p: -np.mean(y * np.log(p) + (1 - y) * np.log1p(-p)),
        "kl": lambda y, p: np.mean(special.rel_entr(y, p) + special.rel_entr(1 - y, 1 - p)),
        "brier": sk.mean_squared_error,
    }
    agree(references, targets.SoftBinary(classes=(0, 1)), y[:, 0], p[:, 0])


def f_scores(*averages):
    return {
        f"f{beta}_{average}": partial(sk.fbeta_score, beta=beta, average=average, zero_division=0)
        for beta, average in product((0.5, 1, 2), averages)
    }


def test_classes(agree, random):
    references = f_scores("micro", "macro", "weighted") | {
        "accuracy": sk.accuracy_score,
        "balanced_accuracy": sk.balanced_accuracy_score,
        "mcc": sk.matthews_corrcoef,
        "qwk": partial(sk.cohen_kappa_score, weights="quadratic"),
    }
    agree(references | f_scores("binary"), BINARY, *random.integers(0, 2, (2, ROWS)))
    agree(references, classes(5), *random.choice([0, 1, 3, 4], (2, ROWS)))  # One class never occurs.


@pytest.mark.parametrize("target", [LABELS, SETS])
def test_several_labels(agree, random, target):
    y, chosen = (random.random((2, ROWS, 5)) < 0.3) * 1
    agree(f_scores("micro", "macro", "weighted", "samples"), target, y, chosen)

    def lwlrap(y, p):
        return sk.label_ranking_average_precision_score(y, p, sample_weight=y.sum(axis=1))

    references = {"lwlrap": lwlrap, "lrap": sk.label_ranking_average_precision_score}
    agree(references, target, y, random.random(y.shape).round(1))


def test_empty_cells_and_weights_of_labels(random):
    y, chosen = (random.random((2, ROWS, 5)) < 0.3) * 1
    known, weights = random.random(y.shape) < 0.7, np.arange(5.0)
    found = score("f2_micro", LABELS, np.where(known, y, targets.UNKNOWN), chosen, target_weights=weights)
    assert found == pytest.approx(
        sk.fbeta_score(y.ravel(), chosen.ravel(), beta=2, sample_weight=(known * weights).ravel())
    )


@pytest.mark.parametrize("target", [LABELS, SETS])
def test_a_label_that_cannot_be_scored_is_skipped(random, target):
    y, chosen = (random.random((2, ROWS, 5)) < [0.3, 0.3, 0.3, 0.3, 0]) * 1
    assert score("f1_macro", target, y, chosen) == pytest.approx(sk.f1_score(y[:, :4], chosen[:, :4], average="macro"))
    assert score("auc", target, y, chosen / 2) == pytest.approx(sk.roc_auc_score(y[:, :4], chosen[:, :4]))


def in_order(name, relevance, k):
    hits = np.flatnonzero(relevance[:k]) + 1
    if name == "map":
        return sum(found / place for found, place in enumerate(hits, 1)) / min(np.count_nonzero(relevance), k)
    if name == "recall":
        return len(hits) / np.count_nonzero(relevance)
    gains = list(2**relevance - 1 if name == "ndcg_exp" else relevance)
    dcg = [sum(gain / np.log2(place) for place, gain in enumerate(one[:k], 2)) for one in (gains, sorted(gains)[::-1])]
    return dcg[0] / dcg[1]


@pytest.mark.parametrize("name", ["map", "ndcg", "ndcg_exp", "recall"])
@pytest.mark.parametrize("tied", [False, True])
def test_candidates_score_the_mean_over_every_order_of_their_ties(random, name, tied):
    by = random.permutation(np.repeat(np.arange(0, 60, 2), random.integers(1, 6, 30)))
    y, scores = random.choice([0.0, 0, 1, 2], len(by)), random.normal(size=len(by)).round(0 if tied else 9)
    groups = [rows for group in np.unique(by) if y[rows := np.flatnonzero(by == group)].any()]
    orders = [[list(one) for one in permutations(rows) if (np.diff(scores[list(one)]) <= 0).all()] for rows in groups]
    for k in (1, 3):
        expected = [np.mean([in_order(name, y[order], k) for order in own]) for own in orders]
        assert score(f"{name}@{k}", targets.Relevance(), y, scores, by=by) == pytest.approx(np.mean(expected))
        weighted = np.average(expected, weights=[by[rows[0]] + 1 for rows in groups])
        assert score(f"{name}@{k}", targets.Relevance(), y, scores, by + 1.0, by=by) == pytest.approx(weighted)


def test_ndcg_equals_scikit_learns(random):
    y, scores = random.integers(0, 4, (30, 9)) * 1.0, random.normal(size=(30, 9)).round()
    found = score("ndcg@4", targets.Relevance(), y.ravel(), scores.ravel(), by=np.arange(270) // 9)
    assert found == pytest.approx(sk.ndcg_score(y, scores, k=4))


@pytest.mark.parametrize("name", ["map", "ndcg", "recall"])
def test_the_best_classes_or_labels_of_a_row(random, name):
    proba, codes, sets = random.random((ROWS, 5)), random.integers(0, 5, ROWS), (random.random((ROWS, 5)) < 0.4) * 1
    for target, y, relevance in ((classes(5), codes, np.eye(5)[codes]), (SETS, sets, sets)):
        rows = np.take_along_axis(relevance, np.argsort(-proba), axis=1)
        expected = np.mean([in_order(name, row, 3) for row in rows if row.any()])
        assert score(f"{name}@3", target, y, TopK(3).apply(proba)) == pytest.approx(expected)


@pytest.mark.parametrize("digits", [0, 1, 9])
def test_concordance_counts_every_pair(agree, random, digits):
    def by_pairs(y, risk):
        time, event = y[:, :1], y[:, 1:] == 1
        comparable = event & ((time < time.T) | ((time == time.T) & ~event.T))
        return (1 + np.sign(risk[:, None] - risk))[comparable].mean() / 2

    y = np.column_stack([random.exponential(3, ROWS).round(digits), random.random(ROWS) < 0.6])
    risk = (random.normal(size=ROWS) - y[:, 0] / 3).round(digits)
    agree({"c_index": by_pairs}, targets.Survival(), y, risk)
    for count in (2, 3, 4, 5, 64, 65):
        y[0] = -1, 1
        assert score("c_index", targets.Survival(), y[:count], risk[:count]) == by_pairs(y[:count], risk[:count])


def test_concordance_without_an_event_cannot_be_scored():
    metric, target = built_in("c_index"), targets.Survival()
    truth = GroundTruth(metric.task_for(target), np.array([[1.0, 0], [2, 0]]))
    assert np.isnan(metric.score(truth, np.array([1.0, 2])))
    assert np.isnan(metric.score(replace(truth, y=np.array([[1.0, 1]])), np.array([1.0])))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.int8])
@pytest.mark.parametrize("levels", [[0, 1, 2], [-2, -1], [-np.inf, -3, -0.0, 0.0, 5e-324, 3, np.inf]])
def test_auc_counts_pairs_of_any_sign_and_type(random, dtype, levels):
    y, scores = random.integers(0, 2, ROWS), random.choice(levels, ROWS)
    scores = (scores.clip(-9, 9) if dtype is np.int8 else scores).astype(dtype)
    high, low = scores[y == 1, None], scores[y == 0]
    assert score("auc", BINARY, y, scores) == pytest.approx(np.mean((high > low) + (high == low) / 2), abs=1e-15)
