import numpy as np
import pyarrow as pa
import pytest

from kaggle_blend.io.arrays import to_arrow, to_numpy


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "u8", "f2", "f4", "f8", "?", "U3"])
def test_conversions_agree_with_arrows_own(dtype):
    values = np.arange(40).astype(dtype)[::2]
    assert to_arrow(values).equals(pa.chunked_array([values]))
    pieces = pa.chunked_array([values[:7], values[7:]])
    for column in (pieces, pieces[2:5], pieces[3:15], pieces[:0]):
        found, wanted = to_numpy(column), column.to_numpy()
        assert found.dtype == wanted.dtype and np.array_equal(found, wanted)


def test_a_null_becomes_nan():
    assert np.array_equal(to_numpy(pa.chunked_array([[1, None]])), [1, np.nan], equal_nan=True)
