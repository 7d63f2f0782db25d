"""How the files write their dates. Training sees them parsed, but a kept model must read `03/04/2021` alone."""

from __future__ import annotations

from kaggle_blend.features.column_inference import infer_written_dates
from kaggle_blend.features.column_kinds import DateColumn
from kaggle_blend.lazy import pd
from kaggle_blend.store.competition_data import CompetitionData


def written_dates(competition: CompetitionData, x: pd.DataFrame) -> tuple[DateColumn, ...]:
    """Those of the parsed columns of `x` whose year does not come first."""
    frames = [frame for frame in (competition.train, competition.frozen_test()) if frame is not None]
    found = []
    for name in x:
        written = frames[0][name]
        if x[name].dtype.kind != "M" or written.dtype.kind == "M":
            continue
        sample = written.iloc[:: 1 + len(written) // 1_000].dropna().astype(str)
        if not sample.str.match(r"\d{4}").all():
            found.append(infer_written_dates(name, [frame[name] for frame in frames]))
    return tuple(filter(None, found))
