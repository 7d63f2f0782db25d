"""Rows or columns that went wrong in one part of a model, and show beside its peers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kaggle_blend.audit.peer_group import PEERS_TO_JUDGE, PeerGroup
from kaggle_blend.audit.statistics import Z_THRESHOLD, better_pairing, mean_square
from kaggle_blend.findings import Finding

NEAREST_PEERS = 7


def check_consistency(group: PeerGroup) -> Iterator[Finding]:
    for check in (_swapped_in_test, _misaligned):
        yield from check(group)


def _swapped_in_test(group: PeerGroup) -> Iterator[Finding]:
    def is_swapped(values: np.ndarray, consensus: np.ndarray) -> bool:
        return bool(better_pairing(values, consensus, max(0.3, Z_THRESHOLD * group.noise)))

    for model in range(len(group.oof)) if group.oof.shape[1] > 1 else ():
        if is_swapped(group.test[model], group.test_consensus(model)) and not is_swapped(
            group.oof[model], group.oof_consensus(model)
        ):
            yield group.finding(
                "classes-swapped",
                model,
                "has its test columns in another order than its OOF columns, going by the other models. "
                "Put them in the same order.",
            )


def _misaligned(group: PeerGroup) -> Iterator[Finding]:
    on_oof, on_test = ((ranks @ ranks.T).astype(float) for ranks in group.rank_vectors())
    others = ~np.eye(len(on_oof), dtype=bool)
    # A test set from elsewhere can make all the models agree less.
    drift = 1.0
    if group.peers > 3:
        drift = max(1.0, float(np.median(((1.001 - on_test) / (1.001 - on_oof))[others])))
    for model in range(len(on_oof)):
        oof, test = on_oof[model, others[model]], on_test[model, others[model]]
        for part, wrong, right in (("test", test, oof), ("OOF", oof, test)):
            nearest = np.argsort(-right)[:NEAREST_PEERS]
            peer = nearest[np.argsort((right - wrong)[nearest])[(len(nearest) - 1) // 2]]
            yield from _judge_drop(group, model, part, wrong[peer], right[peer], drift)


def _judge_drop(group: PeerGroup, model: int, part: str, wrong: float, right: float, drift: float) -> Iterator[Finding]:
    if right < 0.4 or right - wrong < max(0.08, (Z_THRESHOLD - 1) * group.noise):
        return
    other = "OOF" if part == "test" else "test"
    evidence = f"its rank correlation with similar models is {right:.2f} on {other} rows and {wrong:.2f} on {part} rows"
    growth = (1.001 - wrong) / (1.001 - right)
    if part == "OOF":
        # Averaging k folds can honestly raise the signal-to-noise ratio k times.
        odds = [max(value, 0) ** 2 / (1.001 - value**2) for value in (wrong, right)]
        is_worse = mean_square(group.oof[model] - group.y) > mean_square(group.oof_consensus(model) - group.y)
        if is_worse and wrong < 0.6 * right and odds[1] > 3 * group.sampler.artifacts.folds.count * odds[0]:
            yield group.finding(
                "oof-misaligned",
                model,
                f"has OOF rows under the wrong ids: {evidence}. Take ids and predictions from the same rows.",
            )
    elif wrong < -right / 2:
        if group.sampler.task.classes:
            code, cure = ("classes-swapped", "class")
        else:
            code, cure = ("reversed", "sign")
        yield group.finding(
            code, model, f"has its test predictions reversed: {evidence}. Save the same {cure} in both."
        )
    elif wrong < 0.25 * right or (wrong < 0.65 * right and growth > 3 * drift):
        yield group.finding(
            "test-misaligned",
            model,
            f"has test rows under the wrong ids: {evidence}. Take ids and predictions from the same rows.",
            # Of two models, both go unless the features vouch for one. That takes the plainest evidence.
            1 if wrong < 0.25 * right else PEERS_TO_JUDGE,
        )
    elif growth > 4 * drift:
        finding = group.finding(
            "test-differs",
            model,
            f"behaves differently on the test rows: {evidence}. Check their order and features.",
            0,
        )
        yield replace(finding, action="warning")
