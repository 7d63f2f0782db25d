"""Test error that each method saves against ensemble selection, on the data sets that come with scikit-learn.

    python benchmarks/quality.py [--splits N] [METHOD...]

Ensemble selection (Caruana and others, 2004) is AutoGluon's way to blend: 25 greedy steps, with replacement.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn import datasets, ensemble, linear_model, metrics, neighbors
from sklearn.model_selection import KFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kaggle_blend as kb

STEPS = 25
ERRORS = {
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "auc": lambda y, p: 1 - metrics.roc_auc_score(y, p),
    "logloss": metrics.log_loss,
}
DATA = {
    "diabetes": (datasets.load_diabetes, ("rmse", "mae")),
    "breast cancer": (datasets.load_breast_cancer, ("auc", "logloss")),
    "digits": (datasets.load_digits, ("logloss",)),
}


def learners(has_classes):
    kind = "Classifier" if has_classes else "Regressor"
    linear = linear_model.LogisticRegression if has_classes else lambda C: linear_model.Ridge(1 / C)
    found = {f"linear {c}": linear(C=c) for c in (0.01, 1)}
    found |= {f"knn {k}": getattr(neighbors, f"KNeighbors{kind}")(k) for k in (5, 25)}
    found |= {name: getattr(ensemble, name + kind)(50, random_state=0) for name in ("RandomForest", "ExtraTrees")}
    found["boosting"] = getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=25, max_depth=3, learning_rate=0.2)
    return {name: make_pipeline(StandardScaler(), learner) for name, learner in found.items()}


def predictions(learner, x, y, x_test, folds):
    """Out of fold, and the folds' mean on the test rows."""
    parts, tests = [], []
    for fitted, held in folds:
        predict = getattr(learner.fit(x[fitted], y[fitted]), "predict_proba", learner.predict)
        parts.append(predict(x[held]))
        tests.append(predict(x_test))
    both = np.concatenate(parts), np.mean(tests, axis=0)
    return [values[:, 1] if values.shape[1:] == (2,) else values for values in both]


def ensemble_selection(oof, y, test, error):
    chosen, errors = [], []
    for size in range(1, STEPS + 1):
        total = sum(oof[name] for name in chosen)
        tried = {name: error(y, (total + values) / size) for name, values in oof.items()}
        chosen.append(min(tried, key=tried.get))
        errors.append(tried[chosen[-1]])
    return np.mean([test[name] for name in chosen[: np.argmin(errors) + 1]], axis=0)


def cases(methods, splits):
    for data, (load, names) in DATA.items():
        for seed in range(splits):
            x, x_test, y, y_test = train_test_split(*load(return_X_y=True), test_size=0.4, random_state=seed)
            folds, oof, test = list(KFold(5).split(x)), {}, {}
            for name, learner in learners("logloss" in names).items():
                oof[name], test[name] = predictions(learner, x, y, x_test, folds)
            numbers = np.repeat(range(5), [len(held) for _, held in folds])
            for metric in names:
                baseline = ERRORS[metric](y_test, ensemble_selection(oof, y, test, ERRORS[metric]))
                for method in methods:
                    blend = kb.blend(oof, y, metric=metric, method=method, folds=numbers, crossfit=False)
                    saved = 1 - ERRORS[metric](y_test, blend.predict(test)) / baseline
                    yield {"case": f"{data}, {metric}", "method": method, "saved": 100 * saved}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("methods", nargs="*", default=["auto", "linear", "slsqp", "greedy", "mean"])
    parser.add_argument("--splits", type=int, default=3, help="random splits into train and test")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    table = pd.DataFrame(cases(arguments.methods, arguments.splits))
    print("Test error saved, %", table.pivot_table("saved", "case", "method", sort=False).round(1), sep="\n")
