"""The command line's grammar. It imports no numerical library, so that `--help` is instant."""

from argparse import RawDescriptionHelpFormatter

from kaggle_blend import __version__
from kaggle_blend.cli.command import Commands, Parser
from kaggle_blend.cli.commands import blending, diagnosis, features, inference, leaderboard, models, start, training

STEPS = {
    "start": (start,),
    "understand the data, and make features": (diagnosis, features),
    "train and collect models": (training, models),
    "blend": (blending,),
    "submit": (leaderboard,),
    "use the result again": (inference,),
}
ABOUT = """\
From a competition's files to its best submission: features, models, their
blend and an honest score. Begin with `demo`, or with `run DATA --metric M`."""


def build_parser() -> Parser:
    parser = Parser(
        prog="kaggle-blend",
        usage="%(prog)s [-h] [--version] COMMAND ...",
        epilog="`kaggle-blend COMMAND --help` has a command's options. Each takes --json.",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands, paragraphs = Commands(parser), [ABOUT]
    for step, modules in STEPS.items():
        earlier = len(commands.summaries)
        for module in modules:
            module.register(commands)
        lines = [f"  {name:<12} {summary}" for name, summary in list(commands.summaries.items())[earlier:]]
        paragraphs.append("\n".join([f"{step}:", *lines]))
    parser.description = "\n\n".join(paragraphs)
    return parser
