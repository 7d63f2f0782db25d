"""The command line's grammar. It imports no numerical library, so that `--help` is instant."""

from kaggle_blend import __version__
from kaggle_blend.cli.command import Commands, Parser
from kaggle_blend.cli.commands import blending, diagnosis, features, inference, leaderboard, models, start, training

GROUPS = (start, diagnosis, features, training, models, blending, inference, leaderboard)


def build_parser() -> Parser:
    parser = Parser(
        prog="kaggle-blend",
        description="Blend out-of-fold predictions into a checked submission. Start with `demo`, "
        "or `run DATA --metric M`.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = Commands(parser)
    for group in GROUPS:
        group.register(commands)
    return parser
