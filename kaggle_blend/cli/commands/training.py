"""`train` and `tune`."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

import kaggle_blend as kb
from kaggle_blend.cli.command import (
    Commands,
    Result,
    add_list,
    metric_name,
    open_competition,
    positive,
)
from kaggle_blend.cli.output import show, suggest

if TYPE_CHECKING:
    import pandas as pd

    from kaggle_blend.report.search_course import SearchCourse


def register(commands: Commands) -> None:
    parser = commands.add(train, "train built-in models on the folds", data=True)
    parser.add_argument(
        "names",
        metavar="MODEL",
        nargs="*",
        help="such as lgbm, linear, forest, svm (default: a set that suits the data)",
    )
    add_list(parser, "--feature-sets", "SET", "raw, auto or sets that you saved (default: auto)")
    add_training_options(parser)

    parser = commands.add(tune, "search a built-in model's settings with Optuna", data=True)
    parser.add_argument("name", metavar="MODEL", help="such as lgbm or svm")
    parser.add_argument(
        "--trials", metavar="N", type=positive, help="in the whole study, earlier runs included (default 30)"
    )
    parser.add_argument("--best", metavar="N", type=positive, default=1, help="how many of the best trials to save")
    add_list(parser, "--feature-sets", "SET", "raw, auto or sets that you saved (default: auto)")
    add_training_options(parser)


def add_training_options(command: ArgumentParser) -> None:
    command.add_argument("--seconds", metavar="S", type=positive, help="search for this long; a second call carries on")
    command.add_argument("--overwrite", action="store_true", help="replace models that are already saved")
    command.add_argument("--keep-models", action="store_true", help="keep the fitted models, for `predict`")
    add_worker_options(command)


def add_worker_options(command: ArgumentParser) -> None:
    command.add_argument("--jobs", metavar="N", type=positive, default=-1, help="processes (default: one a core)")
    command.add_argument("--scheduler", metavar="ADDRESS", help="run the folds on a Dask cluster")


def running_options(options: Namespace) -> dict[str, Any]:
    return {key: getattr(options, key) for key in ("seconds", "overwrite", "keep_models", "jobs", "scheduler")}


def search_course(comp: "kb.Competition", seconds: float | None) -> "SearchCourse | None":
    """None unless the command was a search."""
    from kaggle_blend.report.search_course import SearchCourse
    from kaggle_blend.store.search_history import SearchHistory

    if not seconds:
        return None
    return SearchCourse.of(SearchHistory.read(comp._artifacts.root), metric_name(comp))


def show_trained(comp: "kb.Competition", results: "pd.DataFrame", course: "SearchCourse | None" = None) -> Result:
    from kaggle_blend.report.tables import trained_table
    from kaggle_blend.report.training import training_table

    show(trained_table(results, metric_name(comp)), training_table(comp._data, results, course))
    suggest("`kaggle-blend blend` blends all saved models and writes the submission.")
    return Result({"metric": metric_name(comp), "models": results})


def train(options: Namespace) -> Result:
    comp = open_competition(options)
    sets = options.feature_sets or None
    results = comp.fit_built_in(*options.names, feature_sets=sets, **running_options(options))
    return show_trained(comp, results, search_course(comp, options.seconds))


def tune(options: Namespace) -> Result:
    comp = open_competition(options)
    chosen = {"trials": options.trials, "best": options.best, "feature_sets": options.feature_sets or None}
    results = comp.tune(options.name, **chosen, **running_options(options))
    return show_trained(comp, results)
