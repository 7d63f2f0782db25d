"""From the catalogue to an audited panel: each model is read once, judged, and kept or left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.audit.glimpse import Glimpse
from kaggle_blend.blending.matrix import Owned
from kaggle_blend.blending.memory import require_memory
from kaggle_blend.blending.panel import Panel, fill, matrix_type
from kaggle_blend.errors import BlendError, listed
from kaggle_blend.finding import Finding
from kaggle_blend.store import footers
from kaggle_blend.store.models import Source
from kaggle_blend.workflows.auditing import Audit
from kaggle_blend.workflows.catalogue import Catalogue, matching


@dataclass(frozen=True)
class Gathered:
    """`panel` is None if no model is usable."""

    panel: Panel | None
    findings: list[Finding]


def gather(
    catalogue: Catalogue,
    names: Sequence[str],
    keep: Sequence[str] = (),
    meta_learner: bool = False,
    any_scale: bool = False,
) -> Gathered:
    """`any_scale` is for a method that uses only the order of each model's predictions."""
    artifacts = catalogue.artifacts
    kept, unmatched = matching(keep, names)
    if unmatched:
        raise BlendError(f"--keep {listed(unmatched)} matches none of the models to blend ({listed(names)}).")
    findings = [fault for fault in catalogue.faults if fault.model in names]
    sources = [catalogue.sources[name] for name in names if name in catalogue.sources]
    # Files that could not be read say nothing against a model of the same name that could.
    findings = [replace(f, action="warning") if f.model in catalogue.sources else f for f in findings]
    if not sources:
        return Gathered(None, findings)
    audit = Audit(artifacts, sources, kept, any_scale)
    space = audit.viewer.space
    (order, bounds), dtype = artifacts.folds.sorted_rows(), matrix_type(len(sources), artifacts.truth, space)
    require_memory(shape := (len(sources), space.width, len(order)), dtype.itemsize, meta_learner)
    values = np.empty(shape, dtype)
    places = {source.name: place for place, source in enumerate(sources)}

    def load(source: Source) -> Glimpse:
        arrays, seen = audit.read(source)
        fill(values[places[source.name]], space.encode(arrays.oof), order)
        return seen

    usable = audit.run(load, lambda name: values[places[name]])
    findings += audit.findings + [finding for source in sources for finding in _on_record(catalogue, source)]
    if not usable:
        return Gathered(None, findings)
    infos = {name: catalogue.sources[name].info for name in usable}
    # The models that stay move up over those that go, so that no second matrix is needed.
    for place, name in enumerate(infos):
        if place != places[name]:
            values[place] = values[places[name]]
    late = max(info["first_fold"] for info in infos.values())
    start = bounds[late]
    matrix = Owned(values[: len(infos), :, start:])
    order = order[start:]
    bounds = bounds[late:] - start
    panel = Panel(
        list(infos), matrix, artifacts.truth.take(order), artifacts.folds, order, bounds, artifacts.metric, space
    )
    panel.load_oof = lambda name: catalogue.sources[name].read().oof
    if not late:
        panel.known_scores = {
            name: info["score"] for name, info in infos.items() if footers.scores_hold(artifacts, info)
        }
    return Gathered(panel, findings)


def _on_record(catalogue: Catalogue, source: Source) -> list[Finding]:
    """Warnings that concern only a blend."""
    info, name = source.info, source.name
    findings = catalogue.stale(name)
    if info["first_fold"] and name not in catalogue.blends:
        message = f"{name!r} starts at fold {info['first_fold']}, so the blend learns from the later folds only."
        findings.append(Finding("late-start", name, message, "warning"))
    return findings
