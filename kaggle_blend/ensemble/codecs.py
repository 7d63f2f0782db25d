"""Combiners as JSON. The type names here, and the keys in each type's `fields`, are the file format."""

from typing import Any

from kaggle_blend.ensemble.combiners import Average, Combiner, LinearCombiner, Mixture, SubsetCombiner, Wrapper
from kaggle_blend.ensemble.corrections.combiner import CorrectedCombiner
from kaggle_blend.ensemble.methods.convex_blends import WithBlends
from kaggle_blend.ensemble.methods.estimator import EstimatorCombiner
from kaggle_blend.ensemble.methods.lightgbm import BoostedAverage, LightGBMCombiner
from kaggle_blend.ensemble.methods.rank import RankCombiner
from kaggle_blend.ensemble.remedies.fold_scales import Aligned
from kaggle_blend.ensemble.remedies.outliers import Limited
from kaggle_blend.ensemble.remedies.rounding import Snapped, WithMedian
from kaggle_blend.errors import BlendError

COMBINER_TYPES: dict[
    str, type[Average | LinearCombiner | Mixture | RankCombiner | BoostedAverage | EstimatorCombiner]
] = {
    "average": Average,
    "linear": LinearCombiner,
    "mixture": Mixture,
    "ranks": RankCombiner,
    "lightgbm": BoostedAverage,
    "estimator": EstimatorCombiner,
}
# Those that build on another combiner, which is stored as "inner".
WRAPPER_TYPES: dict[str, type[Wrapper]] = {
    "aligned": Aligned,
    "limited": Limited,
    "median": WithMedian,
    "snapped": Snapped,
    "corrected": CorrectedCombiner,
    "boosted": LightGBMCombiner,
    "with blends": WithBlends,
}


def combiner_to_json(combiner: Combiner) -> dict[str, Any]:
    if isinstance(combiner, SubsetCombiner):
        inner = combiner_to_json(combiner.inner)
        return {"type": "subset", "models": combiner.models, "among": combiner.among, "inner": inner}
    for name, wrapper_type in WRAPPER_TYPES.items():
        if isinstance(combiner, wrapper_type):
            return {"type": name, **combiner.fields(), "inner": combiner_to_json(combiner.inner)}
    for name, combiner_type in COMBINER_TYPES.items():
        if isinstance(combiner, combiner_type):
            return {"type": name, **combiner.fields()}
    raise TypeError(f"{type(combiner).__name__} is missing from COMBINER_TYPES.")


def combiner_from_json(fields: dict[str, Any]) -> Combiner:
    if fields["type"] == "subset":
        return SubsetCombiner(fields["models"], fields["among"], combiner_from_json(fields["inner"]))
    if fields["type"] in WRAPPER_TYPES:
        return WRAPPER_TYPES[fields["type"]].from_fields(combiner_from_json(fields["inner"]), fields)
    if fields["type"] not in COMBINER_TYPES:
        raise BlendError(f"This blend uses {fields['type']!r}, which this version does not know. Upgrade kaggle_blend.")
    return COMBINER_TYPES[fields["type"]].from_fields(fields)
