"""A competition's blend, from discovery to test predictions, and its check."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from kaggle_blend.audit.submission import check_submission
from kaggle_blend.blending.crossfit import fit_blend
from kaggle_blend.blending.methods.fixed import Fixed
from kaggle_blend.blending.methods.table import method_of
from kaggle_blend.blending.panel import Panel
from kaggle_blend.errors import BlendError, counted, listed, warn
from kaggle_blend.finding import Finding
from kaggle_blend.result import Blend, Setting, from_fit
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.data import Data
from kaggle_blend.store.sheets import find_column
from kaggle_blend.workflows.catalogue import Catalogue
from kaggle_blend.workflows.gathering import Gathered, gather
from kaggle_blend.workflows.replayable import lower_levels, summarize_inputs, why_no_replay

MOST_WARNINGS = 20


def blend_competition(
    data: Data,
    method: Any,
    models: Sequence[str],
    exclude: Sequence[str],
    keep: Sequence[str],
    features: Sequence[str],
    strict: bool,
) -> Blend:
    artifacts, chosen = data.artifacts, method_of(method)
    artifacts.require_metric()
    chosen.check(artifacts.metric, artifacts.truth)
    if features:
        chosen.require_learner()
    train_features, test_features = _features(data, features)
    catalogue = Catalogue.read(artifacts)
    if isinstance(chosen, Fixed):
        models = [*models, *(name for name in chosen.weights if name in catalogue.blends)]
    names = catalogue.select(models, exclude)
    gathered = gather(catalogue, names, keep, chosen.tags.is_meta_learner, any_scale=chosen.tags.scale_invariant)
    panel = _usable(gathered, strict)
    panel.features = train_features
    fit = fit_blend(panel, chosen)
    sources = {name: catalogue.sources[name] for name in panel.names}
    below = lower_levels(catalogue, fit.recipe.used)
    manifest = artifacts.manifest
    setting = Setting(
        manifest.form,
        data,
        manifest.test_ids or list(manifest.form.sources.values()),
        submission_rows=lambda: artifacts.submission_rows,
        why_not_saved=why_no_replay(catalogue, fit.recipe, below),
        findings=gathered.findings,
        parents={name: source.info["digest"] for name, source in sources.items()},
        below=below,
        summarize_inputs=lambda: summarize_inputs(panel, fit.recipe, sources, manifest.fold_count),
    )
    if untested := [name for name in fit.recipe.used if "test" not in sources[name].info["parts"]]:
        why = (
            f"{listed(untested, 3)} has no test predictions"
            if artifacts.has_test
            else "this competition has no test rows"
        )
        cure = "Save the blend, and replay it on fresh predictions with kb.load_blend."
        return from_fit(fit, replace(setting, why_no_test=f"There is no submission to write, because {why}. {cure}"))
    output = fit.recipe.output(lambda name, columns: sources[name].read_test(columns), test_features)
    return from_fit(fit, replace(setting, test_output=output))


def _features(data: Data, names: Sequence[str]) -> tuple[pd.DataFrame | None, pd.DataFrame | None]:
    if not names:
        return None, None
    train, test = data.train, data.frozen_test()
    usable = [name for name in train if name not in data.manifest.task.targets and (test is None or name in test)]
    found = [find_column(name, usable) for name in names]
    if not all(found):
        unknown = [name for name, column in zip(names, found, strict=True) if not column]
        raise BlendError(f"{listed(unknown)} cannot be a feature. Train and test share {listed(usable, 12)}.")
    return train[found], None if test is None else test[found]


def _usable(gathered: Gathered, strict: bool) -> Panel:
    findings = gathered.findings
    if strict and findings:
        raise BlendError(f"Stopped by --strict at {counted(len(findings), 'finding')}. {_some(findings)}")
    if gathered.panel is None:
        raise BlendError(f"No model is usable. {_some(findings)}")
    for finding in findings[:MOST_WARNINGS]:
        lead = "" if finding.action == "warning" else f"{finding.action.capitalize()}: "
        warn(f"{lead}{finding.message} [{finding.code}]")
    if len(findings) > MOST_WARNINGS:
        left_out = sum(finding.action == "left out" for finding in findings[MOST_WARNINGS:])
        warn(
            f"There are {len(findings) - MOST_WARNINGS} more findings, of which {left_out} leave a model out. "
            "`check` lists all."
        )
    return gathered.panel


def _some(findings: Sequence[Finding]) -> str:
    return " ".join(finding.message for finding in findings[:3]) + (" `check` lists the rest." if findings[3:] else "")


def check_competition(artifacts: Artifacts, submission: Path | None) -> list[Finding]:
    if submission is not None:
        return check_submission(submission, artifacts)
    catalogue = Catalogue.read(artifacts)
    gathered = gather(catalogue, [name for name in catalogue.names if name not in catalogue.blends])
    findings = gathered.findings + [fault for fault in catalogue.faults if fault.model in catalogue.blends]
    for name in sorted(catalogue.blends & set(catalogue.sources)):
        findings += catalogue.stale(name)
    if gathered.panel is None:
        findings.append(
            Finding("no-models", None, "There is no usable model to blend. Train, save or add one.", "error")
        )
    return findings
