"""Reads data and predictions, and owns the layout of `artifacts/`."""
