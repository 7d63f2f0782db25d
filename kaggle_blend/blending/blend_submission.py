"""A blend's submission, with whatever the user changed in `blend.test`, as a file or a frame."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from kaggle_blend.blending.fitted_blend import FittedBlend
from kaggle_blend.blending.write_submission import Submission, blend_submission, write_submission_file
from kaggle_blend.errors import BlendError, pluralize, warn
from kaggle_blend.frames import as_pandas
from kaggle_blend.lazy import pd
from kaggle_blend.tasks.targets import flat


def write_blend(
    blend: FittedBlend, held: object, path: str | Path, test: object, ids: object, features: object
) -> Path:
    blend.origin.submission_format()
    path = blend.origin.output_path(path, ids)
    if test is None and blend.origin.data and blend.origin.test:
        blend.origin.data.check_submission_files()
    return write_submission_file(path, held_submission(blend, held, test, ids, features), blend.origin.data)


def changed_test(blend: FittedBlend, held: object) -> np.ndarray | None:
    """What the user made of `blend.test`, if that differs from the blend's own."""
    if (computed := blend.origin.test) is None:
        if held is not None:
            raise BlendError("blend.test was set, but this blend has no test rows. Use comp.to_csv(values).")
        return None
    data, held = blend.origin.data, as_pandas(held)
    if data and not isinstance(held, np.ndarray) and isinstance(held, pd.Series | pd.DataFrame):
        from kaggle_blend.catalog.read_given import read_given
        from kaggle_blend.importers.align import Split

        held = flat(read_given(data.artifacts, "blend.test", held, Split.test(data.artifacts))[0])
    values = np.asarray(held)
    if values.shape != computed.values.shape or values.dtype.kind not in "biuf":
        raise BlendError(f"blend.test must stay numbers of shape {computed.values.shape}. For others, use comp.to_csv.")
    if np.array_equal(values, computed.values, equal_nan=True):
        return None
    return values.astype(float)


def held_submission(blend: FittedBlend, held: object, test: object, ids: object, features: object) -> Submission:
    """The blend's submission, with any changes that the user made to `blend.test`, which is `held`."""
    if (values := changed_test(blend, held)) is None:
        return blend_submission(blend, test, ids, features)
    if test is not None:
        raise BlendError(
            "blend.test was changed, and that cannot reach the rows given as test=. "
            "Make the change to to_frame(test=...) of an unchanged blend instead."
        )
    origin, computed = blend.origin, blend.origin.test
    assert computed is not None
    if origin.data:
        from kaggle_blend.blending.own_values import check_range

        check_range("blend.test", values.reshape(len(values), -1), origin.data.artifacts)
    rows = np.count_nonzero((values != computed.values).reshape(len(values), -1).any(axis=1))
    warn(
        f"blend.test was changed in {pluralize(rows, 'row')}. The submission has your values; the score is not theirs."
    )
    changed = replace(blend, origin=replace(origin, test=replace(computed, values=values)))
    return replace(blend_submission(changed, None, ids, None), blend=None, is_given=True)


def as_frame(submission: Submission) -> pd.DataFrame:
    """Labels that are spelt as numbers or truth values become those, as on reading the file."""
    frame = submission.table.to_pandas()
    for name in frame.select_dtypes(exclude=["number", "bool", "datetime"]):
        places, spelt = pd.factorize(frame[name].astype(str))
        if spelt.isin(["True", "False"]).all():
            read = spelt == "True"
        else:
            read = pd.to_numeric(spelt, errors="coerce")
        if pd.notna(read).all() and (pd.Index(read).astype(str) == spelt).all():
            frame[name] = np.asarray(read)[places]
    return frame
