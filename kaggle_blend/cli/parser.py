"""The command line's grammar. It imports no numerical library, so that `--help` is instant."""

import argparse
from typing import Any

from kaggle_blend import __version__

METHODS = "auto (default), mean, rank, slsqp, greedy, optuna, linear, lightgbm; or fixed weights such as a=0.7,b=0.3"


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _many(group: Any, flag: str, metavar: str, help: str) -> None:
    group.add_argument(flag, metavar=metavar, action="extend", nargs="+", help=help)


def _setup_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("data", metavar="DATA", help="the competition's folder or zip")
    command.add_argument(
        "--metric", required=True, metavar="M", help="such as auc, rmse or map@3; module:name for a kb.Metric"
    )
    files = command.add_argument_group("where it cannot be told from the files")
    for role in ("train", "test", "sample"):
        files.add_argument(f"--{role}", metavar="F", help=f"the {role} file")
    _many(files, "--id", "C", "the id columns, or none")
    _many(files, "--target", "C", "the target columns")
    files.add_argument("--positive", metavar="LABEL", help="the positive class (default: the last of the two)")
    folds = command.add_argument_group("folds")
    folds.add_argument("--folds", metavar="N|COLUMN", help="how many (default 5), or the train column that holds them")
    folds.add_argument("--groups", metavar="C", help="keep the rows of a group in one fold")
    folds.add_argument("--time", metavar="C", help="train on earlier rows only")
    folds.add_argument("--gap", metavar="N", type=int, help="timestamps to leave between training and validation")
    folds.add_argument("--weights", metavar="C", help="the column of sample weights")
    folds.add_argument("--seed", metavar="N", type=int, help="for the shuffle (default 42)")


def _training_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--seconds", metavar="S", type=_positive, help="a time budget")
    command.add_argument("--jobs", metavar="N", type=_positive, default=-1, help="processes (default: one a core)")
    command.add_argument("--scheduler", metavar="ADDRESS", help="run the folds on a Dask cluster")
    command.add_argument("--overwrite", action="store_true", help="replace models that are already saved")


def _choice_options(command: argparse.ArgumentParser) -> None:
    _many(command, "--models", "GLOB", "the models to use (default: all); a saved blend counts only if named")
    _many(command, "--exclude", "GLOB", "models to leave out")
    _many(command, "--keep", "NAME", "models to keep whatever the audit thinks")
    command.add_argument("--strict", action="store_true", help="stop at any finding")


def _blend_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--method", metavar="M", default="auto", help=METHODS)
    _choice_options(command)
    command.add_argument("--max-models", metavar="N", type=_positive, help="the best blend of at most N models")
    command.add_argument("--negative", action="store_true", help="greedy: allow negative weights")
    command.add_argument("--trials", metavar="N", type=_positive, help="optuna: trials for each fit (default 100)")
    command.add_argument("--seconds", metavar="S", type=_positive, help="optuna: a time budget")
    _many(command, "--features", "C", "lightgbm: original columns for the meta-learner")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kaggle-blend",
        description="Blend out-of-fold predictions into a checked submission. Start with `demo`, "
        "or `run DATA --metric M`.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *shared: str, output: str | None = None) -> argparse.ArgumentParser:
        # No abbreviations, or a new flag could break a script that relied on one.
        own = commands.add_parser(name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False)
        folder = "demo/artifacts" if name == "demo" else "artifacts"
        own.add_argument(
            "--artifacts", metavar="DIR", default=folder, help=f"where predictions are kept (default: {folder})"
        )
        if "metric" in shared:
            own.add_argument("--metric", metavar="MODULE:NAME", help="your own metric again, if init was given one")
        if "data" in shared:
            own.add_argument("--data", metavar="DIR", help="where the competition's files are now, if they moved")
        if "json" in shared:
            own.add_argument("--json", action="store_true", help="print JSON")
        if output:
            own.add_argument("-o", "--output", metavar="FILE", default=output, help=f"default: {output}")
        return own

    run = command("run", "init, train and blend in one", output="submission.csv")
    _setup_options(run)
    _training_options(run)
    command("demo", "run on a made-up competition, in ./demo")
    _setup_options(command("init", "find the id and target, and freeze the folds"))

    train = command("train", "train built-in models on the folds", "metric", "data")
    train.add_argument(
        "names",
        metavar="MODEL",
        nargs="*",
        help="such as lgbm, linear, forest, svm (default: a set that suits the data)",
    )
    _training_options(train)
    tune = command("tune", "search a built-in model's settings with Optuna", "metric", "data")
    tune.add_argument("name", metavar="MODEL", help="such as lgbm or svm")
    tune.add_argument(
        "--trials", metavar="N", type=_positive, help="in the whole study, earlier runs included (default 30)"
    )
    tune.add_argument("--best", metavar="N", type=_positive, default=1, help="how many of the best trials to save")
    _training_options(tune)

    add = command("add", "bring in other people's prediction files", "metric")
    add.add_argument("paths", metavar="PATH", nargs="*", help="files or folders")
    add.add_argument("--name", metavar="N", help="with --oof and --test: one model, whatever its files are called")
    add.add_argument("--oof", metavar="F", help="its out-of-fold predictions")
    add.add_argument("--test", metavar="F", help="its test predictions")
    _many(add, "--id", "C", "the files' id columns, or none for file order")
    _many(add, "--column", "C", "the columns that hold the predictions")
    _many(add, "--classes", "LABEL", "the class of each prediction column")
    add.add_argument("--overwrite", action="store_true", help="replace models of the same name")
    command("remove", "delete models or saved blends").add_argument("names", metavar="NAME", nargs="+")
    command("models", "list the models, best first", "metric", "json")
    check = command("check", "audit the models, or check a submission", "metric", "json")
    check.add_argument("submission", metavar="SUBMISSION", nargs="?", help="a file to check against the sample")

    blend = command(
        "blend", "blend the models and write the submission", "metric", "data", "json", output="submission.csv"
    )
    _blend_options(blend)
    blend.add_argument("--save", metavar="NAME", help="keep the blend, to replay it or to blend it again")
    blend.add_argument("--overwrite", action="store_true", help="replace a saved blend of that name")
    _choice_options(command("compare", "score every method on the same folds", "metric", "json"))
    _blend_options(command("report", "write one HTML page about a blend", "metric", "data", output="report.html"))
    return parser
