"""Looking at the data before any model, and at a model through its predictions."""
