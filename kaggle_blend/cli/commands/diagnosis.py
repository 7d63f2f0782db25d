"""`inspect` and `explain`."""

from argparse import Namespace

from kaggle_blend.cli.command import Commands, Result, open_competition


def register(commands: Commands) -> None:
    commands.add(inspect, "look at the data: the target, columns, drift and leaks", metric=False, data=True)

    parser = commands.add(explain, "what a model relies on, where it is worst, what it missed", metric=False, data=True)
    parser.add_argument("name", metavar="NAME", help="a model or a saved blend")


def inspect(options: Namespace) -> Result:
    found = open_competition(options).inspect()
    print(found)
    return Result(found)


def explain(options: Namespace) -> Result:
    found = open_competition(options).explain(options.name)
    print(found)
    return Result(found)
