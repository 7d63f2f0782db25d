"""A file for each group of commands. Each adds its own parsers in `register`, prints text and returns a Result."""
