"""Decision rules: from blended output to what the metric scores."""
