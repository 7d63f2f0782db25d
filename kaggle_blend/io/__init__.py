"""Files to tables, knowing no competition."""
