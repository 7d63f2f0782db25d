"""The shortest base model: any scikit-learn-style estimator, on the competition's own columns.

Run `kaggle-blend init DATA --metric M` once, then this from the same folder.
"""

from lightgbm import LGBMClassifier, LGBMRegressor

import kaggle_blend as kb

comp = kb.Competition()
learner = LGBMRegressor if comp.classes is None else LGBMClassifier
model = learner(n_estimators=2_000, learning_rate=0.05, num_leaves=15, colsample_bytree=0.7, verbose=-1)
print("my_lgbm", comp.fit("my_lgbm", model, early_stopping=50, refit=1.25, seeds=2, overwrite=True))
