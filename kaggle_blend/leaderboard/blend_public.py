"""The method `public`: submissions that have no OOF predictions, weighed by their public scores."""

from collections.abc import Sequence

import numpy as np

from kaggle_blend.blending.fitted_blend import FittedBlend
from kaggle_blend.blending.unvalidated import rule_without_oof, unvalidated_blend
from kaggle_blend.catalog.catalog import excluded_by, matching
from kaggle_blend.errors import BlendError, format_list, pluralize, warn
from kaggle_blend.leaderboard import scales
from kaggle_blend.leaderboard.public_weights import formula_for, public_weights
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.ledger.archive import Archive
from kaggle_blend.store.ledger.entry import Entry
from kaggle_blend.store.ledger.ledger import Ledger
from kaggle_blend.store.ledger.order import only_order_counts
from kaggle_blend.store.ledger.predictions import predictions_of, read_cells
from kaggle_blend.store.ledger.public_scores import public_scores
from kaggle_blend.store.ledger.sampling import draw_rows
from kaggle_blend.tasks.targets import flat

# With more, the weights would only follow the public rows' noise further.
MAX_SUBMISSIONS = 50
# For all submissions together. How they differ is known far better from this many than their scores are.
MAX_SAMPLE_CELLS = 20_000_000


def blend_by_public_scores(
    data: CompetitionData, patterns: Sequence[str], exclude: Sequence[str], features: Sequence[str]
) -> FittedBlend:
    if features:
        raise BlendError("`public` has no rows to learn from, so it cannot use features= (--features). Leave them out.")
    artifacts, archive = data.artifacts, Archive(data.artifacts)
    entries, formula = _chosen(archive, patterns, exclude), formula_for(artifacts)
    scores = public_scores(artifacts, entries).values
    best = np.argsort(-artifacts.metric.sign * scores, kind="stable")[:MAX_SUBMISSIONS]
    entries, scores = [entries[place] for place in best], scores[best]
    if formula:
        scale = formula.scale
    else:
        scale = "ranks" if only_order_counts(artifacts) else "values"
    count, width = artifacts.manifest.test_rows, artifacts.task.width
    rows = draw_rows(count, MAX_SAMPLE_CELLS // (width * len(entries)), None, np.random.default_rng(0))
    # Each is read once for the weights and once for the sum, so that only one is in memory at a time.
    samples = [_as_scored(archive, entry)[rows] for entry in entries]
    prediction = artifacts.task.prediction.for_width(min(sample.shape[1] for sample in samples))
    samples = [scales.encode(sample, scale, prediction) for sample in samples]
    weights = public_weights(formula, samples, scores, artifacts.metric.sign)
    blended = sum(
        weight * scales.encode(_as_scored(archive, entry), scale, prediction)
        for entry, weight in zip(entries, weights, strict=True)
        if weight
    )
    output = scales.decode(np.asarray(blended), scale, prediction)
    warn(
        "These weights fit the public rows, so the blend's public score will flatter it, and it has no CV score. "
        "Keep an entry with a good CV score among your final two."
    )
    how = "weighted by their public scores"
    if not formula:
        how = f"the best by a cautious rule for {artifacts.metric.name}"
    description = f"the {scale} of {pluralize(len(entries), 'submission')}, {how}"
    named = {entry.name: float(weight) for entry, weight in zip(entries, weights, strict=True)}
    rule = rule_without_oof(artifacts, output)
    return unvalidated_blend(data, "public", description, named, prediction, output, rule=rule)


def _as_scored(archive: Archive, entry: Entry) -> np.ndarray:
    """Probabilities that a tuned threshold turned into labels would be decided otherwise here, so those labels vote."""
    artifacts, values = archive.artifacts, predictions_of(archive, entry.name, entry.source)
    if artifacts.metric.response != "labels":
        return values
    votes = read_cells(artifacts, repr(entry.name), archive.cells(entry.name, entry.source))
    if votes.shape != values.shape or artifacts.task.prediction.for_width(values.shape[1]).on_class_scale:
        return votes
    rule = rule_without_oof(artifacts, values)
    if np.array_equal(rule.apply(flat(values)), rule.apply(flat(votes))):
        return values
    return votes


def _chosen(archive: Archive, patterns: Sequence[str], exclude: Sequence[str]) -> list[Entry]:
    """One of each content, by name."""
    scored = [entry for entry in Ledger.read(archive.artifacts.root).entries if entry.has_score]
    usable = {entry.name: entry for entry in scored if archive.has(entry.source)}
    names, unmatched = matching(patterns, list(usable))
    if usable and unmatched:
        raise BlendError(
            f"No entry with predictions matches {format_list(unmatched)}. There are {format_list(usable)}."
        )
    excluded = excluded_by(exclude, list(usable), "entry")
    by_content = {usable[name].content: usable[name] for name in reversed(names) if name not in excluded}
    if len(by_content) < 2:
        raise BlendError(
            f"`public` needs two different submissions with public scores and predictions, and has {len(by_content)}. "
            "Add them with `record NAME --public X --file F`, or comp.record(name, public=, test=)."
        )
    return sorted(by_content.values(), key=lambda entry: entry.name)
