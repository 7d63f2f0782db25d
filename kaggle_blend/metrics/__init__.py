"""For each metric: its direction, input, exact score, smooth stand-in and decision rule."""
