"""Which models stay and which are left out. `blend`, `check` and `models` all ask here, so they agree."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from kaggle_blend.audit.drift import Drift
from kaggle_blend.audit.duplicates import find_copies
from kaggle_blend.audit.encoded_models import EncodedModels, has_a_stark_edge
from kaggle_blend.audit.mending import Mender
from kaggle_blend.audit.peers import check_against_peers
from kaggle_blend.audit.public_scores import by_public_scores
from kaggle_blend.audit.sample import PredictionSample, RowSampler
from kaggle_blend.audit.single_model import check_model
from kaggle_blend.audit.stored_sample import sample_cache, sample_in
from kaggle_blend.audit.validation import check_valid
from kaggle_blend.findings import Finding, InputError
from kaggle_blend.parallel import single_threaded_blas, thread_map
from kaggle_blend.progress import progress
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.models import ModelSource, PredictionSet, StoredModel


class Audit:
    """`kept` models stay whatever is judged of them. With `any_scale`, only the order of predictions matters.

    `repaired` has the models whose test predictions were mended, which must be read in place of their sources.
    """

    def __init__(
        self, artifacts: Artifacts, sources: Sequence[ModelSource], kept: Collection[str] = (), any_scale: bool = False
    ) -> None:
        self.artifacts, self.sources, self.kept, self.any_scale = artifacts, sources, kept, any_scale
        width = min(len(source.info["columns"]) for source in sources)
        self.sampler = RowSampler(artifacts, artifacts.task.prediction.for_width(width))
        self.needs_test = artifacts.test_is_real and any(source.info.has_test for source in sources)
        self.findings: list[Finding] = []
        self.repaired: dict[str, ModelSource] = {}
        self._samples: list[PredictionSample] = []
        artifacts.train_rows, artifacts.test_rows  # noqa: B018  Read once, before the threads ask for them.

    def read(self, source: ModelSource) -> tuple[PredictionSet, PredictionSample]:
        arrays = source.read()
        check_valid(source.name, arrays, self.artifacts)
        return arrays, self.sampler.row_sample(source.name, arrays, source.info)

    def run(self, load: Callable[[ModelSource], PredictionSample], in_full: Callable[[str], np.ndarray]) -> list[str]:
        """Return the names that stay. `in_full` gives all of a loaded model's OOF predictions."""
        with single_threaded_blas(), progress("reading", len(self.sources)) as advance:
            for sample, found in thread_map(lambda source: self._alone(source, load), self.sources):
                self._samples += [sample] if sample else []
                (self._add if sample else self.findings.extend)(found)
                advance()
            if not self._standing():
                # Models of hard labels are poor inputs, but better than none.
                self.findings = [replace(f, action="warning") if f.code == "hard-labels" else f for f in self.findings]
            if self._standing():
                self._together()
            self._add(find_copies(self._standing(), in_full))
        return [sample.name for sample in self._standing()]

    def _together(self) -> None:
        """Whatever can be judged without peers comes first, since most of them may share a mistake."""
        sources, drift = {source.name: source for source in self.sources}, Drift(self.sampler)
        if drift.is_put_off and has_a_stark_edge(self._standing(), self.sampler):
            drift.features_in_doubt()
        encoded = EncodedModels(self.sampler, drift.features, sources)
        self._add(encoded.findings(self._standing()))
        count = len(self.findings)
        self._add(by_public_scores(self.artifacts, {one.name: sources[one.name] for one in self._standing()}))
        mender = Mender(self.sampler, drift, sources, self.kept)
        for check in (mender.by_yardstick, mender.by_wild_rows):
            self._add(check(self._standing()))
            self._samples = [mender.repaired.get(sample.name, sample) for sample in self._samples]
        self.repaired = {name: mender.sources[name] for name in mender.repaired}
        said = {(finding.model, finding.code) for finding in self.findings if finding.action == "warning"}
        found = check_against_peers(self._standing(), self.sampler, drift, mender.confirmed)
        self._add(one for one in found if one.action != "warning" or (one.model, one.code) not in said)
        if any(finding.action == "left out" for finding in self.findings[count:]):
            # A model that has gone since may have hidden another's edge.
            self._add(encoded.findings(self._standing()))

    def _alone(
        self, source: ModelSource, load: Callable[[ModelSource], PredictionSample]
    ) -> tuple[PredictionSample | None, list[Finding]]:
        info, name = source.info, source.name
        try:
            sample = load(source)
        except InputError as error:
            return None, [error.about(name)]
        if sample.facts.not_probabilities and not self.any_scale:
            return None, [Finding("not-probabilities", name, sample.facts.not_probabilities)]
        found = check_model(sample, self.sampler)
        found += [replace(repair, model=name) for repair in info.repairs]
        if info.on_other_folds(self.artifacts):
            found.append(self._other_folds(source))
        if sample.facts.any_scale and self.sampler.prediction.holds_probabilities and not self.any_scale:
            message = f"{name!r} holds scores and not probabilities. Only their order counts, so they are rescaled."
            found.append(Finding("rescaled", name, message, "warning"))
        if self.needs_test and not info.has_test:
            found.append(Finding("no-test", name, f"{name!r} has no test predictions. Save it again with them."))
        return sample, found

    def _other_folds(self, source: ModelSource) -> Finding:
        # Only folds that keep groups or time apart can be broken, and the others need no second reading.
        can_break = self.artifacts.truth.groups is not None or self.artifacts.folds.in_time_order
        numbers = source.read().folds if can_break else None
        return other_folds_finding(self.artifacts, source.name, numbers)

    def _standing(self) -> list[PredictionSample]:
        out = {finding.model for finding in self.findings if finding.action == "left out"}
        return [sample for sample in self._samples if sample.name not in out]

    def _add(self, judgements: Iterable[Finding]) -> None:
        for finding in judgements:
            if self.any_scale and finding.code == "test-scale" and finding.action != "repaired":
                continue
            if finding.model in self.kept and finding.action == "left out":
                finding = replace(finding, action="warning", message=f"{finding.message} It is kept, as you asked.")
            self.findings.append(finding)


def other_folds_finding(artifacts: Artifacts, name: str, numbers: np.ndarray | None) -> Finding:
    """`numbers` are the model's folds, if they are known."""
    if numbers is not None:
        from kaggle_blend.catalog.own_folds import leak_in_folds

        if leak := leak_in_folds(artifacts, numbers):
            message = f"{name!r} has folds that {leak}, so its score is flattered. Make it again over comp.split()."
            return Finding("leak", name, message)
    message = (
        f"{name!r} was made on other folds than this competition's, which can flatter a blend's score a little. "
        "It stays; to be exact, make it again over comp.split()."
    )
    return Finding("other-folds", name, message, "warning")


def audit_of(artifacts: Artifacts, sources: Sequence[ModelSource]) -> Audit:
    """As a blend of all `sources` would run it, but from samples where there are any."""
    audit, by_name = Audit(artifacts, sources), {source.name: source for source in sources}
    cache = sample_cache(audit.sampler)

    def load(source: ModelSource) -> PredictionSample:
        entry = None
        if isinstance(source, StoredModel):
            entry = cache.read(source.file)
        if entry:
            return sample_in(entry, source.name, audit.sampler)
        return audit.read(source)[1]

    audit.run(load, lambda name: audit.sampler.prediction.encode(by_name[name].read().oof))
    return audit


def left_out_of(artifacts: Artifacts, sources: Sequence[ModelSource]) -> dict[str | None, str]:
    """The code for which a blend of all `sources` would leave each one out."""
    findings = audit_of(artifacts, sources).findings if sources else []
    return {finding.model: finding.code for finding in reversed(findings) if finding.action == "left out"}
