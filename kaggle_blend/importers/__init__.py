"""Other people's predictions, matched to the competition's rows and columns.

What is understood, and where to add to it:

- Files (`FORMATS`, in io/files.py), the words in their names (name_patterns.py) and their pairing (pair_files.py).
  Which part a file is goes by its row count, then its ids, then its name. An `.npz` may hold both parts, `classes`,
  and `ids`, `oof_ids` or `test_ids`.
- Columns that are not predictions (table_columns.py, row_labels.py): ids, folds, the competition's own, row numbers
  such as `val_idx`, which put the rows in order, and train's target under any name, which must be in train's order.
- How columns hold models (column_layouts.py, where the first to answer wins): classes or targets as `A`, `prob_A`,
  `c0_v1` or R's `X0`, in any order; quantiles as `q10`, `0.1` or `lower`; `mean, std`; PyCaret's label and its
  probability; a model a column; and test predictions by fold, which are averaged.

If the ids are the row numbers in another order, an unnamed index could be either. True values decide. Without them, an
index that counts up is read as row numbers and any other as ids.

No test picks up a new layout by itself: add a case to tests/importers/test_reading.py.
"""
