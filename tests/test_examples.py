"""The scripts, the notebooks and the manual's examples all run."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient
from quick_models import make_quick

import kaggle_blend as kb
from kaggle_blend.cli import demo_data
from kaggle_blend.cli.parser import build_parser
from kaggle_blend.metrics.registry import METRICS
from kaggle_blend.models.registry import FAMILIES

ROOT = Path(__file__).parent.parent
README, MANUAL = ROOT / "README.md", sorted((ROOT / "docs").glob("*.md"))
PAGES = [README, *MANUAL]
TUTORIAL = ROOT / "docs/tutorial.md"


@pytest.fixture
def small_demo(monkeypatch):
    make_quick(monkeypatch)
    monkeypatch.setattr(demo_data, "TRAIN_ROWS", 600)
    monkeypatch.setattr(demo_data, "TEST_ROWS", 200)
    return demo_data.write_demo_competition(Path("data"))


def test_the_demo_can_be_run_twice(small_demo, cli):
    cli("demo")
    first = Path("demo/submission.csv").read_text()
    cli("demo")
    assert Path("demo/submission.csv").read_text() == first
    assert not kb.Competition("demo/artifacts").check("demo/submission.csv")


def test_the_scripts(small_demo):
    comp = kb.init("data", metric="auc")
    comp.train[:20].to_csv("outside.csv", index=False)
    for script in [*sorted((ROOT / "scripts").glob("train_*.py")), ROOT / "scripts/blend.py"]:
        runpy.run_path(str(script), run_name="__main__")
    assert (comp.models()["score"] > 0.55).tolist() == [True] * 4
    assert not comp.check("submission.csv")


def test_the_script_that_saves_a_feature_set(small_demo):
    comp = kb.init("data", metric="auc", folds=2)
    runpy.run_path(str(ROOT / "scripts/save_feature_set.py"), run_name="__main__")
    comp.fit("with", comp.estimator("linear"), feature_sets=["raw", "products"])
    assert "usage_day * usage_night" in comp.load("with").info["features"]


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("tutorial", ["looks clean", "<progress", "best single", "Select "]),
        ("weighted_average", ["0.3726", "0.6274", "39.5951"]),
        ("stacking_and_svms", ["best single"]),
    ],
)
def test_the_notebooks(name, wanted, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    shutil.copytree(ROOT / "notebooks/data", "data")
    client, messages = NotebookClient(nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4), timeout=600), []
    record = client.output
    # A progress bar is gone from the finished notebook, so outputs are caught as they arrive.
    client.output = lambda outs, message, *rest: messages.append(message["content"]) or record(outs, message, *rest)
    client.execute()
    shown = json.dumps(messages)
    assert all(text in shown for text in [*wanted, "image/png"])


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(code):
    return [shlex.split(line, comments=True)[1:] for line in code.splitlines() if line.startswith("kaggle-blend")]


def test_the_readme_leads_from_files_to_new_rows(small_demo, cli, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    names = {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", README.read_text(encoding="utf-8"), re.DOTALL):
        if language == "python":
            exec(code, names)
            names["usage"](pd.read_csv("data/test.csv")[:20]).to_csv("new.csv", index=False)
        for words in commands(code):
            cli(*words)
    assert "lgbm_auto_usage" in kb.Competition().models()["name"].tolist()
    expected = pd.read_csv("submission.csv")[:20]
    pd.testing.assert_frame_equal(pd.read_csv("new_submission.csv"), expected, atol=1e-5)


def test_the_tutorials_notebook_is_its_page():
    """`jupytext --to ipynb docs/tutorial.md -o notebooks/tutorial.ipynb` writes it again."""
    cells = nbformat.read(ROOT / "notebooks/tutorial.ipynb", 4).cells
    parts = [f"```python\n{cell.source}\n```" if cell.cell_type == "code" else cell.source for cell in cells]
    assert "\n\n".join(parts) + "\n" == TUTORIAL.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in MANUAL if blocks(page, "python") and page != TUTORIAL], ids=lambda page: page.name
)
def test_the_manuals_python(page, small_demo):
    """Each page starts from the demo's data, with two models saved and a teammate's files at hand."""
    comp = kb.init("data", metric="auc")
    comp.fit_built_in("lgbm", "linear", jobs=1)
    for folder, name in (("input/teammate", "lgbm"), ("input/public-notebook", "linear")):
        Path(folder).mkdir(parents=True)
        for part, values in zip(("oof", "test"), comp.load(name), strict=True):
            pd.DataFrame({"pred": values**1.1}).to_csv(f"{folder}/{part}_nn.csv", index=False)
    names = {"__name__": "__main__"}
    for code in blocks(page, "python"):
        exec(
            code.replace("/kaggle/input/competitions/SLUG", "data")
            .replace("/kaggle/input/my-blend/", "")
            .replace("/kaggle/", ""),
            names,
        )
    assert not Path("submission.csv").exists() or not comp.check("submission.csv")


def test_the_manuals_commands_parse():
    lines = [words for page in PAGES for code in blocks(page, "sh") for words in commands(code)]
    assert len([build_parser().parse_args(words) for words in lines]) > 10


def test_the_manuals_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for link, file, anchor in re.findall(r"\]\((?!http)(([^)#]*)#?([^)]*))\)", page.read_text(encoding="utf-8")):
            target = page.parent / (file or page.name)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def anchors(page):
    """As GitHub makes them, which numbers a repeated heading."""
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {*names, *(f"{name}-1" for name in names if names.count(name) > 1)}


def test_the_manual_names_every_finding_metric_and_model():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "kaggle_blend").rglob("*.py"))
    codes = set(re.findall(r'(?:InputError|Finding|_found|\.finding|changed)\(\s*"([a-z-]+)"', source))
    for page, names in (("findings", codes), ("metrics", METRICS), ("models", FAMILIES)):
        text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
        assert [name for name in names if f"`{name}`" not in text] == []
