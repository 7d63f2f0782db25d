"""The whole recipe in a function of one fold, for a yes/no target.

It adds outside rows, encodes targets, stops early and averages seeds, all without the validation
targets. `comp.fit` saves each fold as it ends, resumes after an interruption, and runs folds in parallel.
"""

from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import TargetEncoder

import kaggle_blend as kb

comp = kb.Competition()
# Rows from elsewhere with train's columns, such as the data set that a Playground was generated from.
outside = pd.read_csv("outside.csv") if Path("outside.csv").exists() else comp.train[:0]
outside_y = (outside[comp.y.name] == comp.classes[1]).to_numpy(int)
PARAMS = {"objective": "binary", "learning_rate": 0.04, "num_leaves": 12, "feature_fraction": 0.6, "verbosity": -1}


def one_fold(fold: kb.Fold):
    numbers = list(fold.x_train.select_dtypes("number"))
    words = list(fold.x_train.select_dtypes(exclude=["number", "datetime"]))
    x = pd.concat([fold.x_train[numbers + words], outside[numbers + words]], ignore_index=True)
    y = np.concatenate([fold.y_train, outside_y])

    encoder = TargetEncoder(target_type="binary")
    x = np.hstack([x[numbers], encoder.fit_transform(x[words], y)])
    x_valid, x_test = (
        np.hstack([part[numbers], encoder.transform(part[words])]) for part in (fold.x_valid, fold.x_test)
    )

    models = []
    for seed in range(3):
        x_fit, x_stop, y_fit, y_stop = train_test_split(x, y, test_size=0.15, random_state=seed)
        models.append(
            lightgbm.train(
                {**PARAMS, "seed": seed, "num_threads": 1, **fold.params},
                lightgbm.Dataset(x_fit, y_fit),
                2_000,
                valid_sets=[lightgbm.Dataset(x_stop, y_stop)],
                callbacks=[lightgbm.early_stopping(50, verbose=False)],
            )
        )
    return tuple(np.mean([model.predict(part) for model in models], axis=0) for part in (x_valid, x_test))


print("full_recipe", comp.fit("full_recipe", one_fold, keep_folds=True, jobs=-1, overwrite=True))
