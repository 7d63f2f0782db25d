"""Judging predictions and submissions."""
