import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from quick_models import make_quick
from simulation import competition, raw_competition
from sklearn.metrics import roc_auc_score

from kaggle_blend.ensemble.methods.registry import METHODS

LEARNERS = {"sklearn", "lightgbm", "optuna", "matplotlib", "joblib", "jinja2"}


def modules_after(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print('', *sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_help_save_and_blend_load_only_what_they_use():
    competition()
    run = "from kaggle_blend.cli.main import main; sys.exit(main([{!r}]))".format
    assert not {"numpy", "pandas", "pyarrow", "scipy"} & modules_after(run("--help"))
    assert not {*LEARNERS, "pandas", "pyarrow.compute"} & modules_after(run("blend"))
    assert not LEARNERS & modules_after(
        "import kaggle_blend as kb; c = kb.Competition(); c.save('n', oof=c.load('m0').oof)"
    )


def test_run_goes_from_a_folder_to_a_checked_submission_and_can_be_repeated(cli, monkeypatch):
    make_quick(monkeypatch)
    raw_competition("multiclass", rows=90, metric="accuracy", artifacts="unused")
    words = ["run", "data", "--metric", "accuracy", "--folds", 2, "--jobs", 1]
    assert "Wrote submission.csv" in cli(*words).out
    first = Path("submission.csv").read_text()
    assert "already there" in cli(*words).out
    assert Path("submission.csv").read_text() == first
    assert cli("check", "submission.csv").out == "No findings.\n"


def test_what_init_and_blend_print(cli):
    _, made = competition("regression", models=2)
    assert cli("init", "data", "--metric", "RMSE").out.splitlines()[:8] == [
        "train       train.csv, 600 rows",
        "test        test.csv, 300 rows",
        "id          'id'",
        "target      'target' (regression)",
        "metric      rmse (lower is better)",
        "folds       5, shuffled, seed 42",
        "submission  'id', 'target' (as in sample_submission.csv)",
        "models      2",
    ]
    printed = cli("blend", "--method", "m0=3,m1=1", "-o", "out/fixed.csv")
    assert [line.split()[0] for line in printed.out.splitlines() if line][:9] == [
        *("CV", "best", "plain", "gain", "method"),
        *("model", "m0", "m1", "Wrote"),
    ]
    assert "`kaggle-blend submit out/fixed.csv`" in printed.out.partition("Next: ")[2]
    assert printed.err == ""
    assert pd.read_csv("out/fixed.csv")["target"].to_numpy() == pytest.approx(
        0.75 * made.test["m0"] + 0.25 * made.test["m1"], rel=1e-15
    )


def test_json_output(cli):
    comp, made = competition()
    comp.save("untested", oof=made.oof["m0"] ** 2)
    listed = {row["name"]: row["score"] for row in json.loads(cli("models", "--json").out)}
    assert listed["m0"] == pytest.approx(roc_auc_score(made.y, made.oof["m0"]))
    printed = cli("blend", "--json", "--exclude", "m3", "--max-models", 2, "--save", "small")
    result = json.loads(printed.out)
    assert list(result["weights"]) == ["m0", "m1", "m2"]
    assert sum(weight != 0 for weight in result["weights"].values()) == 2
    assert list(result["left_out"]) == [finding["model"] for finding in result["findings"]] == ["untested"]
    assert printed.err.startswith("warning: Left out: 'untested'")
    assert json.loads(cli("check", "--json").out)[0]["code"] == "no-test"


def test_add_compare_and_remove(cli):
    _, made = competition(rows=150, models=2, init={"folds": 2})
    for name, part in (("oof_x", made.oof), ("test_x", made.test), ("oof_orphan", made.oof)):
        pd.DataFrame({"p": part["m0"] ** 2}).to_csv(f"{name}.csv", index=False)
    assert "skipped  'orphan'" in cli("add", "oof_x.csv", "test_x.csv", "oof_orphan.csv").out
    assert "lightgbm" in cli("compare").out
    cli("remove", "x", "m1")
    assert len(cli("models").out.splitlines()) == 2


def test_a_custom_metric_is_named_by_module(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_metric.py").write_text(
        "import kaggle_blend as kb\n"
        "worst = kb.Metric(lambda y, p: abs(y - p).max(), greater_is_better=False, needs='values', name='worst')\n"
    )
    competition("regression")
    cli("init", "data", "--metric", "my_metric:worst")
    assert "--metric module:name" in cli("blend", code=1).err
    assert json.loads(cli("blend", "--json", "--metric", "my_metric:worst").out)["metric"] == "worst"


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("blend --artifacts nowhere", 1, "no competition in nowhere"),
        ("init nowhere --metric auc", 1, "does not exist"),
        ("init data --metric nope", 1, "no metric 'nope'"),
        ("blend", 1, "no models in artifacts yet"),
        ("train nope", 1, "no built-in model 'nope'"),
        ("add nowhere", 1, "does not exist"),
        ("blend --method nope", 2, "no method 'nope'"),
        ("blend --method a=b", 2, "a=0.7,b=0.3"),
        ("blend --negative", 2, "--method greedy"),
        ("add", 2, "either PATH"),
    ],
)
def test_a_problem_gets_one_line_and_the_right_exit_code(cli, words, code, message):
    competition(saved=False)
    printed = cli(*words.split(), code=code)
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)


def test_every_command_speaks_json_and_so_do_its_errors(cli):
    comp, made = competition(rows=150, models=2, init={"folds": 2})
    comp.save("untested", oof=made.oof["m0"] ** 2)
    assert json.loads(cli("init", "data", "--metric", "auc", "--json").out)["folds"] == 2
    assert json.loads(cli("rename", "m0", "first", "--json").out) == {"old": "m0", "new": "first", "warnings": []}
    assert json.loads(cli("add", "artifacts/models/m1.parquet", "--json").out)["models"][0]["status"] == "already there"
    assert "'untested'" in json.loads(cli("blend", "--method", "mean", "--json").out)["warnings"][0]
    for words, code in (("remove nothing", 1), ("blend --nope", 2), ("nope", 2), ("init", 2), ("add", 2)):
        printed = cli(*words.split(), "--json", code=code)
        result = json.loads(printed.out)
        assert (result["exit_code"], f"error: {result['error']}") == (code, printed.err.splitlines()[-1])


def test_the_help_of_blend_names_the_methods(cli):
    assert all(name in cli("blend", "--help").out for name in METHODS)


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("std::bad_alloc"), OSError(12, "Cannot allocate memory")]
)
def test_running_out_of_memory_is_one_line(cli, monkeypatch, error):
    def exhaust(*_, **__):
        raise error

    monkeypatch.setattr("kaggle_blend.competition.Competition.__init__", exhaust)
    (line,) = cli("models", code=1).err.splitlines()
    assert line.startswith("error: The machine ran out of memory")
