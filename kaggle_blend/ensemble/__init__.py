"""Arrays in, fitted combiner out."""
