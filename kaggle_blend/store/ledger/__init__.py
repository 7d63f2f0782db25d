"""The stored record of submissions and their scores."""
