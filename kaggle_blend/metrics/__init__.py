"""For each metric: its direction, input, exact score, smooth stand-in and decision rule.

A new metric is a `function(truth, y_pred)` that gets one target's known rows and heeds `truth.weight`, and a `Scorer`
in registry.py with the nearest `Loss`. Set `loss_is_exact` only if the loss has the metric's own optimum. One with
numbers in its name is made in families.py, and other spellings go in names.py. A new decision rule goes in
postprocess/rules.py. Add an independent answer to tests/metrics/test_definitions.py.

To correct a definition, also raise its `revision`, so that stored scores are worked out again.
"""
