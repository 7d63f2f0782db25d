"""A fold loop of your own, as for PyTorch or any other framework. Here, for a yes/no target."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

import kaggle_blend as kb

comp = kb.Competition()
columns = comp.test.select_dtypes("number").columns.drop("id", errors="ignore")
x, x_test, y = comp.train[columns].to_numpy(), comp.test[columns].to_numpy(), comp.codes
params = {"max_depth": 4, "learning_rate": 0.05, "random_state": 0}

oof, test = np.full(len(x), np.nan), []  # NaN, so that a fold that never ran cannot pass for a prediction.
for train_rows, valid_rows in comp.split():
    model = HistGradientBoostingClassifier(**params).fit(x[train_rows], y[train_rows])
    oof[valid_rows] = model.predict_proba(x[valid_rows])[:, 1]
    test.append(model.predict_proba(x_test)[:, 1])

print("own_loop", comp.save("own_loop", oof=oof, test=np.mean(test, axis=0), params=params, overwrite=True))
