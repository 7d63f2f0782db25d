"""`run`, `demo` and `init`."""

import time
import warnings
from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

import kaggle_blend as kb
from kaggle_blend.cli.command import (
    Commands,
    Result,
    UsageError,
    add_list,
    columns_or_none,
    metric_of,
)
from kaggle_blend.cli.commands import blending, training
from kaggle_blend.cli.output import suggest


def register(commands: Commands) -> None:
    parser = commands.add(
        run, "from the competition's files to a submission: init, train, blend", metric=False, output="submission.csv"
    )
    _setup_options(parser)
    training.add_training_options(parser)
    commands.add(demo, "try `run` on a made-up competition, in ./demo", metric=False, artifacts="demo/artifacts")
    _setup_options(commands.add(init, "find the id and target, and freeze the folds", metric=False))


def _setup_options(command: ArgumentParser) -> None:
    command.add_argument(
        "data", metavar="DATA", nargs="?", help="the competition's folder or zip (with --kaggle, default: data)"
    )
    command.add_argument("--metric", metavar="M", help="such as auc, rmse or map@3; module:name for a kb.Metric")
    command.add_argument(
        "--kaggle", metavar="SLUG", help="the competition on Kaggle, which gives any missing DATA and metric"
    )
    command.add_argument(
        "--public-share", metavar="X", type=float, help="the public share of the test rows, such as 0.2"
    )
    command.epilog = "A second call keeps the options of the first. Give an option the value none to clear it."
    files = command.add_argument_group("where it cannot be told from the files")
    for role in ("train", "test", "sample"):
        files.add_argument(f"--{role}", metavar="F", help=f"the {role} file" + (", or none" * (role != "train")))
    add_list(files, "--id", "C", "the id columns, or none")
    add_list(files, "--target", "C", "the target columns")
    files.add_argument("--positive", metavar="LABEL", help="the positive class (default: the last of the two)")
    command.add_argument(
        "--original", metavar="F", help="the data set that the contest was made from, for the automatic features"
    )
    shape = command.add_argument_group("other shapes of competition")
    shape.add_argument("--by", metavar="C", help="score within each value of C; with map@K, rows are its candidates")
    shape.add_argument("--event", metavar="C", help="for survival: 1 if the event happened, 0 if censored")
    add_list(shape, "--target-weights", "NAME=W", "how much each target counts (default 1)")
    shape.add_argument("--separator", metavar="S", help="what the target's cells list labels with; '' if they do not")
    folds = command.add_argument_group("folds")
    folds.add_argument("--folds", metavar="N|COLUMN", help="how many (default 5), or the train column that holds them")
    folds.add_argument(
        "--groups", metavar="C", help="keep the rows of a group in one fold, or none (default: as test calls for)"
    )
    folds.add_argument("--time", metavar="C", help="train on earlier rows only, or none (default: as test calls for)")
    folds.add_argument("--gap", metavar="N", help="timestamps to leave between training and validation")
    folds.add_argument("--weights", metavar="C", help="the column of sample weights")
    folds.add_argument("--seed", metavar="N", help="for the shuffle (default 42)")


def _init(options: Namespace) -> "kb.Competition":
    from kaggle_blend.schema.options import NONE, Options
    from kaggle_blend.store.fold_choice import IMITATING

    given: dict[str, Any] = {field.name: getattr(options, field.name, None) for field in fields(Options)}
    given["id"] = columns_or_none(options.id)
    if pairs := options.target_weights:
        if pairs == [NONE]:
            given["target_weights"] = NONE
        else:
            given["target_weights"] = dict(pair.rpartition("=")[::2] for pair in pairs)
    if options.folds and options.folds.lstrip("-").isdecimal():
        given["folds"] = int(options.folds)
    if not options.kaggle and (
        missing := [word for word, value in (("DATA", options.data), ("--metric", options.metric)) if value is None]
    ):
        raise UsageError(f"the following arguments are required, unless --kaggle SLUG is given: {', '.join(missing)}")
    given |= {"kaggle": options.kaggle, "public_share": options.public_share, "original": options.original}
    # The sample may yet complete a name such as "MAP@{K}".
    if ":" in (options.metric or ""):
        metric = metric_of(options.metric)
    else:
        metric = options.metric
    with warnings.catch_warnings():
        # The table says so.
        warnings.filterwarnings("ignore", IMITATING, kb.BlendWarning)
        comp = kb.init(options.data, metric=metric, artifacts=options.artifacts, **given)
    print(comp, flush=True)
    return comp


def _facts(comp: "kb.Competition") -> dict[str, object]:
    from kaggle_blend.report.tables import competition_facts
    from kaggle_blend.store.original import original_report

    return competition_facts(comp._artifacts) | {"original": original_report(comp._artifacts)}


def init(options: Namespace) -> Result:
    comp = _init(options)
    suggest("`kaggle-blend inspect` looks at the data, and `kaggle-blend train` fits models. `add` takes your own.")
    return Result(_facts(comp))


def _train_and_blend(comp: "kb.Competition", output: str | Path, is_demo: bool = False, **running: Any) -> Result:
    from kaggle_blend.report.training import training_table

    print()
    trained = comp.fit_built_in(**running)
    blended, course = comp.blend(), training.search_course(comp, running.get("seconds"))
    facts = blending.finish(blended, output, training_table(comp._data, trained, course))
    improvement = blending.explain_step(blended)
    if course is None:
        improvement += ", and `run` with --seconds 600 searches for better models"
    elif course.saved and not course.has_levelled_off:
        improvement = "run the same command again, and the search carries on"
    if is_demo:
        suggest("`kaggle-blend run FOLDER --metric auc` does this for your competition.")
    else:
        blending.suggest_after_blend(facts["submission"], improvement)
    return Result({"competition": _facts(comp), "models": trained, **facts})


def run(options: Namespace) -> Result:
    began = time.monotonic()
    comp = _init(options)
    blending.check_submission_path(options.output, comp)
    running = training.running_options(options)
    if (seconds := running.get("seconds")) and seconds > 0:
        # The time is for the whole command.
        running["seconds"] = max(0.01, seconds - (time.monotonic() - began))
    return _train_and_blend(comp, options.output, **running)


def demo(options: Namespace) -> Result:
    from kaggle_blend.cli.demo_data import DEMO_METRIC, write_demo_competition

    data = write_demo_competition(Path("demo/data"))
    print(comp := kb.init(data, metric=DEMO_METRIC, artifacts=options.artifacts), flush=True)
    return _train_and_blend(comp, data.with_name("submission.csv"), is_demo=True)
