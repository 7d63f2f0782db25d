"""Mistakes that show beside other models.

An honest model stands in the same relation to its peers on test rows as on out-of-fold rows, apart
from the noise that averaging over folds removes. Each check measures one break in that.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from kaggle_blend.audit.drift import Drift
from kaggle_blend.audit.glimpse import Glimpse, Viewer
from kaggle_blend.audit.lineup import PEERS_TO_JUDGE_LEAKS, Lineup
from kaggle_blend.audit.mix_ups import mix_ups
from kaggle_blend.audit.skill import by_skill_alone, leaks
from kaggle_blend.finding import Finding


def judge_among_peers(glimpses: Sequence[Glimpse], viewer: Viewer) -> list[Finding]:
    """At most one finding a model."""
    if not glimpses:
        return []
    drift, by_name = Drift(viewer), {seen.name: seen for seen in glimpses}

    def reviewed(findings: Iterable[Finding]) -> Iterator[Finding]:
        return (drift.review(finding, by_name[finding.model or ""]) for finding in findings)

    known = ~np.any([np.isnan(seen.oof).any(axis=0) for seen in glimpses], axis=0)
    tested = [seen for seen in glimpses if seen.test is not None]
    found: dict[str | None, Finding] = {}
    if len(tested) > 1:
        for finding in reviewed(mix_ups(Lineup(tested, viewer, known))):
            _keep_gravest(found, finding)
    # A muddled model would drag the consensus, and make honest ones look too good.
    tested = [seen for seen in tested if seen.name not in found or found[seen.name].action != "left out"]
    if len(tested) > 1:
        found |= {finding.model: finding for finding in reviewed(leaks(Lineup(tested, viewer, known)))}
    rest = [seen for seen in glimpses if seen.name not in found]
    return [*found.values(), *by_skill_alone(rest, viewer, known, len(tested) > PEERS_TO_JUDGE_LEAKS)]


def _keep_gravest(found: dict[str | None, Finding], finding: Finding) -> None:
    earlier = found.get(finding.model)
    if earlier is None or (finding.action == "left out" and earlier.action != "left out"):
        found[finding.model] = finding
