"""Showing how one model compares with another."""

from kaggle_blend.blending.compare import PairedGain, paired_gain
from kaggle_blend.blending.fitted_blend import FittedBlend
from kaggle_blend.report import tables
from kaggle_blend.report.display import DisplayMixin, Table
from kaggle_blend.store.artifacts import Artifacts


class Comparison(DisplayMixin, PairedGain):
    """A paired gain that displays itself. `Competition.compare` describes the fields."""

    def _tables(self) -> list[Table]:
        return tables.pair_tables(self, self.name, self.score, self.metric, self.fold_gains, self.differences)


def compare_pair(artifacts: Artifacts, a: str | FittedBlend, b: str | FittedBlend) -> Comparison:
    return Comparison(**vars(paired_gain(artifacts, a, b)))
