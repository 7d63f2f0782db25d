"""Column types, steps, feature sets and encoders. It knows no file and no model."""
