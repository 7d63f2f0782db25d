"""The examples in the public docstrings run, each in a folder of its own with a small competition."""

import copy
import doctest
import inspect
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from simulation import write

import kaggle_blend as kb

TRAIN_ROWS, TEST_ROWS = 300, 100


def public_parts():
    for name in kb.__all__:
        yield name, (thing := getattr(kb, name))
        members = vars(thing).items() if thing in (kb.Competition, kb.Blend, kb.Gain, kb.Fold, kb.Metric) else ()
        for member, part in members:
            if not member.startswith("_") and hasattr(part, "__get__"):
                yield f"{name}.{member}", part


PARTS = dict(public_parts())
WITH_EXAMPLES = [name for name, part in PARTS.items() if ">>>" in (part.__doc__ or "")]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder, random, rows = tmp_path_factory.mktemp("examples"), np.random.RandomState(0), TRAIN_ROWS + TEST_ROWS
    x1, x2, noise = random.normal(size=(3, rows))
    target = (random.logistic(size=rows) < 1.5 * x1 + x2).astype(int)
    table = pd.DataFrame({"id": np.arange(rows), "x1": x1, "x2": x2, "target": target})
    train, test = table[:TRAIN_ROWS], table[TRAIN_ROWS:]
    write(train, test.drop(columns="target"), test[["id"]].assign(target=0.5), folder / "data")
    models = {"a": expit(1.5 * x1 + 0.3 * x2), "b": expit(0.5 * x1 + x2), "c": expit(x1 + 0.6 * x2 + noise)}
    oof = {name: values[:TRAIN_ROWS] for name, values in models.items()}
    on_test = {name: values[TRAIN_ROWS:] for name, values in models.items()}
    comp = kb.init(folder / "data", metric="auc", artifacts=folder / "artifacts")
    for name in models:
        comp.save(name, oof=oof[name], test=on_test[name])
    return folder, {"oof": oof, "test": on_test, "y": target[:TRAIN_ROWS]}


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_example_runs(name, prepared):
    folder, arrays = prepared
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    names = {"kb": kb, "np": np, "pd": pd, "comp": kb.Competition(data="data"), **copy.deepcopy(arrays)}
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PARTS[name]), names, name, None, None)
    runner, report = (
        doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE),
        [],
    )
    assert not runner.run(example, out=report.append).failed, "".join(report)


def test_everything_public_is_documented_with_every_argument():
    lacking = []
    for name, part in PARTS.items():
        text = inspect.getdoc(part) or ""
        needs_example = not name.startswith(("Gain.", "Fold.", "Metric."))
        lacking += [f"{name}: example"] if not text or (needs_example and ">>>" not in text) else []
        if callable(part) and name not in ("Blend", "BlendError", "BlendWarning"):
            arguments = inspect.signature(part).parameters.keys() - {"self"}
            described = " ".join(
                line.partition(" : ")[0] for line in text.splitlines() if " : " in line or line[:1] == "*"
            )
            lacking += [f"{name}: {one}" for one in sorted(arguments - set(re.findall(r"\w+", described)))]
    assert lacking == []


def test_the_api_page_is_current_and_has_everything_public():
    script = runpy.run_path(str(Path(__file__).parent.parent / "docs/make_api.py"))
    text = script["page"]()
    assert script["PAGE"].read_text(encoding="utf-8") == text, "Run python docs/make_api.py"
    assert sorted(re.findall(r"^###? (.+)", text, re.MULTILINE)) == sorted(PARTS)
