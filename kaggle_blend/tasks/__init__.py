"""What the target is, and what a prediction is."""
