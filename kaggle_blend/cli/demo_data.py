"""A made-up competition with the usual nuisances: categories, dates and missing values."""

from pathlib import Path

import numpy as np

from kaggle_blend.lazy import pd

DEMO_METRIC = "auc"
TRAIN_ROWS, TEST_ROWS = 4_000, 2_000


def write_demo_competition(folder: Path) -> Path:
    """Will a customer leave? The same files every time."""
    random, rows = np.random.RandomState(7), TRAIN_ROWS + TEST_ROWS
    age = random.uniform(18, 80, rows).round()
    usage = random.normal(size=(4, rows))
    calls = random.poisson(1.5, rows)
    plan = random.randint(3, size=rows)
    town = random.randint(40, size=rows)
    days = random.randint(1_500, size=rows)
    odds = (
        0.9 * usage[0] * usage[1]
        + 0.6 * (usage[2] - usage[3] + usage[0] / 2)
        + 1.4 * (calls > 2) * (plan == 0)
        + 1.1 * (np.abs(age - 45) > 20)
        + random.normal(0, 0.5, 40)[town]
        + days / 1_500
        - 2
    )
    table = pd.DataFrame(
        {
            "id": np.arange(rows),
            "age": np.where(random.random_sample(rows) < 0.05, np.nan, age),
            "plan": np.array(["basic", "plus", "premium"])[plan],
            "town": [f"town{number}" for number in town],
            "joined": (np.datetime64("2020-01-01") + days.astype("timedelta64[D]")).astype(str),
            "support_calls": calls,
            **{
                f"usage_{kind}": values.round(3)
                for kind, values in zip(("day", "night", "data", "text"), usage, strict=True)
            },
            "left": (random.logistic(size=rows) < odds).astype(int),
        }
    )
    folder.mkdir(parents=True, exist_ok=True)
    table[:TRAIN_ROWS].to_csv(folder / "train.csv", index=False)
    table[TRAIN_ROWS:].drop(columns="left").to_csv(folder / "test.csv", index=False)
    table[TRAIN_ROWS:][["id"]].assign(left=0.5).to_csv(folder / "sample_submission.csv", index=False)
    return folder
