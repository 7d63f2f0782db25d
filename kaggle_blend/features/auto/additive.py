"""Two sums that a tree would need many splits for: an additive model's prediction, and the effects of exact values.

Where each column's values have effects too faint to be worth a column of their own, their sum may be clear.
"""

import numpy as np

from kaggle_blend.features.auto.keys import Key
from kaggle_blend.features.auto.made import Made
from kaggle_blend.features.auto.screen import FEW_LEVELS, Screen

MAX_TERMS = 40
SMOOTHING = 40.0


def additive(screen: Screen) -> list[Made]:
    # In time order, the earliest rows' sums would be far rougher than those of new rows.
    if screen.labels.in_time_order or (model := screen.additive_model) is None:
        return []
    made = []
    # For classes, or where trees do far better, the prediction cost them more often than it helped.
    if not screen.labels.classes and model.unexplained < min(0.95, 2.5 * screen.unexplained):
        made.append(model.prediction())
    terms = [term for term in screen.terms[:MAX_TERMS] if FEW_LEVELS < screen.levels(term) < len(screen.sample) / 3]
    if len(terms) > 1:
        effects = model.effects("exact values", [Key((term,)) for term in terms], SMOOTHING)
        if screen.confirms(np.array(list(effects.columns.values()))):
            made.append(effects)
    return made
