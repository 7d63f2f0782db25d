"""Showing a blend: its printout, its plots and its page."""

from pathlib import Path

from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.postprocess.rules import target_rules
from kaggle_blend.report import tables
from kaggle_blend.report.display import Table, number, score_format
from kaggle_blend.report.html import render_page
from kaggle_blend.report.plots import PlotData
from kaggle_blend.workflows.fitted_blend import FittedBlend

REPORT_ROWS = 40


def blend_tables(blend: FittedBlend) -> list[Table]:
    recipe, evaluation = blend.predictor.recipe, blend.evaluation
    gain, scores = (evaluation.gain, evaluation.model_scores) if evaluation.has_gain else (None, None)
    return [
        tables.answer_table(recipe, evaluation.score, evaluation.fit_score, gain),
        tables.models_table(recipe, blend.predictor.weights, scores),
        tables.left_out_table(blend.left_out, tables.MAX_ROWS),
    ]


def plot_data(blend: FittedBlend) -> PlotData:
    predictor, evaluation, test = blend.predictor, blend.evaluation, blend.origin.test
    output = test.output if test else None
    return PlotData(
        *evaluation.cross_fit,
        target_rules(predictor.recipe.rule)[0],
        predictor.weights,
        lambda: evaluation.drop_one,
        output,
    )


def write_report(blend: FittedBlend, path: str | Path) -> Path:
    path = blend.origin.output_path(path)
    recipe, evaluation = blend.predictor.recipe, blend.evaluation
    score, gain = evaluation.score, evaluation.gain
    headline = f"Blend: {recipe.metric} {number(score, score_format([score, gain.model_score]))}"
    answer = [tables.answer_table(recipe, score, evaluation.fit_score, gain)]
    models = tables.models_table(
        recipe, blend.predictor.weights, evaluation.model_scores, evaluation.drop_one, REPORT_ROWS
    )
    page = render_page(headline, answer, models, tables.findings_table(blend.origin.findings), plot_data(blend))
    atomic_write(path, [page.encode()])
    return path
