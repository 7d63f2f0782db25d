"""The predictions in memory, a block of rows at a time."""
