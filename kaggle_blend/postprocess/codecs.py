"""Decision rules as JSON. The names and keys here are the file format."""

from typing import Any

from kaggle_blend.errors import BlendError
from kaggle_blend.postprocess import rules
from kaggle_blend.postprocess.rules import DecisionRule


def rule_to_json(rule: DecisionRule) -> dict[str, Any]:
    match rule:
        case rules.Clip(low, high, reach):
            return {"type": "clip", "low": low, "high": high, "reach": reach}
        case rules.ZeroBelow(size):
            return {"type": "zero_below", "size": size}
        case rules.Thresholds(cuts):
            return {"type": "cuts", "cuts": cuts}
        case rules.Argmax(scale, offset):
            return {"type": "best_class", "scale": scale, "offset": offset}
        case rules.TopK(count):
            return {"type": "top", "count": count}
        case rules.LabelThresholds(cuts, at_least_one):
            return {"type": "label_cuts", "cuts": cuts, "at_least_one": at_least_one}
        case rules.ScaledClasses(factors):
            return {"type": "scaled_classes", "factors": factors}
        case rules.Sharpen(threshold, slope):
            return {"type": "sharpen", "threshold": threshold, "slope": slope}
        case rules.Affine(scale, offset):
            return {"type": "affine", "scale": scale, "offset": offset}
        case rules.SortedQuantiles():
            return {"type": "sorted_quantiles"}
        case rules.ScaledSpread(factor, power):
            return {"type": "scaled_spread", "factor": factor, "power": power}
        case rules.Chain(steps):
            return {"type": "chain", "steps": [rule_to_json(step) for step in steps]}
    raise TypeError(f"{type(rule).__name__} has no stored form.")


def rule_from_json(fields: dict[str, Any]) -> DecisionRule:
    match fields["type"]:
        case "clip":
            return rules.Clip(fields["low"], fields["high"], tuple(fields.get("reach") or ()) or None)
        case "zero_below":
            return rules.ZeroBelow(fields["size"])
        case "cuts":
            return rules.Thresholds(fields["cuts"])
        case "best_class":
            return rules.Argmax(fields["scale"], fields["offset"])
        case "top":
            return rules.TopK(fields["count"])
        case "label_cuts":
            return rules.LabelThresholds(fields["cuts"], fields["at_least_one"])
        case "scaled_classes":
            return rules.ScaledClasses(fields["factors"])
        case "sharpen":
            return rules.Sharpen(fields["threshold"], fields["slope"])
        case "affine":
            return rules.Affine(fields["scale"], fields["offset"])
        case "sorted_quantiles":
            return rules.SortedQuantiles()
        case "scaled_spread":
            return rules.ScaledSpread(fields["factor"], fields["power"])
        case "chain":
            return rules.Chain([rule_from_json(step) for step in fields["steps"]])
    raise BlendError(
        f"This blend uses the rule {fields['type']!r}, which this version does not know. Upgrade kaggle_blend."
    )
