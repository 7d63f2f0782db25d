import numpy as np
import pandas as pd

import kaggle_blend as kb


def test_a_function_gets_parsed_dates_and_no_column_that_test_leaves_empty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days, values = pd.date_range("2024-01-01", periods=60), np.random.default_rng(0).normal(size=60)
    train = pd.DataFrame({"id": range(60), "on": days.strftime("%d-%b-%y"), "later": values, "y": values})
    (tmp_path / "data").mkdir()
    train.to_csv("data/train.csv", index=False)
    test = train.drop(columns="y").assign(id=range(60, 120), on=days.strftime("%m/%d/%Y"), later=np.nan)
    test.to_csv("data/test.csv", index=False)
    seen = []

    def look(fold):
        seen.append(fold.x_test)
        return np.sin(fold.valid_rows), np.sin(np.arange(60))

    kb.init("data", metric="rmse", id="id", target="y", folds=2).fit("m", look)
    assert seen[0].to_dict("list") == {"on": days.tolist()}
