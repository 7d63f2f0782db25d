"""Showing a blend: its printout, its plots and its page."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kaggle_blend.blending.fitted_blend import CompetitionOrigin, FittedBlend
from kaggle_blend.blending.keep_file import MADE, keeping_old_file
from kaggle_blend.errors import BlendError
from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.postprocess.rules import target_rules
from kaggle_blend.report import tables
from kaggle_blend.report.blend_score import details_table, score_table
from kaggle_blend.report.display import Table, number, score_format
from kaggle_blend.store.artifacts import BLENDS
from kaggle_blend.store.models import ModelStore

if TYPE_CHECKING:
    from kaggle_blend.report.html import Drawing
    from kaggle_blend.report.plots import PlotData

REPORT_ROWS = 40


def blend_tables(blend: FittedBlend) -> list[Table]:
    metric = blend.decision.metric
    if blend.shares:
        rows = [
            (metric, "no CV score: it holds submissions without OOF"),
            ("method", f"{blend.method}: {blend.shares.description}"),
        ]
        return [Table((), rows), tables.models_table(list(blend.shares.weights), blend.weights, metric)]
    recipe, evaluation = blend.require_predictor().recipe, blend.require_evaluation()
    if evaluation.has_gain:
        gain, scores = (evaluation.gain, evaluation.model_scores)
    else:
        gain, scores = (None, None)
    models = tables.models_table(recipe.names, blend.weights, metric, scores)
    if scores and str(recipe.rule) and evaluation.cross_fit[0].metric.rule_reads_output:
        models = replace(models, note=f"{models.note} Each is scored with a last step like the blend's.".strip())
    return [
        score_table(recipe, evaluation.score, evaluation.fit_score, gain),
        models,
        tables.left_out_table(blend.left_out, tables.MAX_ROWS),
    ]


def plot_data(blend: FittedBlend) -> PlotData:
    from kaggle_blend.report.plots import PlotData

    predictor, evaluation, test = blend.require_predictor(), blend.require_evaluation(), blend.origin.test
    output = test.output if test else None
    return PlotData(
        *evaluation.cross_fit,
        target_rules(predictor.recipe.rule)[0],
        predictor.weights,
        lambda: evaluation.drop_one,
        output,
    )


def plot_blend(blend: FittedBlend, kind: str, ax: Any) -> Any:
    from kaggle_blend.leaderboard.submissions import ledger_frame
    from kaggle_blend.report.leaderboard_plot import plot_leaderboard
    from kaggle_blend.report.plots import PLOTS, draw

    if kind in PLOTS:
        return draw(plot_data(blend), kind, ax)
    if kind != "leaderboard":
        raise BlendError(f"There is no plot {kind!r}. Choose from {', '.join(PLOTS)}, leaderboard.")
    if blend.origin.data is None:
        raise BlendError("This blend has no competition, and so no leaderboard. Make it with comp.blend().")
    return plot_leaderboard(ledger_frame(blend.origin.data.artifacts)[1], blend.decision.metric, ax)


def _leaderboard(blend: FittedBlend) -> tuple[list[Table], list[Drawing]]:
    from kaggle_blend.leaderboard.submissions import ledger_frame
    from kaggle_blend.report.leaderboard import ledger_tables
    from kaggle_blend.report.leaderboard_plot import plot_leaderboard

    if blend.origin.data is None:
        return [], []
    (frame, standings), metric = ledger_frame(blend.origin.data.artifacts), blend.decision.metric
    shown = []
    if len(frame):
        shown = ledger_tables(frame, standings, metric, REPORT_ROWS, with_dates=True)
    return shown, [partial(plot_leaderboard, standings, metric)] if standings.has_cv.any() else []


def _saved_blend_behind(blend: FittedBlend) -> FittedBlend:
    """A blend of one saved blend only hands that on, and it is the saved one that has members and findings."""
    from kaggle_blend.blending.replay import open_blend

    predictor, data = blend.require_predictor(), blend.origin.data
    name, *others = predictor.recipe.names
    is_handed_on = not others and all(combiner.lone_model is not None for combiner in predictor.recipe.combiners)
    if not (is_handed_on and isinstance(blend.origin, CompetitionOrigin) and data and name in predictor.below):
        return blend
    saved = open_blend(ModelStore(data.artifacts).path(name, BLENDS), None, None, data.artifacts.root)
    findings = [*saved.origin.findings, *blend.origin.findings]
    return replace(saved, origin=replace(saved.origin, data=data, findings=findings))


def write_report(blend: FittedBlend, path: str | Path) -> Path:
    from kaggle_blend.report.diagnosis_page import diagnosis_sections
    from kaggle_blend.report.html import render_page

    path = blend.origin.output_path(path)
    blend = _saved_blend_behind(blend)
    predictor, evaluation = blend.require_predictor(), blend.require_evaluation()
    recipe = predictor.recipe
    score, gain = evaluation.score, evaluation.gain
    headline = f"Blend: {recipe.metric} {number(score, score_format([score, gain.model_score]))}"
    answer = [table(recipe, score, evaluation.fit_score, gain) for table in (score_table, details_table)]
    scores, drop_one = evaluation.model_scores, evaluation.drop_one.to_dict()
    models = [tables.models_table(recipe.names, blend.weights, recipe.metric, scores, drop_one, REPORT_ROWS)]
    for name, lower in predictor.below.items():
        members = tables.models_table(lower.names, lower.weights(), lower.metric, most=REPORT_ROWS)
        models.append(replace(members, header=(f"model in {name}", *members.header[1:])))
    try:
        plots, why_not = plot_data(blend), ""
    except BlendError as error:
        # A loaded blend holds its tables, but not its inputs.
        plots, why_not = None, str(error)
    findings = tables.findings_table(blend.origin.findings)
    page = render_page(
        headline, answer, models, findings, plots, *_leaderboard(blend), why_not, diagnosis_sections(blend)
    )
    data = blend.origin.data
    with keeping_old_file(path, data.artifacts.root if data else None, MADE):
        atomic_write(path, [page.encode()])
    return path
