"""A base model on features of your own. Rows stay in file order; text and gaps are still handled."""

from itertools import combinations

import kaggle_blend as kb

comp = kb.Competition()
columns = comp.test.columns.drop("id", errors="ignore")
numbers = comp.test[columns].select_dtypes("float").columns[:8]


def features(frame):
    products = {f"{a} * {b}": frame[a] * frame[b] for a, b in combinations(numbers, 2)}
    return frame[columns].assign(**products)


score = comp.fit(
    "linear_products",
    comp.estimator("linear"),
    features=features(comp.train),
    test_features=features(comp.test),
    overwrite=True,
)
print("linear_products", score)
