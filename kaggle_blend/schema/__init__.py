"""What `init` works out from the data."""
