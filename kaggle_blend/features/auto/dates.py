"""The parts of dates, so that blocks can combine them. The encoder shows each of them alone."""

from __future__ import annotations

from dataclasses import dataclass

from kaggle_blend.features.auto.made import Columns, Feature
from kaggle_blend.lazy import pd

MAX_DATES = 8


@dataclass(frozen=True)
class DateParts:
    column: str

    def columns(self, frame: pd.DataFrame) -> Columns:
        dates = frame[self.column].dt
        days = (frame[self.column] - pd.Timestamp(0, tz=dates.tz)) / pd.Timedelta(days=1)
        columns: Columns = {f"{self.column} in days": days.to_numpy(float)}
        for part in ("year", "month", "day_of_week", "hour"):
            # As floats, so that the labels are the same whether or not a frame has a gap.
            columns[f"{self.column} {part}"] = pd.Categorical(getattr(dates, part).astype(float))
        return columns

    def describe(self) -> str:
        return f"the parts of the date {self.column}"


def date_parts(frame: pd.DataFrame) -> tuple[Feature, ...]:
    return tuple(DateParts(name) for name, dtype in frame.dtypes.items() if dtype.kind == "M")[:MAX_DATES]
