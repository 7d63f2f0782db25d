"""`submit`, `record`, `submissions`, `final` and `export`."""

import math
import sys
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from kaggle_blend.cli.command import Commands, Result, metric_name, open_competition
from kaggle_blend.cli.output import say, show, suggest
from kaggle_blend.report.display import score_format

MAX_ROWS_IN_TERMINAL = 50
COMPARE_ENTRIES = "`kaggle-blend submissions` compares it with the others."


def register(commands: Commands) -> None:
    parser = commands.add(submit, "check a file, upload it to Kaggle once, and wait for its score")
    parser.add_argument("file", metavar="FILE", nargs="?", default="submission.csv", help="default: submission.csv")
    parser.add_argument("-m", "--message", metavar="TEXT", help="default: the recipe and the CV score")
    parser.add_argument("--force", action="store_true", help="upload predictions that were already scored")

    parser = commands.add(record, "type in a leaderboard score, from any platform")
    parser.add_argument(
        "name", metavar="NAME", help="a model, a saved blend, a file or an entry; with --file, a new name"
    )
    parser.add_argument("--public", metavar="X", type=float, required=True, help="the public score")
    parser.add_argument("--private", metavar="X", type=float, help="the private score")
    parser.add_argument("--file", metavar="F", help="someone's submission, which has no OOF predictions")

    parser = commands.add(submissions, "list the submissions, with CV against the leaderboard")
    parser.add_argument("--sync", action="store_true", help="first bring in what Kaggle lists")
    commands.add(final, "choose the two submissions to select")
    parser = commands.add(export, "write a submission's file again", metric=False, output="submission.csv")
    parser.add_argument("name", metavar="NAME", help="an entry, as `submissions` lists it")


def _say_scores(verb: str, entry: Mapping[str, Any], metric: str) -> None:
    titles = {"public": f"public {metric}", "private": "private", "cv": "CV"}
    scores = [
        f"{title} {entry[key]:{score_format([entry[key]])}}"
        for key, title in titles.items()
        if not math.isnan(entry[key])
    ]
    say(f"{verb} {entry['name']}: {', '.join(scores) or 'no score yet'}.")


def submit(options: Namespace) -> Result:
    comp = open_competition(options)
    entry = comp.submit(options.file, message=options.message, force=options.force)
    _say_scores("Submitted", entry, metric_name(comp))
    if entry["left_today"] is not None:
        say(f"{entry['left_today']} left today.")
    suggest(COMPARE_ENTRIES)
    return Result(entry)


def record(options: Namespace) -> Result:
    comp = open_competition(options)
    entry = comp.record(options.name, public=options.public, private=options.private, test=options.file)
    _say_scores("Recorded", entry, metric_name(comp))
    suggest(COMPARE_ENTRIES)
    return Result(entry)


def submissions(options: Namespace) -> Result:
    from kaggle_blend.leaderboard.submissions import ledger_frame
    from kaggle_blend.leaderboard.submit import sync_ledger
    from kaggle_blend.report.leaderboard import ledger_tables

    comp = open_competition(options)
    if options.sync:
        sync_ledger(comp._artifacts)
    frame, standings = ledger_frame(comp._artifacts)
    show(*ledger_tables(frame, standings, metric_name(comp), MAX_ROWS_IN_TERMINAL if sys.stdout.isatty() else None))
    if len(frame) > 1:
        suggest("`kaggle-blend final` chooses the two to select.")
    return Result(frame)


def final(options: Namespace) -> Result:
    print(chosen := open_competition(options).final())
    return Result(chosen.table[chosen.table["selected"]].drop(columns="selected"))


def export(options: Namespace) -> Result:
    say(f"Wrote {(path := open_competition(options).export(options.name, options.output))}")
    return Result({"submission": path})
