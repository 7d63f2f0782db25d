"""Boosted and neural corrections to a blend, and the steps that held-out rows allow them."""
