"""Blend whatever the other scripts have saved, and write the submission."""

import kaggle_blend as kb

blend = kb.Competition().blend()
print(blend)
print("Wrote", blend.to_csv("submission.csv"))
