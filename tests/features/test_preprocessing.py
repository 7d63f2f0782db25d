import numpy as np
import pandas as pd
from scipy import sparse

from kaggle_blend.features.preprocessing import TabularPreprocessor


def test_columns_go_by_name_or_in_an_array_by_place():
    x = pd.DataFrame({"price": ["$1", "$3", "?"], "colour": ["red", "blue", "red"]})
    step = TabularPreprocessor("filled").fit(x, [1, 2, 3])
    assert step.encoder_.names == ["price", "colour=blue", "price is missing", "colour=red"]
    for given in (x, x[["colour", "price"]], x.to_numpy()):
        assert step.transform(given).tolist() == [[1, 0, 0, 1], [3, 1, 0, 0], [2, 0, 1, 1]]


def test_a_sparse_matrix_passes_through():
    x = sparse.csr_matrix(np.eye(3))
    assert TabularPreprocessor("sparse").fit(x).transform(x) is x
