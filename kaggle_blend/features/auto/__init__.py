"""The feature set `auto`. `recipe.py` lists its blocks, and each block is a file."""
