"""`features` and `ablate`."""

import shlex
from argparse import Namespace

from kaggle_blend.cli.command import Commands, Result, add_list, metric_name, open_competition
from kaggle_blend.cli.commands.training import add_worker_options
from kaggle_blend.cli.output import show, suggest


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
    suggest("save a set with comp.save_features(), and `kaggle-blend ablate lgbm` says what it adds.")
    return Result({"sets": sets})


def ablate(options: Namespace) -> Result:
    from kaggle_blend.report.feature_sets import Ablation
    from kaggle_blend.training.feature_sets import AUTO_SETS

    comp = open_competition(options)
    sets = options.feature_sets or None
    gains = comp.ablate(options.name, feature_sets=sets, jobs=options.jobs, scheduler=options.scheduler)
    print(gains)
    assert isinstance(gains, Ablation)
    # Like sets stand in for each other, so one that is within noise may yet be needed.
    kept = [name for name in gains["name"] if name not in gains.names_of("hurts")]
    if gains.names_of("helps"):
        if not {"raw", *AUTO_SETS} & set(kept):
            kept.insert(0, "raw")
        suggest(f"`kaggle-blend train {shlex.join([options.name, '--feature-sets', *kept])}`, and `blend`.")
    else:
        suggest("try other features. `kaggle-blend explain MODEL` shows where to look.")
    return Result({"metric": metric_name(comp), "sets": gains})
