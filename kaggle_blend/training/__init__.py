"""The fold loop, and where folds run."""
