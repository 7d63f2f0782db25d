"""Every kind of cell in every layout: what is written is in the right place, passes `check`, and reads back."""

import shutil
import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from simulation import as_text, write

import kaggle_blend as kb
from kaggle_blend.io.files import File
from kaggle_blend.io.table import TableReader

TRAIN, TEST = 120, 30
NAMES = ["b", "a_b", "C"]


@dataclass
class Kind:
    """`cells` are the wide submission's columns for `values`, and `read` is what they give back."""

    metric: str
    answers: dict
    values: np.ndarray
    cells: dict
    read: np.ndarray | None = None
    options: dict = field(default_factory=dict)


def named(names, values):
    return dict(zip(names, values.T, strict=True))


def kind_of(name, units):
    """Rows of one unit have the same answer and the same prediction."""
    random = np.random.default_rng(0)
    z = 2 * random.normal(size=(len(units), 3))[units]
    noisy = z + random.normal(size=z.shape)[units]
    p, shares, flags, best = 1 / (1 + np.exp(-z)), softmax(z, axis=1), (noisy > 0) * 1, noisy.argmax(axis=1)
    words, votes, levels = np.array(["ant", "bee", "cat"]), (z > 0) * 1, np.array([-1, 0, 1])
    holes = np.where(random.random(z.shape)[units] < 0.2, np.nan, flags)
    listed = lambda rows, mark: np.array([mark.join(words[row == 1]) for row in rows])  # noqa: E731
    match name:
        case "values":
            return Kind("rmse", named(NAMES, noisy), z, named(NAMES, z))
        case "label columns with holes":
            return Kind("f1_macro", named(NAMES, holes), votes, named(NAMES, votes))
        case "one-hot":
            return Kind("logloss", named(NAMES, np.eye(3, dtype=int)[best]), shares, named(NAMES, shares))
        case "one-hot, as a label":
            chosen = np.eye(3)[z.argmax(axis=1)]
            return Kind("accuracy", named(words, np.eye(3, dtype=int)[best]), chosen, {"y": words[z.argmax(axis=1)]})
        case "votes":
            return Kind("kl", named(NAMES, (9 * softmax(noisy, axis=1)).round()), shares, named(NAMES, shares))
        case "classes":
            return Kind("logloss", {"y": words[best]}, shares, named(words, shares))
        case "guesses":
            order = np.argsort(-z, axis=1)[:, :2]
            read = np.eye(3)[order[:, 0]] * 2 / 3 + np.eye(3)[order[:, 1]] / 3
            return Kind(
                "map@2", {"y": words[best]}, shares, {"y": np.array([" ".join(row) for row in words[order]])}, read
            )
        case "label sets":
            return Kind("f1_micro", {"y": listed(flags, "|")}, votes, {"y": listed(votes, "|")})
        case "label sets, in columns":
            return Kind("auc", {"y": listed(flags, ", ")}, p, named(words, p))
        case "label columns, in a cell":
            return Kind("f1_samples", named(words, flags), votes, {"y": listed(votes, ";")})
        case "quantiles":
            values = z[:, :1] + levels
            return Kind("pinball@0.05,0.5,0.95", {"y": noisy[:, 0]}, values, named(["0.05", "0.5", "0.95"], values))
        case "quantiles of two":
            values = np.hstack([z[:, :1] + levels, z[:, 1:2] + levels])
            columns = [f"{target}_q{level}" for target in ("u", "v") for level in (10, 50, 90)]
            return Kind("pinball@0.1,0.5,0.9", named("uv", noisy[:, :2]), values, named(columns, values))
        case "spreads of two":
            values = np.hstack([z[:, :2], 0.5 + p[:, :2]])
            return Kind("gaussian_nll", named("uv", noisy[:, :2]), values, named(["u", "v", "u_std", "v_std"], values))
        case "survival":
            answers = {"died": flags[:, 1], "days": np.exp(-noisy[:, 0])}
            return Kind("c_index", answers, z[:, :1], {"risk": z[:, 0]})


def laid_out(layout, key, ids, cells):
    wide = pd.DataFrame({key: ids, **cells}).drop_duplicates(key)
    if layout == "wide":
        return wide
    long = wide.melt(key, var_name="part", value_name="value")
    if layout == "named":
        return long
    joined = long[key] + "_" + long["part"] if layout == "after" else long["part"] + "::" + long[key]
    return pd.DataFrame({"row_id": joined, "value": long["value"]})


def set_up(name, layout, size):
    units = np.arange(TRAIN + TEST) // size
    kind, rows = kind_of(name, units), pd.DataFrame({"id": [f"r_{row}" for row in range(TRAIN + TEST)]})
    rows = rows.assign(case_id=[f"c_{unit}" for unit in units]) if size > 1 else rows
    test = rows[TRAIN:].sample(frac=1, random_state=0)
    cells = {column: values[test.index] for column, values in kind.cells.items()}
    expected = laid_out(layout, rows.columns[-1], test.iloc[:, -1].to_numpy(), cells).sample(frac=1, random_state=1)
    if layout == "wide" and name.startswith(("quantiles", "spreads", "classes", "label sets")):
        expected = expected.iloc[:, [0, *range(expected.shape[1] - 1, 0, -1)]]
    write(rows.assign(**kind.answers)[:TRAIN], test, expected)
    return (
        kb.init("data", metric=kind.metric, folds=3, **kind.options),
        kind,
        test,
        as_text("data/sample_submission.csv"),
    )


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name in expected:
        numbers = pd.to_numeric(expected[name], errors="coerce")
        if numbers.notna().all():
            np.testing.assert_allclose(found[name].astype(float), numbers, rtol=1e-5, atol=1e-7)
        else:
            assert found[name].tolist() == expected[name].tolist()


ONE_CELL = ["one-hot, as a label", "guesses", "label sets", "label columns, in a cell", "survival"]
SEVERAL_CELLS = ["values", "label columns with holes", "one-hot", "votes", "classes", "label sets, in columns"]
SEVERAL_CELLS += ["quantiles", "quantiles of two", "spreads of two"]
CASES = [(name, "wide", size) for name in ONE_CELL + SEVERAL_CELLS for size in (1, 3)]
CASES += [
    (name, layout, size) for name in SEVERAL_CELLS for layout, size in (("after", 1), ("before", 3), ("named", 1))
]


@pytest.mark.filterwarnings("ignore:The values became labels")
@pytest.mark.parametrize(("name", "layout", "size"), CASES)
def test_reading_what_was_written_gives_it_back(name, layout, size):
    comp, kind, test, expected = set_up(name, layout, size)
    comp.to_csv(kind.values[test.index], "submission.csv")
    assert_same(as_text(), expected)
    assert not comp.check("submission.csv")
    artifacts, table = (
        kb.Competition()._artifacts,
        TableReader(File(comp._artifacts.root.parent / "submission.csv")).read(),
    )
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    read = artifacts.manifest.submission_format.read(artifacts.submission_rows, shuffled)
    np.testing.assert_allclose(
        read, (kind.values if kind.read is None else kind.read)[test.index], rtol=1e-5, atol=1e-7
    )
    assert list(comp.train)[-len(kind.answers) :] == list(kind.answers)


@pytest.mark.parametrize(("name", "layout", "size"), CASES[1::6])
def test_replay_on_fresh_rows_writes_what_the_blend_did(name, layout, size):
    comp, kind, test, _ = set_up(name, layout, size)
    values = 0.1 + 0.7 * kind.values if set(np.unique(kind.values)) == {0, 1} else kind.values
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        comp.save("m", oof=values[:TRAIN], test=values[test.index])
        (blend := comp.blend(keep="m")).to_csv("own.csv")
        shutil.copy(blend.save("kept"), "kept.parquet")
        shutil.rmtree("artifacts")
        fresh = test[::-1].map(lambda cell: f"new{cell}")
        fresh.to_csv("fresh.csv", index=False)
        kb.load_blend("kept.parquet").to_csv("replayed.csv", test={"m": values[fresh.index]}, ids="fresh.csv")
    own, replayed = as_text("own.csv"), as_text("replayed.csv").replace("new", "", regex=True)
    keys = list(own)[: 1 + (layout == "named")]
    assert_same(replayed.sort_values(keys), own.sort_values(keys))
