"""A file a method. `table` names them."""
