"""Kaggle and its scores: the client, the ledger, and what public scores can tell."""
