"""The fold loop, the built-in models, and where folds run."""
