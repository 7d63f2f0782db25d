"""Judging predictions and submissions.

Statistics use a sample of each part, and the checks of ids, NaN and ranges use all rows. A test set that is hidden, or
a stub, skips the checks that need it. Scores are compared by their order, and within the groups of `by`; quantiles by
the middle one. Of more than ten targets, a tenth must show a wrong scale or sign. Of two models whose test rows
disagree, both go unless the columns vouch for one.

A new check yields a `Finding` with a new code, which docs/findings.md must name. By where it shows, it is called from:

- one model and the target: `check_model`, in single_model.py;
- a model beside the others: `check_against_peers`, in peers.py;
- test predictions beside the competition's columns: mending.py;
- values that cannot be used at all: `check_valid`, in validation.py, which raises `InputError(code, message)`;
- fresh predictions on replay: fresh.py.

A slip that can be undone is one line in repairs.py. Add the mistake to tests/audit/test_audit.py, which also checks
that honest models raise no alarm.
"""
