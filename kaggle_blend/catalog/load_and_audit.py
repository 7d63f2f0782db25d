"""From the catalog to an audited dataset: each model is read once, judged, and kept or left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kaggle_blend.catalog.audit import Audit
from kaggle_blend.catalog.blend_inputs import BlendInputs
from kaggle_blend.catalog.catalog import Catalog, matching
from kaggle_blend.catalog.lineage import overlapping_blends
from kaggle_blend.ensemble.dataset import OOFDataset, matrix_type
from kaggle_blend.ensemble.memory import check_memory
from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.findings import Finding
from kaggle_blend.store import model_info
from kaggle_blend.store.models import ModelSource


@dataclass(frozen=True)
class AuditedModels:
    """`dataset` is None if no model is usable. `linked_test` has what the cache holds for `Recipe.output`."""

    dataset: OOFDataset | None
    findings: list[Finding]
    linked_test: Mapping[str, np.ndarray] = field(default_factory=dict)


def load_and_audit(
    catalog: Catalog,
    names: Sequence[str],
    keep: Sequence[str] = (),
    meta_learner: bool = False,
    any_scale: bool = False,
    may_cache: bool = False,
) -> AuditedModels:
    """`any_scale` is for a method that uses only the order of each model's predictions.

    Models whose test predictions are repaired take their own places in the catalog.
    """
    artifacts = catalog.artifacts
    kept, unmatched = matching(keep, names)
    if unmatched:
        raise BlendError(
            f"keep= (--keep) {format_list(unmatched)} matches none of the models to blend ({format_list(names)})."
        )
    findings = [fault for fault in catalog.faults if fault.model in names]
    sources = [catalog.sources[name] for name in names if name in catalog.sources]
    # Files that could not be read say nothing against a model of the same name that could.
    findings = [replace(f, action="warning") if f.model in catalog.sources else f for f in findings]
    if not sources:
        return AuditedModels(None, findings)
    audit = Audit(artifacts, sources, kept, any_scale)
    prediction = audit.sampler.prediction
    (order, bounds), dtype = artifacts.folds.sorted_rows(), matrix_type(len(sources), artifacts.truth, prediction)
    check_memory((len(sources), prediction.width, len(order)), dtype.itemsize, meta_learner)
    inputs = BlendInputs(audit, order, dtype, may_cache)

    def load_oof(name: str) -> np.ndarray:
        return catalog.sources[name].read().oof

    usable = audit.run(inputs.load, lambda name: load_oof(name) if name in inputs.rescalings else inputs.oof[name])
    findings += audit.findings + [finding for source in sources for finding in _on_record(catalog, source)]
    catalog.sources.update(audit.repaired)
    if not usable:
        return AuditedModels(None, findings)
    infos = {name: catalog.sources[name].info for name in usable}
    late = max(info["first_fold"] for info in infos.values())
    start = bounds[late]
    matrix = inputs.matrix(usable, start)
    order = order[start:]
    bounds = bounds[late:] - start
    dataset = OOFDataset(
        list(infos), matrix, artifacts.truth.take(order), artifacts.folds, order, bounds, artifacts.metric, prediction
    )
    dataset.load_oof = load_oof
    dataset.overlapping_blends = overlapping_blends(catalog, dataset.names)
    dataset.rescalings = {name: inputs.rescalings[name] for name in usable if name in inputs.rescalings}
    dataset.prepare()
    if not late:
        dataset.known_scores = {
            name: info["score"] for name, info in infos.items() if model_info.scores_hold(artifacts, info)
        }
    linked_test = {name: test for name, test in inputs.linked_test.items() if name not in audit.repaired}
    return AuditedModels(dataset, findings, linked_test)


def _on_record(catalog: Catalog, source: ModelSource) -> list[Finding]:
    """Warnings that concern only a blend."""
    info, name = source.info, source.name
    findings = catalog.stale(name)
    if info["first_fold"] and name not in catalog.blends:
        message = f"{name!r} starts at fold {info['first_fold']}, so the blend learns from the later folds only."
        findings.append(Finding("late-start", name, message, "warning"))
    return findings
