"""A competition's blend, from discovery to test predictions, and its check."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from kaggle_blend.blending.evaluation import evaluation_of
from kaggle_blend.blending.fitted_blend import CompetitionOrigin, FittedBlend, TestPredictions
from kaggle_blend.blending.fold_tests import blend_fold_tests
from kaggle_blend.blending.original_columns import named_features, picked_features
from kaggle_blend.blending.predictor import Predictor
from kaggle_blend.catalog.catalog import Catalog, matching
from kaggle_blend.catalog.load_and_audit import AuditedModels, load_and_audit
from kaggle_blend.catalog.replayable import lower_levels, summarize_inputs, why_no_replay
from kaggle_blend.ensemble.candidates import fit_supported
from kaggle_blend.ensemble.dataset import OOFDataset
from kaggle_blend.ensemble.methods.fixed import Fixed
from kaggle_blend.ensemble.methods.registry import method_of
from kaggle_blend.errors import BlendError, BlendNotice, format_list, pluralize, warn
from kaggle_blend.findings import Finding
from kaggle_blend.postprocess.bounds import for_test_rows
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.model_info import ModelInfo

MAX_WARNINGS = 20
# Raises if the data has changed under the models with these footers.
DataCheck = Callable[[CompetitionData, Mapping[str, ModelInfo]], None]
_warned_of_folds: WeakKeyDictionary[CompetitionData, set[str | None]] = WeakKeyDictionary()


def blend_competition(
    data: CompetitionData,
    method: Any,
    models: Sequence[str],
    exclude: Sequence[str],
    keep: Sequence[str],
    features: Sequence[str],
    strict: bool,
    check_data: DataCheck,
) -> FittedBlend:
    artifacts, chosen = data.artifacts, method_of(method)
    artifacts.check_metric()
    chosen.check(artifacts.metric, artifacts.truth)
    if features:
        chosen.check_learner()
    train_features, test_features = named_features(data, features)
    catalog = Catalog.read(artifacts)
    if isinstance(chosen, Fixed):
        models = [*models, *(name for name in chosen.weights if name in catalog.blends)]
    names = catalog.select(models, exclude)
    check_data(data, _footers(catalog, set(names) - set(matching(keep, names)[0])))

    audited = load_and_audit(
        catalog, names, keep, chosen.tags.is_meta_learner, chosen.tags.scale_invariant, may_cache=True
    )
    dataset = _usable(audited, strict)
    _warn_of(audited.findings, _warned_of_folds.setdefault(data, set()))
    if chosen.tags.picks_features and not features:
        train_features, test_features = picked_features(data, dataset)
    dataset.features, dataset.ordinal_features = train_features, chosen.tags.picks_features
    fit = fit_supported(dataset, chosen)
    sources = {name: catalog.sources[name] for name in dataset.names}
    below = lower_levels(catalog, fit.recipe.used)
    manifest = artifacts.manifest
    origin = CompetitionOrigin(
        data=data,
        findings=audited.findings,
        parents={name: source.info.digest for name, source in sources.items()},
        why_not_saved=why_no_replay(catalog, fit.recipe, below),
    )
    if untested := [name for name in fit.recipe.used if not sources[name].info.has_test]:
        why = "this competition has no test rows"
        if artifacts.has_test:
            why = f"{format_list(untested, 3)} has no test predictions"
        cure = "Save the blend, and replay it on fresh predictions with kb.load_blend."
        origin = replace(origin, why_no_test=f"There is no submission to write, because {why}. {cure}")
    else:
        output = fit.recipe.output(
            lambda name, columns: sources[name].read_test(columns),
            test_features,
            artifacts.test_units,
            audited.linked_test,
        )
        if artifacts.test_is_real:
            rule = for_test_rows(fit.recipe.rule, output, artifacts.folds.in_time_order)
            fit = replace(fit, recipe=replace(fit.recipe, rule=rule))
        by_fold = partial(blend_fold_tests, artifacts, fit, chosen, sources, test_features)
        origin = replace(origin, test=TestPredictions(output, fit.recipe.as_model(output), by_fold))
    predictor = Predictor(
        fit.recipe,
        manifest.submission_format.row_ids(manifest.test_ids),
        below,
        lambda: summarize_inputs(dataset, fit.recipe, sources, manifest.fold_count),
    )
    return FittedBlend(predictor, evaluation_of(fit), origin)


def _footers(catalog: Catalog, names: Collection[str]) -> dict[str, ModelInfo]:
    """With those of the models that saved blends among them rest on."""
    footers: dict[str, ModelInfo] = {}
    waiting = set(names)
    while waiting := waiting & (catalog.sources.keys() - footers.keys()):
        footers |= {name: catalog.sources[name].info for name in sorted(waiting)}
        waiting = {parent for name in waiting for parent in footers[name].parents}
    return footers


def _usable(audited: AuditedModels, strict: bool) -> OOFDataset:
    findings = audited.findings
    if strict and findings:
        raise BlendError(
            f"Stopped by strict=True (--strict) at {pluralize(len(findings), 'finding')}. {_some(findings)}"
        )
    if audited.dataset is None:
        raise BlendError(f"No model is usable. {_some(findings)}")
    return audited.dataset


def _warn_of(findings: Sequence[Finding], on_other_folds: set[str | None]) -> None:
    """Other folds are a lasting trait of a model, so they get one warning for all, and none that was given before."""
    names = [finding.model for finding in findings if finding.code == "other-folds"]
    if new := [name for name in names if name not in on_other_folds]:
        warn(
            f"{pluralize(len(new), 'model')} ({format_list(new, 12)}) came from other folds than this competition's, "
            "which can flatter a blend's score a little. To be exact, train over comp.split(). [other-folds]"
        )
        on_other_folds.update(new)
    findings = [finding for finding in findings if finding.code != "other-folds"]
    for finding in findings[:MAX_WARNINGS]:
        message = f"{finding.message} [{finding.code}]"
        if finding.action == "repaired":
            warn(f"Repaired: {message}", BlendNotice)
        elif finding.action == "warning":
            warn(message)
        else:
            warn(f"{finding.action.capitalize()}: {message}")
    if len(findings) > MAX_WARNINGS:
        left_out = sum(finding.action == "left out" for finding in findings[MAX_WARNINGS:])
        warn(
            f"There are {len(findings) - MAX_WARNINGS} more findings, of which {left_out} leave a model out. "
            "`check` lists all."
        )


def _some(findings: Sequence[Finding]) -> str:
    return " ".join(finding.message for finding in findings[:3]) + (" `check` lists the rest." if findings[3:] else "")


def check_competition(data: CompetitionData, submission: Path | None, check_data: DataCheck) -> list[Finding]:
    from kaggle_blend.blending.check_submission import check_submission

    artifacts = data.artifacts
    if submission is not None:
        data.check_submission_files()
        return check_submission(submission, artifacts)
    catalog = Catalog.read(artifacts)
    audited = load_and_audit(catalog, [name for name in catalog.names if name not in catalog.blends])
    findings = audited.findings + [fault for fault in catalog.faults if fault.model in catalog.blends]
    for name in sorted(catalog.blends & set(catalog.sources)):
        findings += catalog.stale(name)
    try:
        check_data(data, _footers(catalog, catalog.names))
        data.check_submission_files()
    except BlendError as error:
        findings.append(Finding("changed-data", None, str(error), "error"))
    if audited.dataset is None:
        findings.append(
            Finding("no-models", None, "There is no usable model to blend. Train, save or add one.", "error")
        )
    return findings
