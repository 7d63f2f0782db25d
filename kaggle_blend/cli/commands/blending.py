"""`blend`, `compare` and `report`."""

import shlex
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any

import kaggle_blend as kb
from kaggle_blend.cli.command import (
    Commands,
    Parser,
    Result,
    UsageError,
    add_list,
    open_competition,
    positive,
)
from kaggle_blend.cli.output import say, show, suggest
from kaggle_blend.errors import BlendError, pluralize, warn
from kaggle_blend.report.display import Table, as_text


def register(commands: Commands) -> None:
    parser = commands.add(blend, "blend the models and write the submission", data=True, output="submission.csv")
    _blend_options(parser)
    parser.add_argument("--save", metavar="NAME", help="keep the blend, to replay it or to blend it again")
    parser.add_argument("--note", metavar="TEXT", help="with --save: what to remember it by")
    parser.add_argument("--overwrite", action="store_true", help="replace a saved blend of that name")

    parser = commands.add(compare, "say how much better A is than B, or score every blending method")
    parser.add_argument("names", metavar="A B", nargs="*", help="two models or saved blends, finished or not")
    _choice_options(parser)

    _blend_options(
        commands.add(
            report, "write one HTML page about the blend, the features and the data", data=True, output="report.html"
        )
    )


def _choice_options(command: ArgumentParser) -> None:
    add_list(command, "--models", "GLOB", "the models to use (default: all); a saved blend counts only if named")
    add_list(command, "--exclude", "GLOB", "models to leave out")
    add_list(command, "--keep", "NAME", "models to keep whatever the audit thinks")
    command.add_argument("--strict", action="store_true", help="stop at any finding")


def _blend_options(command: Parser) -> None:
    command.add_argument(
        "--method", metavar="M", default="auto", help="a method (default: auto), or weights such as a=0.7,b=0.3"
    )
    command.more_help = _method_names
    _choice_options(command)
    command.add_argument("--max-models", metavar="N", type=positive, help="the best blend of at most N models")
    command.add_argument("--negative", action="store_true", help="greedy: allow negative weights")
    command.add_argument("--trials", metavar="N", type=positive, help="optuna: trials for each fit (default 100)")
    command.add_argument("--seconds", metavar="S", type=positive, help="optuna: a time budget")
    add_list(command, "--features", "C", "lightgbm, thorough: original columns for the meta-learner")


def _method_names() -> str:
    from kaggle_blend.ensemble.methods.registry import METHODS

    return f"methods: {', '.join(METHODS)}, public"


def _method(options: Namespace) -> Any:
    from kaggle_blend.ensemble.methods.registry import method_of

    name = options.method.lower()
    if (options.negative and name != "greedy") or ((options.trials or options.seconds) and name != "optuna"):
        raise UsageError("--negative goes with --method greedy, and --trials and --seconds with --method optuna.")
    if name == "public":
        if options.max_models or getattr(options, "save", None):
            raise UsageError(
                "--method public takes no --max-models, and cannot be saved. Choose entries with --models."
            )
        return name
    try:
        if "=" in name:
            pairs = (part.rpartition("=") for part in options.method.split(","))
            method = method_of({model.strip(): float(weight) for model, _, weight in pairs})
        elif name == "greedy":
            method = kb.Greedy(negative=options.negative)
        else:
            if name == "optuna":
                method = kb.Optuna(trials=options.trials, seconds=options.seconds)
            else:
                method = method_of(name)
        if options.max_models:
            return kb.AtMost(options.max_models, method)
        return method
    except BlendError as error:
        raise UsageError(str(error)) from None
    except ValueError:
        raise UsageError(f"Cannot read the weights {options.method!r}. Write them as a=0.7,b=0.3.") from None


def _blend(comp: "kb.Competition", options: Namespace, method: Any) -> "kb.Blend":
    chosen = {
        key: value
        for key in ("models", "exclude", "keep", "features", "strict")
        if (value := getattr(options, key, None))
    }
    return comp.blend(method, **chosen)


def check_submission_path(output: str, comp: "kb.Competition") -> None:
    """Before the work, so that none is wasted."""
    from kaggle_blend.catalog.output_paths import output_path
    from kaggle_blend.submission.write import check_submission_format

    check_submission_format(output_path(output, comp._data))


def _facts(blended: "kb.Blend") -> dict[str, object]:
    from kaggle_blend.report.blend_score import stack_settings

    facts = {key: getattr(blended, key) for key in ("metric", "method", "score", "fit_score", "left_out")}
    evaluation = blended._fitted.evaluation
    gain = blended.gain if evaluation and evaluation.has_gain else None
    if predictor := blended._fitted.predictor:
        facts |= {"recipe": str(predictor.recipe), "stack": stack_settings(predictor.recipe)}
    return facts | {"weights": blended._fitted.weights, "gain": gain, "findings": blended.findings}


def finish(blended: "kb.Blend", output: str | Path, *more: Table) -> dict[str, object]:
    """Write the submission, if there are test predictions, and show the blend and then `more`."""
    from kaggle_blend.parallel import both

    origin = blended._fitted.origin
    write = partial(blended.to_csv, output) if origin.test else lambda: None
    written, text = both(write, blended.__repr__, origin.data.artifacts.truth.y.size if origin.data else 0)
    print(text)
    if more_text := as_text(more):
        print(f"\n{more_text}")
    if written:
        print()
        say(f"Wrote {written}")
    else:
        warn(origin.why_no_test)
    return _facts(blended) | {"submission": output if written else None}


def explain_step(blended: "kb.Blend") -> str:
    evaluation = blended._fitted.evaluation
    name = "MODEL"
    if evaluation and evaluation.has_gain:
        name = shlex.quote(blended.gain.model)
    return f"`kaggle-blend explain {name}` shows where a new feature could help"


def suggest_after_blend(written: object, improvement: str) -> None:
    if written:
        suggest(f"upload it, by hand or with `kaggle-blend submit {shlex.quote(str(written))}`. Then {improvement}.")
    else:
        suggest(f"{improvement}.")


def blend(options: Namespace) -> Result:
    if options.note and not options.save:
        raise UsageError("--note goes with --save.")
    method, comp = _method(options), open_competition(options)
    check_submission_path(options.output, comp)
    blended = _blend(comp, options, method)
    saved = None
    if options.save:
        saved = blended.save(options.save, overwrite=options.overwrite, note=options.note)
    facts = finish(blended, options.output)
    if saved:
        say(f"Saved {saved.relative_to(Path.cwd()) if saved.is_relative_to(Path.cwd()) else saved}")
    suggest_after_blend(facts["submission"], explain_step(blended))
    return Result(facts | {"saved": saved})


def compare(options: Namespace) -> Result:
    from kaggle_blend.report import tables

    if options.names:
        if len(options.names) != 2 or options.models or options.exclude or options.keep or options.strict:
            raise UsageError("Give two names alone, as in `compare A B`, or no names to compare the methods.")
        print(gain := open_competition(options).compare(*options.names))
        suggest("keep both, and `kaggle-blend blend`. The weaker one may still add to it.")
        return Result(gain)
    blended = _blend(open_competition(options), options, "mean")
    compared = blended.compare()
    show(tables.comparison_table(compared, blended.metric))
    suggest("`kaggle-blend blend`. Add --method only for one that is ahead by more than noise.")
    return Result(compared.reset_index())


def report(options: Namespace) -> Result:
    method, comp = _method(options), open_competition(options)
    blended = _blend(comp, options, method)
    page = blended.report(options.output)
    say(f"Wrote {page}, on the {blended.method} blend of {pluralize(len(blended.models), 'model')}.")
    suggest("open it in a browser. For another blend, give `report` the options that you gave `blend`.")
    return Result(_facts(blended) | {"report": page})
