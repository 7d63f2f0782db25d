"""Submission formats.

To add a layout of rows, write a `Layout` and list it in layouts.py, recognise it in schema/rows.py, and check it in
validate.py. To add a kind of cell, subclass `Numbers` in cells.py, choose it in `SubmissionFormat.cells`, recognise it
in infer.py, and check it in cell_checks.py. Unless its cells are plain numbers or labels, importers/from_submission.py
must know it too. tests/submission/test_format_contract.py writes, checks and reads back the cases that it lists.
"""
