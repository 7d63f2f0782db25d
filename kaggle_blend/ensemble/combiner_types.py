"""The combiners that a recipe can hold, and their learners."""

from kaggle_blend.ensemble.combiners import Average, LinearCombiner, Mixture, SubsetCombiner
from kaggle_blend.ensemble.corrections.combiner import CorrectedCombiner
from kaggle_blend.ensemble.corrections.network import Network
from kaggle_blend.ensemble.corrections.trees import Trees
from kaggle_blend.ensemble.methods.convex_blends import WithBlends
from kaggle_blend.ensemble.methods.estimator import EstimatorCombiner
from kaggle_blend.ensemble.methods.lightgbm import BoostedAverage, LightGBMCombiner
from kaggle_blend.ensemble.methods.rank import RankCombiner
from kaggle_blend.ensemble.remedies.fold_scales import Aligned
from kaggle_blend.ensemble.remedies.outliers import Limited
from kaggle_blend.ensemble.remedies.rounding import Snapped, WithMedian

COMBINER_TYPES = (
    *(Average, LinearCombiner, Mixture, RankCombiner, BoostedAverage, EstimatorCombiner, SubsetCombiner),
    *(Aligned, Limited, WithMedian, Snapped, CorrectedCombiner, LightGBMCombiner, WithBlends),
    *(Network, Trees),
)
