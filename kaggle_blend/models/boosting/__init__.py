"""Gradient boosting: one adapter for each library, which serves our models and the user's alike."""
