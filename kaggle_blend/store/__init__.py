"""The `artifacts/` folder.

docs/file-format.md has its files. These keys are part of the format too.

- `task`: the `kind` (tasks/codecs.py), `targets` and `classes` in the order of a model's columns, `marks_censored`, and
  the `prediction` type with its `levels` or `order_only`.
- `form`: the `header`; the `columns` that take predictions, and those that are `repeats` of the first; the ids'
  `sources` in the test file; the classes' `spellings` or `codes`; `per_class`, `has_header`, `label_column` and
  `separator`; and a `layout`, which is `aggregated`, `candidates` or `melted`.
- `split`: its `kind` (`random`, `time`, `periods`, `groups`, `id_prefix` or `copies`), `columns`, `series` and
  `evidence`. With `imitates_split`, the folds follow it.
- folds.parquet: `id`, `id_2`..., and any `weight`, `group`, `by`, `unit`, `time_step` and `column:NAME`.
- sample.parquet: `place` is -1 for no test row, and a melted row has a `part_index`. With a layout, a second row group
  has the test rows: `test_id`..., `row`, and any `group` (the first row of the same submission row) and `item`.
- A feature set's footer: `source`, `columns`, `categories`, `digest`, and as `made_from` the raw columns' digest.

A model's predictions keep their float type, and are not compressed, which would save little and cost speed. It has a
column `fold` if its folds are its own. Its footer also has:

- `format`, and the `fingerprints` of `rows` (ids, target, classes), `folds`, `test` (ids) and `scoring` (metric,
  weights, groups, `by`, units, target weights). A score is trusted while `scoring`, `folds` and `metric_revision`
  match.
- The layout: `parts`, `columns`, `classes`, `ids`, `own_folds`, `other_folds`, `first_fold`.
- How it was made: `params`, `seconds`, `saved`, `versions`, `signature`, `trial`, `notes`, `note`, `features`,
  `fold_results`, `early_stopping`, `script`, `commit`, `dirty`.
- For a blend: `form`, `fit_score`, and optionally `evaluation`, `former_names` and `data_files`.

A blend's `recipe` has its `task`, the inputs' `names`, the `space` in which they are blended, and `combiners` and
`rules`, whose `type` is a class's `stored_name`. For replay it has a summary of the `inputs`, and the original
`features`: a mapping to each one's categories or, from `thorough`, a list of encodings. `shares` has `[combiner,
offset, scale]` for each output, which is blended as `(predictions - offset) / scale`. `rescalings` bring scores to the
blend's scale. A `corrected` combiner has trees as LightGBM's text, zlib-compressed, and networks as little-endian
float32, both in base64.

A kept file is written before the footer that lists it, and freed once none does. In its JSON, `{"attachment": N}`
stands for a file, and `type` for one of the package's dataclasses.
"""
