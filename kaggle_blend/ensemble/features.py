"""Original columns as numbers for a meta-learner, by an encoding that a recipe can store."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kaggle_blend.errors import BlendError, format_list

MAX_CATEGORIES = 50


@dataclass(frozen=True)
class FeatureEncoding:
    """For each column, None if it is a number, or else its commonest categories, which get a column each."""

    categories: dict[str, list[str] | None]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "FeatureEncoding":
        def categories(column: pd.Series) -> list[str] | None:
            if column.dtype.kind in "biufmM":
                return None
            return sorted(column.dropna().astype(str).value_counts().index[:MAX_CATEGORIES])

        return cls({str(name): categories(column) for name, column in frame.items()})

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        frame = frame.rename(columns=str)
        if missing := [name for name in self.categories if name not in frame]:
            raise BlendError(f"The blend was fitted with the features {format_list(missing)}. Pass them in features=.")
        parts = []
        for name, known in self.categories.items():
            column = frame[name]
            if known is not None:
                parts.append(pd.Index(known).get_indexer(column.astype(str))[:, None] == np.arange(len(known)))
                continue
            if column.dtype.kind == "M":
                column = column - pd.Timestamp(0, tz=column.dt.tz)
            if column.dtype.kind == "m":
                column = column.dt.total_seconds()
            try:
                parts.append(column.to_numpy(float, na_value=np.nan)[:, None])
            except ValueError as fault:
                raise BlendError(f"Feature {name!r} was a number in training ({fault}). Give numbers.") from None
        return np.hstack(parts, dtype=float)
