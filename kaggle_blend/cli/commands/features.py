"""`features` and `ablate`."""

from argparse import Namespace

from kaggle_blend.cli.command import Commands, Result, add_list, metric_name, open_competition
from kaggle_blend.cli.commands.training import add_worker_options
from kaggle_blend.cli.output import show


def register(commands: Commands) -> None:
    commands.add(features, "list the feature sets")
    parser = commands.add(ablate, "measure what each feature set adds to the others", data=True)
    parser.add_argument("name", metavar="MODEL", help="a built-in model, such as lgbm or linear")
    add_list(parser, "--feature-sets", "SET", "the sets to judge (default: auto and all that you saved)")
    add_worker_options(parser)


def features(options: Namespace) -> Result:
    from kaggle_blend.report.feature_sets import sets_table

    sets = open_competition(options).features()
    show(sets_table(sets))
    return Result({"sets": sets})


def ablate(options: Namespace) -> Result:
    comp = open_competition(options)
    sets = options.feature_sets or None
    gains = comp.ablate(options.name, feature_sets=sets, jobs=options.jobs, scheduler=options.scheduler)
    print(gains)
    return Result({"metric": metric_name(comp), "sets": gains})
