"""Stopping a blend whose models were made for other data than the files now hold.

Unchanged files are known by their stamps, so the data is read only after an edit.
"""

from collections.abc import Mapping
from typing import Any

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.model_info import MADE_BY


def refuse_changed_data(competition: CompetitionData, footers: Mapping[str, Mapping[str, Any]]) -> None:
    """`footers` are those of the models to judge, by name. Where the data is not at hand, nothing is known of it."""
    if competition.is_edited("train") or competition.is_edited("labels"):
        competition.train  # noqa: B018  It refuses other ids and targets.
    now = competition.version
    doubted = {name: one for name, one in footers.items() if now and one.get(MADE_BY, {}).get("files", now) != now}
    # For other test rows there is no submission to write, and the blend can only be replayed.
    if not doubted or competition.has_other_test_rows:
        return
    from kaggle_blend.training.stale import stale_among
    from kaggle_blend.training.train import DataOptions

    if stale := stale_among(doubted, competition.artifacts, DataOptions(feature_sets=["auto"]).read(competition)[0]):
        raise BlendError(
            f"The columns, the weights or the metric changed after {format_list(stale)} were trained. "
            "Run `kaggle-blend train` (comp.fit_built_in) again, or pass keep= (--keep) to blend them as they are."
        )
