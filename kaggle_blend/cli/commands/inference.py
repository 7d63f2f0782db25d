"""`predict` and `reproduce`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from kaggle_blend.cli.command import Commands, Result, UsageError, add_list, open_competition
from kaggle_blend.cli.commands.training import add_worker_options
from kaggle_blend.cli.output import say, suggest
from kaggle_blend.errors import format_list, pluralize


def register(commands: Commands) -> None:
    parser = commands.add(predict, "predict new rows with the kept models", metric=False, output="submission.csv")
    parser.add_argument("rows", metavar="ROWS", help="a file with the test file's columns")
    _add_blend_option(parser)
    add_list(parser, "--features", "NAME=FILE", "your own features for these rows, by feature set or model")

    parser = commands.add(reproduce, "train a blend's models again, and compare the submission", data=True)
    parser.add_argument("-o", "--output", metavar="FILE", help="also write the new submission")
    _add_blend_option(parser)
    add_worker_options(parser)


def _add_blend_option(command: ArgumentParser) -> None:
    command.add_argument("--blend", metavar="NAME", help="a saved blend (default: the blend that was last written)")


def predict(options: Namespace) -> Result:
    from kaggle_blend.inference.predict import KeptBlend, checked_output, write_elsewhere

    if not all("=" in pair for pair in options.features or ()):
        raise UsageError("--features takes NAME=FILE.")
    features = dict(pair.split("=", 1) for pair in options.features or ())
    data = open_competition(options)._data
    inputs = {
        Path(file).expanduser(): "one of the files to predict from" for file in (options.rows, *features.values())
    }
    path = checked_output(data, options.output, inputs)
    kept = KeptBlend(data, options.blend)
    submission = kept.submission(options.rows, features)
    write_elsewhere(data, submission, path)
    members = [member.name for member in kept.members.values()]
    say(f"Wrote {path}: {pluralize(len(submission.table), 'row')}, from {format_list(members)}.")
    suggest("`kaggle-blend reproduce` checks that the same models can be trained again.")
    return Result({"submission": options.output, "rows": len(submission.table), "models": members})


def reproduce(options: Namespace) -> Result:
    comp = open_competition(options)
    found = comp.reproduce(options.output, blend=options.blend, jobs=options.jobs, scheduler=options.scheduler)
    print(found)
    if options.output:
        say(f"Wrote {options.output}")
    return Result(vars(found), int(not found.is_same))
