"""What competitors do by hand where a plain stack fails. `auto` uses each where held-out rows favour it.

Each training set of the cross-fit decides for itself, on rows that the candidates were not fitted to, so the score
stays honest. With many rows they are tried on a sample. A model that was right where it stood alone is not limited, and
one that goes far beyond the others on the test rows alone is.
"""
