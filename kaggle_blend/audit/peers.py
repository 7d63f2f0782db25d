"""Mistakes that show beside other models.

An honest model stands in the same relation to its peers on test rows as on out-of-fold rows, apart
from the noise that averaging over folds removes. Each check measures one break in that.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from kaggle_blend.audit.consistency import check_consistency
from kaggle_blend.audit.drift import Drift
from kaggle_blend.audit.leakage import by_skill_alone, leaks
from kaggle_blend.audit.peer_group import PEERS_TO_JUDGE_LEAKS, PeerGroup
from kaggle_blend.audit.sample import PredictionSample, RowSampler
from kaggle_blend.findings import Finding


def check_against_peers(row_samples: Sequence[PredictionSample], sampler: RowSampler) -> list[Finding]:
    """At most one finding a model."""
    if not row_samples:
        return []
    drift, by_name = Drift(sampler), {seen.name: seen for seen in row_samples}

    def reviewed(findings: Iterable[Finding]) -> Iterator[Finding]:
        return (drift.review(finding, by_name[finding.model or ""]) for finding in findings)

    known = ~np.any([np.isnan(seen.oof).any(axis=0) for seen in row_samples], axis=0)
    tested = [seen for seen in row_samples if seen.test is not None]
    found: dict[str | None, Finding] = {}
    if len(tested) > 1:
        for finding in reviewed(check_consistency(PeerGroup(tested, sampler, known))):
            _keep_gravest(found, finding)
    # A muddled model would drag the consensus, and make honest ones look too good.
    tested = [seen for seen in tested if seen.name not in found or found[seen.name].action != "left out"]
    if len(tested) > 1:
        found |= {finding.model: finding for finding in reviewed(leaks(PeerGroup(tested, sampler, known)))}
    rest = [seen for seen in row_samples if seen.name not in found]
    return [*found.values(), *by_skill_alone(rest, sampler, known, len(tested) > PEERS_TO_JUDGE_LEAKS)]


def _keep_gravest(found: dict[str | None, Finding], finding: Finding) -> None:
    earlier = found.get(finding.model)
    if earlier is None or (finding.action == "left out" and earlier.action != "left out"):
        found[finding.model] = finding
