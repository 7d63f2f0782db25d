"""Designs, objectives and solvers."""
