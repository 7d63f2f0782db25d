"""What a competition, its models, a blend and the findings look like."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from kaggle_blend.ensemble.evaluation.gain import Gain
from kaggle_blend.errors import format_list, pluralize
from kaggle_blend.findings import Finding
from kaggle_blend.lazy import pd
from kaggle_blend.report.display import DisplayMixin, Table, number, score_format, sentence
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.manifest import Manifest

MAX_ROWS, LONGEST_SETTING = 20, 60
ACTIONS = ("error", "left out", "warning", "repaired")


class Findings(DisplayMixin, list[Finding]):
    """A list of findings that displays itself."""

    def _tables(self) -> list[Table]:
        return [findings_table(self)]


def findings_table(findings: Sequence[Finding], most: int | None = None) -> Table:
    gravest_first = sorted(findings, key=lambda finding: ACTIONS.index(finding.action))
    rows = [(finding.action, finding.code, finding.message) for finding in gravest_first]
    shown = rows[:most]
    return Table(
        ("action", "code", "finding"),
        shown,
        note=_hidden(len(rows) - len(shown), "finding") if rows else "No findings.",
    )


def _hidden(count: int, noun: str) -> str:
    if count > 0:
        return f"{pluralize(count, f'more {noun}')} not shown."
    return ""


def competition_table(manifest: Manifest, direction: str, models: int) -> Table:
    task, form, files = manifest.task, manifest.submission_format, manifest.files
    classes = format_list(form.class_labels, 12) + (
        f" (positive: {form.class_labels[1]!r})" if task.target.is_binary else ""
    )
    if task.target.is_binary and task.target.columns != task.targets:
        classes = format_list(task.targets, 12)
    elif task.target.columns != task.targets or (task.classes and not task.target.has_codes):
        classes = ""
    if form.codes:
        classes = f"{classes or 'in that order'}, submitted as {format_list(form.codes, 12)}"
    train = files["train"] + (f" with {files['labels']}" if "labels" in files else "")
    if form.has_header:
        header = format_list(form.header)
    else:
        header = f"{pluralize(len(form.header), 'column')}, no header"
    test = f"{files.get('test', 'ids from the sample')}, {pluralize(manifest.test_rows, 'row')}"
    sooner = ""
    if "event" in manifest.reserved:
        sooner = ", higher for an earlier event"
    scored = ""
    if "by" in manifest.reserved:
        scored = f", within each {manifest.reserved['by']!r}"
    scored += f", on the mean of each {format_list(manifest.units)}" if manifest.units else ""
    weights = zip(task.targets, manifest.target_weights or (), strict=False)
    rows = [
        ("train", f"{train}, {pluralize(manifest.train_rows, 'row')}"),
        ("test", test if manifest.test_rows else "none, so only OOF predictions are kept"),
        ("id", format_list(manifest.train_ids or manifest.test_ids) or "none, so rows go by position"),
        ("target", f"{format_list(task.target.columns)} ({task})"),
        ("empty cells", f"{manifest.empty_cells:,}, not trained on or scored" if manifest.empty_cells else ""),
        ("classes", classes),
        ("predict", task.prediction.layout if task.width > len(task.targets) and not task.classes else ""),
        ("predict", "" if task.prediction.has_target_units else task.prediction.description + sooner),
        ("metric", f"{manifest.metric} ({direction}){scored}"),
        ("folds", f"{manifest.fold_count}, {manifest.scheme}"),
        ("because", manifest.split.evidence if manifest.split and manifest.imitates_split else ""),
        ("weights", manifest.reserved.get("weights", "")),
        ("target weights", format_list(f"{name}={weight:g}" for name, weight in weights).replace("'", "")),
        (
            "submission",
            f"{header} ({'as in ' + files['sample'] if 'sample' in files else 'no sample'})",
        ),
        ("layout", str(form)),
        ("models", str(models) if models else "none yet"),
    ]
    return Table((), [row for row in rows if row[1]])


def competition_facts(artifacts: Artifacts) -> dict[str, object]:
    """For programs, what `competition_table` tells people."""
    manifest = artifacts.manifest
    return {
        "artifacts": artifacts.shown_root,
        "files": manifest.files,
        "train_rows": manifest.train_rows,
        "test_rows": manifest.test_rows,
        "id": manifest.train_ids or manifest.test_ids,
        "target": manifest.task.targets,
        "task": str(manifest.task),
        "classes": manifest.task.classes,
        "metric": manifest.metric,
        "greater_is_better": artifacts.metric.greater_is_better,
        "folds": manifest.fold_count,
        "fold_scheme": manifest.scheme,
        "split": manifest.split and manifest.split.to_json(),
        "by": manifest.reserved.get("by"),
        "empty_cells": manifest.empty_cells,
        "submission_layout": str(manifest.submission_format) or "a row for each test row",
        "submission_columns": manifest.submission_format.header,
    }


def summary_table(summary: pd.DataFrame, metric: str, most: int | None = None) -> Table:
    shown, style = summary[:most], score_format(summary["score"][:most])
    header = ("model", metric, "fold std", "seconds", "status", "note")[: 6 if shown["note"].str.len().any() else 5]
    rows = [
        (
            row.name,
            number(row.score, style),
            number(row.fold_std, style),
            number(row.seconds, ".1f"),
            _with_kept_size(row.status, row.kept_bytes),
            row.note,
        )
        for row in shown.itertuples()
    ]
    none = "No models. Run `train`, `add`, or a script that saves one."
    if rows:
        note = _hidden(len(summary) - len(shown), "model")
    else:
        note = none
    return Table(header, [row[: len(header)] for row in rows], (1, 2, 3), note)


def _with_kept_size(status: str, size: int) -> str:
    if not size:
        return status
    return f"{status}, kept ({max(size / 1e6, 0.1):,.1f} MB)"


def trained_table(results: pd.DataFrame, metric: str) -> Table:
    style = score_format(results["score"])
    rows = [
        (row.name, number(row.score, style), number(row.seconds, ".1f"), row.status) for row in results.itertuples()
    ]
    return Table(("model", metric, "seconds", "status"), rows, (1, 2))


def added_tables(outcomes: pd.DataFrame, metric: str) -> list[Table]:
    taken, skipped = (outcomes[(outcomes["status"] == "skipped") == flag] for flag in (False, True))
    style = score_format(taken["score"].astype(float))
    rows = [(row.name, number(row.score, style), row.status, f"{row.source} {row.note}") for row in taken.itertuples()]
    return [
        Table(("model", metric, "status", "from"), rows, (1,)),
        Table((), [("skipped", note) for note in skipped["note"]]),
    ]


def gain_in_words(gain: Gain, score: float, style: str) -> str:
    """The difference of the two scores as they are printed, so that the three figures agree."""
    size = abs(float(f"{score:{style}}") - float(f"{gain.model_score:{style}}"))
    value = -size if gain.value < 0 else size
    return f"{value or 0.0:+{style}} ± {gain.margin:{style}} (95%): {gain.verdict}"


def models_table(
    models: Sequence[str],
    weights: Mapping[str, float] | None,
    metric: str,
    scores: Mapping[str, float] | None = None,
    drop_one: Mapping[str, float] | None = None,
    most: int = MAX_ROWS,
) -> Table:
    """The models that matter most: by weight if there are weights, and otherwise by score."""
    names = list(scores or models)
    if weights is not None:
        names = sorted(names, key=lambda name: -abs(weights[name]))
    names = names[:most]
    style = score_format([] if scores is None else [scores[name] for name in names])
    columns = {"weight": (weights, ".4f"), metric: (scores, style), "loss if dropped": (drop_one, "+.3%")}
    given = {title: (values, form) for title, (values, form) in columns.items() if values is not None}
    rows = [(name, *(number(values[name], form) for values, form in given.values())) for name in names]
    return Table(("model", *given), rows, range(1, len(given) + 1), _hidden(len(models) - len(names), "model"))


def left_out_table(left_out: Mapping[str, str], most: int | None = None) -> Table:
    rows = list(left_out.items())[:most]
    return Table(("left out", "why"), rows, note=_hidden(len(left_out) - len(rows), "model"))


def comparison_table(compared: pd.DataFrame, metric: str) -> Table:
    style = score_format(compared["score"])
    rows = [
        (
            str(row.Index),
            number(row.score, style),
            "" if pd.isna(row.margin) else f"{row.gain:+{style}} ± {row.margin:{style}}",
            number(row.models, "d"),
            number(row.seconds, ".2f"),
        )
        for row in compared.itertuples()
    ]
    note = "Differences inside the error bars are noise. Picking the top row afterwards flatters its score."
    return Table(("method", f"CV {metric}", "gain (95%)", "models", "seconds"), rows, range(1, 5), note)


def pair_tables(
    gain: Gain,
    name: str,
    score: float,
    metric: str,
    fold_gains: Mapping[int, float],
    differences: Mapping[str, tuple[object, object]],
) -> list[Table]:
    style, won = score_format([score, gain.model_score]), sum(value > 0 for value in fold_gains.values())
    by_fold = "  ".join(f"{fold}: {value:+{style}}" for fold, value in fold_gains.items())
    rows = [
        (f"CV {metric}", f"{number(score, style)} {name}"),
        ("", f"{number(gain.model_score, style)} {gain.model}"),
        ("gain", gain_in_words(gain, score, style)),
        ("folds won", f"{won} of {len(fold_gains)} ({by_fold})"),
    ]
    note = "The interval covers the luck of the rows, not of the seed. To see that, compare two seeds of one model."
    differing = [(key, *map(_setting, pair)) for key, pair in differences.items()]
    lead = sentence(_pair_verdict(gain, name))
    return [lead, Table((), rows, note=note), Table(("differs in", name, gain.model), differing)]


def _pair_verdict(gain: Gain, name: str) -> str:
    if gain.within_noise:
        return f"{name!r} and {gain.model!r} are too close to call."
    if gain.value > 0:
        return f"{name!r} is better than {gain.model!r}."
    return f"{name!r} is worse than {gain.model!r}."


def _setting(value: object) -> str:
    text = ""
    if value is not None:
        text = format_list(value, 6) if isinstance(value, list) else str(value)
    if len(text) <= LONGEST_SETTING:
        return text
    return f"{text[: LONGEST_SETTING - 3]}..."
