"""From the catalogue to an audited panel: each model is read once, judged, and kept or left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.audit.alone import judge_alone, other_folds_finding
from kaggle_blend.audit.copies import find_copies
from kaggle_blend.audit.glimpse import Glimpse, Viewer
from kaggle_blend.audit.peers import judge_among_peers
from kaggle_blend.audit.validity import require_valid
from kaggle_blend.blending.matrix import Owned
from kaggle_blend.blending.memory import require_memory
from kaggle_blend.blending.panel import Panel, fill, matrix_type
from kaggle_blend.errors import BlendError, listed
from kaggle_blend.finding import Fault, Finding
from kaggle_blend.progress import progress
from kaggle_blend.store import footers
from kaggle_blend.store.models import Source
from kaggle_blend.threads import in_threads, single_threaded_blas
from kaggle_blend.workflows.catalogue import Catalogue, matching


@dataclass(frozen=True)
class Gathered:
    """`panel` is None if no model is usable."""

    panel: Panel | None
    findings: list[Finding]


def gather(
    catalogue: Catalogue, names: Sequence[str], keep: Sequence[str] = (), meta_learner: bool = False
) -> Gathered:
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
    space = artifacts.metric.space(artifacts.task, min(len(source.info["columns"]) for source in sources))
    (order, bounds), dtype = artifacts.folds.sorted_rows(), matrix_type(len(sources), artifacts.truth, space)
    require_memory(shape := (len(sources), space.width, len(order)), dtype.itemsize, meta_learner)
    values = np.empty(shape, dtype)
    places = {source.name: place for place, source in enumerate(sources)}
    viewer = Viewer(artifacts, space)
    glimpses: list[Glimpse] = []
    needs_test = artifacts.test_is_real and any("test" in source.info["parts"] for source in sources)
    artifacts.train_rows, artifacts.test_rows  # noqa: B018  Read once, before the threads ask for them.

    def load(model: int) -> tuple[Glimpse | None, list[Finding]]:
        source = sources[model]
        try:
            arrays = source.read()
            require_valid(source.name, arrays, artifacts)
        except Fault as fault:
            return None, [fault.about(source.name)]
        fill(values[model], space.encode(arrays.oof), order)
        seen = viewer.glimpse(source.name, arrays)
        found = judge_alone(seen, arrays, viewer) + _on_record(catalogue, source)
        if needs_test and arrays.test is None:
            found.append(
                Finding("no-test", source.name, f"{source.name!r} has no test predictions. Save it again with them.")
            )
        return seen, found

    def standing() -> list[Glimpse]:
        out = {finding.model for finding in findings if finding.action == "left out"}
        return [seen for seen in glimpses if seen.name not in out]

    def add(judgements: Sequence[Finding]) -> None:
        findings.extend(_overruled(f) if f.model in kept and f.action == "left out" else f for f in judgements)

    with single_threaded_blas(), progress("reading", len(sources)) as advance:
        for seen, found in in_threads(load, range(len(sources))):
            glimpses += [seen] if seen else []
            (add if seen else findings.extend)(found)
            advance()
        if not standing():
            # Models of hard labels are poor inputs, but better than none.
            findings[:] = [replace(f, action="warning") if f.code == "hard-labels" else f for f in findings]
        add(judge_among_peers(standing(), viewer))
        add(list(find_copies(standing(), lambda name: values[places[name]])))
    if not standing():
        return Gathered(None, findings)
    infos = {seen.name: catalogue.sources[seen.name].info for seen in standing()}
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
    if not late and artifacts.manifest.custom is None:
        panel.known_scores = {
            name: info["score"] for name, info in infos.items() if footers.scores_hold(artifacts, info)
        }
    return Gathered(panel, findings)


def _overruled(finding: Finding) -> Finding:
    return replace(finding, action="warning", message=f"{finding.message} It is kept, as you asked.")


def _on_record(catalogue: Catalogue, source: Source) -> list[Finding]:
    """What the model's footer already says."""
    info, name, ours = source.info, source.name, catalogue.artifacts.manifest.fingerprints
    findings = [replace(Finding(**note), model=name) for note in info.get("notes", ())] + catalogue.stale(name)
    if info["own_folds"] or info.get("other_folds") or info.get("fingerprints", ours)["folds"] != ours["folds"]:
        findings.append(other_folds_finding(name))
    if info["first_fold"] and name not in catalogue.blends:
        message = f"{name!r} starts at fold {info['first_fold']}, so the blend learns from the later folds only."
        findings.append(Finding("late-start", name, message, "warning"))
    return findings
