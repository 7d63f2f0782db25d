"""A train table that comes as two files: the features, and the labels."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError, pluralize
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.io.table import PANDAS_INDEX, TableReader

_JOIN_THEM = "Join the two files yourself, into one row for each id, and pass that with --train (in Python, train=)."


class JoinedTable(TableReader):
    """The rows of `features`, with the columns of `labels` joined on those that both have."""

    def __init__(self, features: TableReader, labels: TableReader) -> None:
        self.features, self.labels = features, labels
        self.file, self.range_index = features.file, features.range_index
        shared = {name: found for name in labels.names if (found := features.find(name))}
        self.keys = {name: found for name, found in shared.items() if not PANDAS_INDEX.fullmatch(name)} or shared
        self._added = [name for name in labels.names if name not in shared and not PANDAS_INDEX.fullmatch(name)]

    @property
    def names(self) -> list[str]:
        return [*self.features.names, *self._added]

    def comes_as_text(self, name: str) -> bool:
        return (self.labels if name in self._added else self.features).comes_as_text(name)

    def read(self, names: Sequence[str] | None = None) -> pa.Table:
        names = list(dict.fromkeys(self.names if names is None else names))
        features = self.features.read([name for name in names if name not in self._added])
        labels = self.labels.read([name for name in names if name in self._added])
        columns = [labels[name].take(self._label_rows) if name in self._added else features[name] for name in names]
        return pa.table(columns, names)

    def read_rows(self, names: Sequence[str], rows: np.ndarray) -> pa.Table:
        if set(names).isdisjoint(self._added):
            return self.features.read_rows(names, rows)
        return self.read(names).take(rows)

    @cached_property
    def _label_rows(self) -> np.ndarray:
        """The place among the labels of each row of the features."""
        features, labels = _rows(self.features, list(self.keys.values())), _rows(self.labels, list(self.keys))
        if not self.keys:
            if features.count != labels.count:
                raise BlendError(
                    f"{self.file} has {pluralize(features.count, 'row')} and {self.labels.file} has {labels.count:,}, "
                    f"and they share no id column. {_JOIN_THEM}"
                )
            return np.arange(features.count)
        features.check_unique(self.file, _JOIN_THEM)
        labels.check_unique(self.labels.file, _JOIN_THEM)
        places = labels.locate(features)
        if (lacking := places < 0).any():
            raise BlendError(
                f"{self.labels.file} has no label for {pluralize(lacking.sum(), 'row')} of {self.file} "
                f"(first {features.describe(int(lacking.argmax()))}). {_JOIN_THEM}"
            )
        return places


def _rows(sheet: TableReader, keys: list[str]) -> RowIndex:
    return RowIndex.of(sheet.read(keys or sheet.names[:1]), keys)
