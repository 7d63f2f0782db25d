"""What competitors do by hand where a plain stack fails. `auto` uses each where held-out rows favour it."""
