"""Makes the folder beside this file. Run it only until format 3 is released:

PYTHONPATH=.:tests python tests/format_3/make.py
"""

import os
import shutil
import warnings
from pathlib import Path

import pandas as pd
from simulation import raw_competition

import kaggle_blend as kb

SETTINGS = {
    "lgbm": {"n_estimators": 3, "min_data_in_leaf": 5},
    "xgb": {"n_estimators": 3},
    "catboost": {"n_estimators": 3, "depth": 2},
    "forest": {"n_estimators": 3, "max_depth": 3},
    "mlp": {"hidden": (3,), "max_epochs": 3},
    "svm": {},
    "knn": {},
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", kb.BlendWarning)
    folder = Path(__file__).absolute().with_name("kept")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.chdir(folder)
    comp = raw_competition("binary", rows=120, folds=2)
    comp.fit_built_in("linear", keep_models=True, jobs=1)
    comp.save_features("squares", lambda rows: pd.DataFrame({"x squared": rows["x"] ** 2}))
    for name, settings in SETTINGS.items():
        feature_sets = {"lgbm": ["auto", "squares"]}.get(name, "raw")
        comp.fit(name, comp.estimator(name, **settings), feature_sets=feature_sets, refit=True, keep_models=True)
    comp.blend("mean", keep="*").to_csv("submission.csv")
    for unneeded in (".cache", "ledger/recent", "ledger/written"):
        shutil.rmtree(Path("artifacts", unneeded), ignore_errors=True)
