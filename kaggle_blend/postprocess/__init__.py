"""Decision rules: from blended output to what the metric scores.

A rule is fitted inside the cross-fit. By metric:

- Errors of values: a clip (bounds.py). Before it, `medae` and `rmspe` get a shift or a line if the rows call for one,
  and `smape` sends small values to exactly 0 if the target has zeros and that gains two standard errors.
- Quantiles are sorted. A spread becomes `factor * spread ** power`.
- Class-weighted log loss: a factor on each class. `pf1`: sharpened to nearly 0 or 1 about the best threshold.
- Accuracy: the likeliest class, after dividing by the classes' shares if it is balanced.
- F-scores, `mcc` and `qwk`: see threshold_search.py.
- F-scores of several labels: one threshold, or one each where that wins on unseen rows (never for `f1_samples`). If
  no cell of label sets is empty in train, none is in the submission.
"""
