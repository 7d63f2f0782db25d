"""What the target is, and what a prediction is.

A new `Target` goes in `TARGETS`, in codecs.py, and in metrics/task_inference.py. Its `plain` is what lets the methods
and models fit it. A new `PredictionType` goes in codecs.py too. If its columns are not plain estimates of the target,
say what each is fitted to, in ensemble/subproblems.py and training/fit_estimator.py.

tests/tasks/test_task_contract.py fails until each has an example. A `@shape` function in tests/shapes_simulation.py
takes it from files to a replayed submission.
"""
