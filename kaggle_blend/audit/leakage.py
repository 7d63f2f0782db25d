"""Models whose out-of-fold rows are too good, or too poor, beside their peers'."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from kaggle_blend.audit.peer_group import PEERS_TO_JUDGE_LEAKS, PeerGroup, on_one_scale
from kaggle_blend.audit.sample import PredictionSample, RowSampler
from kaggle_blend.audit.statistics import (
    Z_THRESHOLD,
    correlations,
    known_mean,
    mean_square,
    median_of_others,
    ranks,
    standardised,
    within_groups,
)
from kaggle_blend.findings import Finding
from kaggle_blend.tasks.ground_truth import RowSelection

MIN_ROWS_FOR_CHANCE, MAX_CHANCE_CORRELATION = 100, 0.15


def leaks(group: PeerGroup, without_drift: bool) -> Iterator[Finding]:
    """Far better than the rest, by a distance from them that vanishes on the test rows."""
    models = range(len(group.oof))
    errors = np.array([mean_square(values - group.y) for values in group.oof])
    apart = np.array(
        [
            [known_mean(np.abs(values[model] - consensus(model))) for model in models]
            for values, consensus in (
                (group.oof, group.oof_consensus),
                (group.test, group.test_consensus),
            )
        ]
    ).astype(float)
    ratios = apart[0] / np.maximum(apart[1], 1e-12)
    for model, typical in enumerate(median_of_others(ratios).tolist()):
        ratio = ratios[model] / np.clip(typical if group.peers > 1 else 1, 0.5, 1.2)
        honest = np.delete(errors, model)[np.delete(ratios, model) <= max(typical, 1.25)]
        bar = min(mean_square(group.oof_consensus(model) - group.y), honest.min())
        if errors[model] > 0.9 * bar:
            continue
        # A real gain must be visible on the test rows too, as distance from the peers.
        gain = bar - errors[model]
        visible = mean_square(group.test[model] - group.test_consensus(model))
        gains = (group.oof_consensus(model) - group.y) ** 2 - (group.oof[model] - group.y) ** 2
        by_row = np.nan_to_num(gains).mean(axis=0)
        is_real = by_row.mean() > 3 * by_row.std() * group.sampler.noise(len(by_row))
        is_stark = errors[model] < 0.8 * bar and (ratio > 1.9 or (ratio > 1.15 and gain > 2.3 * visible))
        # A model that has only learnt the targets says little on test rows, which is far from its peers too.
        beyond = _spread_beyond(group.oof[model], group.oof_consensus(model))
        beyond /= max(_spread_beyond(group.test[model], group.test_consensus(model)), 1e-12)
        if group.noise < 0.1:
            is_stark |= (errors[model] < 0.5 * bar and beyond > 2.5) or (errors[model] < 0.15 * bar and beyond > 1.5)
        # Or it goes astray there, on levels that train lacks.
        is_astray = without_drift and errors[model] < 0.65 * bar and ratio < 0.5
        is_odd = errors[model] < 0.65 * bar and ratio > 1.09 and gain > 1.5 * visible
        distance = ratios[model] if is_astray else max(ratios[model], beyond)
        if not (is_real and (is_stark or is_odd or is_astray)):
            continue
        evidence = (
            f"looks as if it had seen its OOF targets: its squared error is {1 - errors[model] / bar:.0%} below the "
            f"others', and it is {distance:.2f} times as far from them on OOF rows as on test rows."
        )
        if _may_split_folds(sample := group.samples[model], group.sampler):
            cure = f"Make it over comp.split(), whose folds are {group.sampler.artifacts.manifest.scheme}."
            yield Finding("leak", sample.name, f"{sample.name!r} {evidence} {cure}")
            continue
        text = f"{evidence} Predict each fold with a model that was not fitted on it."
        finding = group.finding("leak", model, text, 1 if without_drift else PEERS_TO_JUDGE_LEAKS)
        is_sure = is_stark or (without_drift and group.peers >= PEERS_TO_JUDGE_LEAKS)
        yield finding if is_sure else replace(finding, action="warning")


def _may_split_folds(sample: PredictionSample, sampler: RowSampler) -> bool:
    """Whether shuffled folds are the likely cause, where the competition's keep groups or time apart."""
    if sampler.artifacts.folds.in_time_order:
        return sample.facts.covers_start
    return sampler.truth.groups is not None and not sample.facts.by_estimator


def _spread_beyond(values: np.ndarray, consensus: np.ndarray) -> float:
    """That of the part of `values` which no line through the consensus gives."""
    return float(np.sqrt(np.mean(np.nanvar(values, axis=1) * (1 - correlations(values, consensus) ** 2).clip(0))))


def _differs_in_test_too(sample: PredictionSample, rival: PredictionSample, covered: RowSelection) -> bool:
    """Skill sets a model apart on the test rows as much as on the OOF rows, and a leak does not."""
    if sample.test is None or rival.test is None:
        return False
    return mean_square(sample.test - rival.test) > 0.7 * mean_square((sample.oof - rival.oof)[:, covered])


def by_skill_alone(
    samples: Sequence[PredictionSample], sampler: RowSampler, covered: RowSelection, leaks_judged: bool
) -> Iterator[Finding]:
    """Without the test rows' evidence, an odd score earns only a warning."""
    if not samples:
        return
    oof = on_one_scale([sample.oof[:, covered] for sample in samples], sampler)
    y = on_one_scale([sampler.y[:, covered]], sampler)[0]
    groups = None if sampler.groups is None else sampler.groups[covered]
    noise = sampler.noise(np.isfinite(y).sum(axis=1))
    # Each target is evidence of its own, and each class is not.
    evidence = 1
    if not sampler.prediction.has_class_columns:
        evidence = np.sqrt(len(y))

    def skills_of(models: Iterable[np.ndarray], y: np.ndarray) -> np.ndarray:
        """In standard errors."""
        y = standardised(within_groups(y, groups))
        agreements = np.array([np.vecdot(standardised(within_groups(values, groups)), y) for values in models])
        return np.mean(agreements / noise, axis=1) * evidence

    skills = skills_of(oof, y)
    errors = np.array([mean_square(values - y) for values in oof])
    rows = y.shape[1]
    # On few rows, a useful model cannot be told from chance either, unless its peers show what can be had.
    doubtful = skills < (3 if skills.max() > 3 * Z_THRESHOLD else min(3, MAX_CHANCE_CORRELATION * np.sqrt(rows)))
    # Where the best models barely beat chance, the signal is faint, and it is no fault to miss it.
    is_telling = rows >= MIN_ROWS_FOR_CHANCE and (skills.max() > Z_THRESHOLD + 1 or doubtful.all())
    for model, sample in enumerate(samples):
        rival = int(np.argmin(np.where(np.arange(len(errors)) == model, np.inf, errors)))
        best_other = errors[rival]
        is_far_ahead = not leaks_judged and errors[model] < 0.4 * best_other and rows > 50
        if is_far_ahead and not sample.facts.by_estimator and not _differs_in_test_too(sample, samples[rival], covered):
            text = (
                f"has {1 - errors[model] / best_other:.0%} less squared error than any other model, and there are too "
                "few test predictions to tell skill from a leak. Make sure that its OOF is out of fold."
            )
            yield Finding("leak", sample.name, f"{sample.name!r} {text}", "warning")
        elif is_telling and doubtful[model] and abs(skills_of([ranks(oof[model])], ranks(y))[0]) < 3:
            cause = "they are"
            if sample.facts.by_estimator:
                cause = "its features are"
            text = f"does no better than chance on its OOF rows. Check that {cause} in the order of train's ids."
            yield Finding("no-skill", sample.name, f"{sample.name!r} {text}", "warning")
