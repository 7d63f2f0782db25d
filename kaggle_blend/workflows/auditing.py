"""Which models stay and which are left out. `blend`, `check` and `models` all ask here, so they agree."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from kaggle_blend.audit.alone import check_model, other_folds_finding
from kaggle_blend.audit.copies import find_copies
from kaggle_blend.audit.glimpse import Glimpse, Viewer
from kaggle_blend.audit.peers import judge_among_peers
from kaggle_blend.audit.samples import read_sample
from kaggle_blend.audit.validity import require_valid
from kaggle_blend.finding import Fault, Finding
from kaggle_blend.progress import progress
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.models import Arrays, Source, StoredModel
from kaggle_blend.threads import in_threads, single_threaded_blas


class Audit:
    """`kept` models stay whatever is judged of them. With `any_scale`, only the order of predictions matters."""

    def __init__(
        self, artifacts: Artifacts, sources: Sequence[Source], kept: Collection[str] = (), any_scale: bool = False
    ) -> None:
        self.artifacts, self.sources, self.kept, self.any_scale = artifacts, sources, kept, any_scale
        width = min(len(source.info["columns"]) for source in sources)
        self.viewer = Viewer(artifacts, artifacts.metric.space(artifacts.task, width))
        self.needs_test = artifacts.test_is_real and any("test" in source.info["parts"] for source in sources)
        self.findings: list[Finding] = []
        self._glimpses: list[Glimpse] = []
        artifacts.train_rows, artifacts.test_rows  # noqa: B018  Read once, before the threads ask for them.

    def read(self, source: Source) -> tuple[Arrays, Glimpse]:
        arrays = source.read()
        require_valid(source.name, arrays, self.artifacts)
        return arrays, self.viewer.glimpse(source.name, arrays, source.info)

    def run(self, load: Callable[[Source], Glimpse], in_full: Callable[[str], np.ndarray]) -> list[str]:
        """Return the names that stay. `in_full` gives all of a loaded model's OOF predictions."""
        with single_threaded_blas(), progress("reading", len(self.sources)) as advance:
            for seen, found in in_threads(lambda source: self._alone(source, load), self.sources):
                self._glimpses += [seen] if seen else []
                (self._add if seen else self.findings.extend)(found)
                advance()
            if not self._standing():
                # Models of hard labels are poor inputs, but better than none.
                self.findings = [replace(f, action="warning") if f.code == "hard-labels" else f for f in self.findings]
            self._add(judge_among_peers(self._standing(), self.viewer))
            self._add(find_copies(self._standing(), in_full))
        return [seen.name for seen in self._standing()]

    def _alone(self, source: Source, load: Callable[[Source], Glimpse]) -> tuple[Glimpse | None, list[Finding]]:
        info, name, ours = source.info, source.name, self.artifacts.manifest.fingerprints
        try:
            seen = load(source)
        except Fault as fault:
            return None, [fault.about(name)]
        if seen.not_probabilities and not self.any_scale:
            return None, [Finding("not-probabilities", name, seen.not_probabilities)]
        found = check_model(seen, self.viewer)
        found += [replace(Finding(**note), model=name) for note in info.get("notes", ())]
        if info["own_folds"] or info.get("other_folds") or info.get("fingerprints", ours)["folds"] != ours["folds"]:
            found.append(other_folds_finding(name))
        if self.needs_test and "test" not in info["parts"]:
            found.append(Finding("no-test", name, f"{name!r} has no test predictions. Save it again with them."))
        return seen, found

    def _standing(self) -> list[Glimpse]:
        out = {finding.model for finding in self.findings if finding.action == "left out"}
        return [seen for seen in self._glimpses if seen.name not in out]

    def _add(self, judgements: Iterable[Finding]) -> None:
        for finding in judgements:
            if self.any_scale and finding.code == "test-scale":
                continue
            if finding.model in self.kept and finding.action == "left out":
                finding = replace(finding, action="warning", message=f"{finding.message} It is kept, as you asked.")
            self.findings.append(finding)


def left_out_of(artifacts: Artifacts, sources: Sequence[Source]) -> dict[str | None, str]:
    """The code for which a blend of all `sources` would leave each one out, read from samples where there are any."""
    if not sources:
        return {}
    audit, by_name = Audit(artifacts, sources), {source.name: source for source in sources}

    def load(source: Source) -> Glimpse:
        sample = read_sample(source.name, source.file, audit.viewer) if isinstance(source, StoredModel) else None
        return sample or audit.read(source)[1]

    audit.run(load, lambda name: audit.viewer.space.encode(by_name[name].read().oof))
    return {finding.model: finding.code for finding in reversed(audit.findings) if finding.action == "left out"}
