"""Save a feature set once, and measure what it adds. Any model then takes it by name.

Run `kaggle-blend init DATA --metric M` once, then this from the same folder. If the set helps:
`kaggle-blend train lgbm --feature-sets auto products`.
"""

from itertools import combinations

import pandas as pd

import kaggle_blend as kb


def products(rows):
    """`rows` are train's and test's together, without the target, so nothing can leak. Return only new columns."""
    numbers = rows.select_dtypes("float").columns[:8]
    return pd.DataFrame({f"{a} * {b}": rows[a] * rows[b] for a, b in combinations(numbers, 2)})


comp = kb.Competition()
comp.save_features("products", products, overwrite=True)
print(comp.ablate("linear", feature_sets=["raw", "products"]))
