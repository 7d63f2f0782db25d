"""A file a method. `registry` names them."""
