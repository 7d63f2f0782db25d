"""Mistakes that show beside other models.

An honest model stands in the same relation to its peers on test rows as on out-of-fold rows, apart
from the noise that averaging over folds removes. Each check measures one break in that.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain

from kaggle_blend.audit.consistency import check_consistency
from kaggle_blend.audit.drift import Drift
from kaggle_blend.audit.in_sample import in_sample_stacks
from kaggle_blend.audit.leakage import by_skill_alone, leaks
from kaggle_blend.audit.peer_group import PEERS_TO_JUDGE_LEAKS, PeerGroup
from kaggle_blend.audit.sample import PredictionSample, RowSampler, covered_by
from kaggle_blend.audit.scales import check_scales
from kaggle_blend.findings import Finding


def check_against_peers(
    samples: Sequence[PredictionSample], sampler: RowSampler, drift: Drift, confirmed: Container[str]
) -> list[Finding]:
    """At most one finding a model. The test rows of `confirmed` models are known to be in order."""
    if not samples:
        return []
    by_name = {sample.name: sample for sample in samples}

    def reviewed(findings: Iterable[Finding]) -> Iterator[Finding]:
        return (drift.review(finding, by_name[finding.model or ""]) for finding in findings)

    rows = covered_by(*samples)
    tested = [sample for sample in samples if sample.test is not None]
    found: dict[str | None, Finding] = {}
    if len(tested) > 1:
        group = PeerGroup(tested, sampler, rows)
        inconsistent = (finding for finding in check_consistency(group) if not _is_refuted(finding, confirmed))
        for finding in reviewed(chain(inconsistent, check_scales(group))):
            _keep_gravest(found, finding)
    # A muddled model would drag the consensus, and make honest ones look too good.
    tested = [sample for sample in tested if sample.name not in found or found[sample.name].action != "left out"]
    if len(tested) > 1:
        if len(tested) != len(group.samples):
            group = PeerGroup(tested, sampler, rows)
        found |= {finding.model: finding for finding in reviewed(leaks(group, drift.is_ruled_out))}
        for finding in in_sample_stacks(group):
            _keep_gravest(found, finding)
    rest = [sample for sample in samples if sample.name not in found]
    return [*found.values(), *by_skill_alone(rest, sampler, rows, len(tested) > PEERS_TO_JUDGE_LEAKS)]


def _is_refuted(finding: Finding, confirmed: Container[str]) -> bool:
    return finding.model in confirmed and finding.code in ("test-misaligned", "classes-swapped", "reversed")


def _keep_gravest(found: dict[str | None, Finding], finding: Finding) -> None:
    earlier = found.get(finding.model)
    if earlier is None or (finding.action == "left out" and earlier.action != "left out"):
        found[finding.model] = finding
