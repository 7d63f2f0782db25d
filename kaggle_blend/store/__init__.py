"""The `artifacts/` folder."""
