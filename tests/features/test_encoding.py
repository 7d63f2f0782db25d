from dataclasses import fields, is_dataclass
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from kaggle_blend.features.column_types import ColumnTypes
from kaggle_blend.features.encoding import Takes, fit_encoder, needs_labels
from kaggle_blend.features.steps import Labels
from kaggle_blend.inner_splits import InnerSplitter

ROWS = 300


def typed(**columns):
    frame = pd.DataFrame(columns)
    return ColumnTypes.infer(frame, keep=list(frame)).conform(frame)


def labels(y, classes=0, weight=None):
    return Labels(np.asarray(y), classes, weight, InnerSplitter.of_rows(len(y)))


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def is_plain(value):
    if is_dataclass(value):
        return all(is_plain(getattr(value, field.name)) for field in fields(value))
    if isinstance(value, list | dict):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    if isinstance(value, np.ndarray):
        return value.dtype != object
    return value is None or type(value) in (str, int, float, bool)


@pytest.fixture(scope="module")
def raw():
    rng = np.random.default_rng(0)
    words = [f"w{n}" for n in range(90)]
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900 * 24, size=ROWS), "h"),
            "colour": rng.choice(["red", "blue", None], ROWS),
            "price": np.where(rng.random(ROWS) < 0.1, np.nan, rng.normal(size=ROWS)),
            "shop": rng.choice([f"s{n}" for n in range(60)], ROWS),
            "remark": rng.choice([" ".join(rng.choice(words, 8)) for _ in range(150)] + [None], ROWS),
            "formula": ["C{}H{}Cl".format(*rng.integers(1, 30, 2)) for _ in range(ROWS)],
            "grade": pd.Categorical.from_codes(rng.integers(3, size=ROWS), ["c", "a", "b"], ordered=True),
            "empty": np.nan,
        }
    )


@pytest.mark.parametrize("takes", get_args(Takes))
def test_each_column_keeps_its_place_and_each_row_stands_alone(raw, takes):
    types = ColumnTypes.infer(raw)
    frame = types.conform(raw)
    encoder, matrix = fit_encoder(frame[:200], takes, labels(np.arange(200) % 3, classes=3))
    assert is_plain(types)
    assert is_plain(encoder)
    assert matrix.dtype == np.float32
    assert sparse.issparse(matrix) == (takes == "sparse")
    assert matrix.shape == (200, len(encoder.names))
    assert encoder.sources[: frame.shape[1]] == list(frame)
    assert encoder.categorical == ([1, 3, 4] if takes == "categories" else [])
    assert needs_labels(frame, takes) == (takes not in ("categories", "sparse"))
    new = dense(encoder.transform(frame[200:]))
    assert np.isnan(new).any() == (takes in ("categories", "gaps"))
    np.testing.assert_allclose(dense(encoder.transform(frame[-1:])), new[-1:], atol=1e-6)


def test_a_gap_seen_only_in_test_is_typical():
    frame = typed(height=[160, 170, 190, np.nan])
    assert fit_encoder(frame[:3], "gaps", None)[0].transform(frame[3:]).tolist() == [[170]]


def test_gaps_and_unseen_levels_share_the_last_code():
    frame = typed(shop=["b", "d", "a", None], grade=pd.Categorical(list("xzyx"), list("zyx"), ordered=True))
    encoder, _ = fit_encoder(frame[:2], "categories", None)
    assert encoder.transform(frame).T.tolist() == [[0, 1, 2, 2], [2, 0, 1, 2]]
    assert encoder.code_counts == {0: 3}


def test_timestamps_stay_apart_in_float32():
    assert fit_encoder(typed(at=1_700_000_000 + np.arange(3)), "gaps", None)[1].ravel().tolist() == [0, 1, 2]


@pytest.mark.parametrize(("takes", "alpha"), [("scaled", 1), ("sparse", 10)])
def test_a_trend_goes_on_into_the_new_year(takes, alpha):
    frame, y = typed(day=pd.date_range("2023-03-01", periods=1_000)), np.arange(1_000) / 50
    encoder, matrix = fit_encoder(frame[:306], takes, None)
    np.testing.assert_allclose(Ridge(alpha).fit(matrix, y[:306]).predict(encoder.transform(frame)), y, atol=0.2)
    assert fit_encoder(frame[:306], "gaps", None)[0].names == ["day", "day day", "day day_of_week"]


def test_target_encoding_follows_the_weights_and_hides_a_rows_own_target():
    rng = np.random.default_rng(0)
    shop, is_counted = rng.integers(40, size=2_000), rng.random(2_000) < 0.5
    frame = typed(shop=[f"s{n}" for n in shop])
    encoder, _ = fit_encoder(frame, "gaps", labels(np.where(is_counted, shop, -shop), weight=is_counted * 1.0))
    np.testing.assert_allclose(encoder.transform(frame)[:, 0], shop, atol=1)
    noise = rng.normal(size=2_000)
    matrix = fit_encoder(typed(key=[f"k{n // 2}" for n in range(2_000)]), "gaps", labels(noise))[1]
    assert abs(np.corrcoef(matrix[:, 0], noise)[0, 1]) < 0.1


def test_text_is_scikit_learns_tfidf(raw):
    remarks = raw.remark.dropna().drop_duplicates()
    matrix = fit_encoder(typed(remark=remarks), "sparse", None)[1]
    expected = TfidfVectorizer(min_df=3, sublinear_tf=True).fit_transform(remarks)
    np.testing.assert_allclose(matrix[:, 1:].toarray(), 3 * expected.toarray(), atol=1e-5)


def test_a_formula_gives_its_counts(raw):
    encoder, _ = fit_encoder(typed(formula=raw.formula), "gaps", None)
    row = encoder.transform(pd.DataFrame({"formula": pd.array(["CH3CH2Cl2"], "string")}))[0]
    assert [row[encoder.names.index(f"formula {element}")] for element in ("C", "H", "Cl")] == [2, 5, 2]
