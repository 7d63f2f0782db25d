"""The stored record of submissions and their scores.

An entry has `name`, `status`, `public`, `private`, `file`, `size`, `message`, `date`, Kaggle's `ref` and `error`, and a
`source`. That has `content` (a hash of the test ids and of the cells in single precision), `key`, `recipe`, `inputs`
with their weights, `cv`, and `scoring`, a hash of the metric and rows for which `cv` holds.

Its parts are sealed parquet files: `KEY.cells`, the submission without ids; `KEY.test`, the predictions behind cells
that are only labels; and `KEY.oof`, with each one's `row`. A damaged part is passed over until it is recorded again.
Deleting `recent/` loses only the error bars of files that are not yet entries, and deleting `written/` their CV scores.

An upload's entry is written before the upload starts. In a read-only folder a submission leaves no note.
"""
