"""Saving, finding, loading and auditing models."""
