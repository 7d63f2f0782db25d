"""Any other framework, as a function of one fold. Here, LightGBM's own interface on a yes/no target.

`comp.fit` saves each fold as it ends, resumes after an interruption, averages the seeds and scales the refit.
"""

import lightgbm

import kaggle_blend as kb

comp = kb.Competition()
codes = comp.codes
PARAMS = {"objective": "binary", "learning_rate": 0.05, "num_leaves": 12, "feature_fraction": 0.6, "verbosity": -1}


def one_fold(fold: kb.Fold):
    x, x_valid, x_test = (part.select_dtypes("number") for part in (fold.x_train, fold.x_valid, fold.x_test))
    params = PARAMS | {"seed": fold.seed, "early_stopping_round": 0 if fold.rounds else 50}
    watched = [lightgbm.Dataset(x_valid, codes[fold.valid_rows])]
    model = lightgbm.train(params, lightgbm.Dataset(x, fold.y_train), fold.rounds or 2_000, watched)
    return model.predict(x_valid), model.predict(x_test), {"best_iteration": model.best_iteration}


print("native", comp.fit("native", one_fold, seeds=2, refit=1.25, note="numbers only", overwrite=True))
