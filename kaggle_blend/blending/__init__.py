"""From models to a blend and its file."""
