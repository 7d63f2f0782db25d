"""Combiners as JSON. The type names here, and the keys in each type's `fields`, are the file format."""

from typing import Any

from kaggle_blend.blending.combiners import Average, Combiner, Linear, Mixture, Subset
from kaggle_blend.blending.methods.estimator import Learned
from kaggle_blend.blending.methods.lightgbm import Boosted
from kaggle_blend.blending.methods.rank import Ranks
from kaggle_blend.errors import BlendError

COMBINER_TYPES: dict[str, type[Average | Linear | Mixture | Ranks | Boosted | Learned]] = {
    "average": Average,
    "linear": Linear,
    "mixture": Mixture,
    "ranks": Ranks,
    "lightgbm": Boosted,
    "estimator": Learned,
}


def combiner_to_json(combiner: Combiner) -> dict[str, Any]:
    if isinstance(combiner, Subset):
        inner = combiner_to_json(combiner.inner)
        return {"type": "subset", "models": combiner.models, "among": combiner.among, "inner": inner}
    for name, combiner_type in COMBINER_TYPES.items():
        if isinstance(combiner, combiner_type):
            return {"type": name, **combiner.fields()}
    raise TypeError(f"{type(combiner).__name__} is missing from COMBINER_TYPES.")


def combiner_from_json(fields: dict[str, Any]) -> Combiner:
    if fields["type"] == "subset":
        return Subset(fields["models"], fields["among"], combiner_from_json(fields["inner"]))
    if fields["type"] not in COMBINER_TYPES:
        raise BlendError(f"This blend uses {fields['type']!r}, which this version does not know. Upgrade kaggle_blend.")
    return COMBINER_TYPES[fields["type"]].from_fields(fields)
