"""The built-in models. A file holds a family's learner, its cost and what is searched."""
