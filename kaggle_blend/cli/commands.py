"""A function a command."""

import json
import math
import os
import sys
from argparse import Namespace
from dataclasses import asdict, fields
from importlib import import_module
from pathlib import Path
from typing import Any

import kaggle_blend as kb
from kaggle_blend.cli.demo_data import DEMO_METRIC, write_demo_competition
from kaggle_blend.ensemble.methods.registry import method_of
from kaggle_blend.errors import BlendError, warn
from kaggle_blend.metrics.registry import built_in
from kaggle_blend.report import tables
from kaggle_blend.report.display import Table, as_text, printable
from kaggle_blend.store.manifest import Options
from kaggle_blend.store.outputs import output_path
from kaggle_blend.submission.formats import check_submission_format


class UsageError(Exception):
    """The words on the command line are wrong, whatever the data."""


def _metric(text: str | None) -> Any:
    if text is None:
        return None
    module, colon, name = text.partition(":")
    if not colon:
        return built_in(text).name
    sys.path.insert(0, os.getcwd())
    try:
        metric = getattr(import_module(module.removesuffix(".py")), name)
    except Exception as fault:
        raise BlendError(
            f"Cannot load the metric {text} ({type(fault).__name__}: {fault}). Check the module and name."
        ) from fault
    if not isinstance(metric, kb.Metric):
        raise BlendError(f"{text} is not a kb.Metric. Wrap it: kb.Metric(function, greater_is_better=..., needs=...).")
    return metric


def _open(options: Namespace) -> kb.Competition:
    return kb.Competition(options.artifacts, data=getattr(options, "data", None), metric=_metric(options.metric))


def _columns(names: list[str] | None) -> list[str] | None:
    return [] if names == ["none"] else names


def _metric_name(comp: kb.Competition) -> str:
    return comp._artifacts.manifest.metric


def _show(*shown: Table) -> None:
    print(as_text(shown), flush=True)


def _show_json(value: Any) -> None:
    def plain(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: plain(item) for key, item in part.items()}
        if isinstance(part, list):
            return [plain(item) for item in part]
        return None if isinstance(part, float) and not math.isfinite(part) else part

    print(json.dumps(plain(value), indent=2))


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _check_submission_path(output: str, comp: kb.Competition) -> None:
    """Before the work, so that none is wasted."""
    check_submission_format(output_path(output, comp._data))


def _init(options: Namespace) -> kb.Competition:
    given: dict[str, Any] = {field.name: getattr(options, field.name) for field in fields(Options)} | {
        "id": _columns(options.id)
    }
    if options.folds and options.folds.lstrip("-").isdecimal():
        given["folds"] = int(options.folds)
    comp = kb.init(options.data, metric=_metric(options.metric), artifacts=options.artifacts, **given)
    print(comp, flush=True)
    return comp


def init(options: Namespace) -> None:
    _init(options)
    print("\nNext: `kaggle-blend train`, `kaggle-blend add PATH`, or your own script with kb.Competition().")


def _running(options: Namespace) -> dict[str, Any]:
    return {key: getattr(options, key) for key in ("seconds", "overwrite", "jobs", "scheduler")}


def train(options: Namespace) -> None:
    comp = _open(options)
    _show(tables.trained_table(comp.fit_built_in(*options.names, **_running(options)), _metric_name(comp)))


def tune(options: Namespace) -> None:
    comp = _open(options)
    results = comp.tune(options.name, trials=options.trials, best=options.best, **_running(options))
    _show(tables.trained_table(results, _metric_name(comp)))


def _train_and_blend(comp: kb.Competition, output: str | Path, **running: Any) -> None:
    print()
    _show(tables.trained_table(comp.fit_built_in(**running), _metric_name(comp)))
    blended = comp.blend()
    print(f"\n{blended}\n{_written(blended, output)}".rstrip())


def run(options: Namespace) -> None:
    comp = _init(options)
    _check_submission_path(options.output, comp)
    _train_and_blend(comp, options.output, **_running(options))


def demo(options: Namespace) -> None:
    data = write_demo_competition(Path("demo/data"))
    print(comp := kb.init(data, metric=DEMO_METRIC, artifacts=options.artifacts), flush=True)
    _train_and_blend(comp, data.with_name("submission.csv"))


def add(options: Namespace) -> None:
    is_pair = options.name and options.oof and not options.paths
    if not is_pair and not (options.paths and not (options.name or options.oof or options.test)):
        raise UsageError("Give either PATH..., or --name with --oof and --test.")
    comp = _open(options)
    given = {key: getattr(options, key) for key in ("name", "oof", "test", "column", "classes", "overwrite")}
    _show(*tables.added_tables(comp.add(*options.paths, id=_columns(options.id), **given), _metric_name(comp)))


def remove(options: Namespace) -> None:
    kb.Competition(options.artifacts).remove(*options.names)
    print(f"Removed {printable(', '.join(options.names))}.")


def models(options: Namespace) -> None:
    comp = _open(options)
    if options.json:
        return _show_json(comp.models().to_dict("records"))
    return _show(tables.summary_table(comp.models(), _metric_name(comp), 50 if sys.stdout.isatty() else None))


def check(options: Namespace) -> int:
    findings = _open(options).check(options.submission)
    if options.json:
        _show_json([asdict(finding) for finding in findings])
    else:
        _show(tables.findings_table(findings))
    return int(any(finding.action == "error" for finding in findings))


def _method(options: Namespace) -> Any:
    name = options.method.lower()
    if (options.negative and name != "greedy") or ((options.trials or options.seconds) and name != "optuna"):
        raise UsageError("--negative goes with --method greedy, and --trials and --seconds with --method optuna.")
    try:
        if "=" in name:
            pairs = (part.rpartition("=") for part in options.method.split(","))
            method = method_of({model.strip(): float(weight) for model, _, weight in pairs})
        elif name == "greedy":
            method = kb.Greedy(negative=options.negative)
        else:
            method = kb.Optuna(trials=options.trials, seconds=options.seconds) if name == "optuna" else method_of(name)
        return kb.AtMost(options.max_models, method) if options.max_models else method
    except BlendError as fault:
        raise UsageError(str(fault)) from None
    except ValueError:
        raise UsageError(f"Cannot read the weights {options.method!r}. Write them as a=0.7,b=0.3.") from None


def _blend(comp: kb.Competition, options: Namespace, method: Any) -> kb.Blend:
    chosen = {
        key: value
        for key in ("models", "exclude", "keep", "features", "strict")
        if (value := getattr(options, key, None))
    }
    return comp.blend(method, **chosen)


def _written(blended: kb.Blend, output: str | Path) -> str:
    """Writes the submission, if there are test predictions, and says where it went."""
    if blended.test is None:
        warn(blended._setting.why_no_test)
        return ""
    return f"\nWrote {printable(blended.to_csv(output))}"


def blend(options: Namespace) -> None:
    method, comp = _method(options), _open(options)
    _check_submission_path(options.output, comp)
    blended = _blend(comp, options, method)
    saved = blended.save(options.save, overwrite=options.overwrite) if options.save else None
    written = _written(blended, options.output)
    if not options.json:
        print(f"{blended}\n{written}".rstrip() + (f"\nSaved {printable(_short(saved))}" if saved else ""))
        return
    gain, weights = blended.gain, blended.weights
    _show_json(
        {
            **{key: getattr(blended, key) for key in ("metric", "method", "score", "fit_score", "left_out")},
            "weights": None if weights is None else weights.to_dict(),
            "gain": asdict(gain) | {"within_noise": gain.within_noise},
            "findings": [asdict(finding) for finding in blended.findings],
            "submission": options.output if written else None,
        }
    )


def compare(options: Namespace) -> None:
    blended = _blend(_open(options), options, "mean")
    if options.json:
        return _show_json(blended.compare().reset_index().to_dict("records"))
    return _show(tables.comparison_table(blended.compare(), blended.metric))


def report(options: Namespace) -> None:
    method, comp = _method(options), _open(options)
    print(f"Wrote {printable(_blend(comp, options, method).report(options.output))}")
