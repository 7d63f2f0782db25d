"""Models whose out-of-fold predictions are another's."""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from kaggle_blend.audit.sample import PredictionSample
from kaggle_blend.findings import Finding

# Allows for a copy that was saved in float32.
SAME = 3e-7


def find_copies(row_samples: Sequence[PredictionSample], in_full: Callable[[str], np.ndarray]) -> Iterator[Finding]:
    """The first by name stays. Only models whose glimpses add up alike are compared in full."""
    sums = np.array([np.nansum(np.abs(seen.oof)) for seen in row_samples])
    copies: set[int] = set()
    for later, seen in enumerate(row_samples):
        alike = np.flatnonzero(np.abs(sums[:later] - sums[later]) <= SAME * sums[later])
        if (first := _original(seen, row_samples, set(alike.tolist()) - copies, in_full)) is None:
            continue
        copies.add(later)
        differs = seen.test is not None and first.test is not None and not _same(seen.test, first.test)
        cure = (
            "Their test predictions differ, so one was saved with the wrong OOF." if differs else "Remove one of them."
        )
        yield Finding("copy", seen.name, f"{seen.name!r} has the same OOF predictions as {first.name!r}. {cure}")


def _original(
    seen: PredictionSample,
    row_samples: Sequence[PredictionSample],
    among: Collection[int],
    in_full: Callable[[str], np.ndarray],
) -> PredictionSample | None:
    for other in (row_samples[place] for place in sorted(among)):
        if _same(seen.oof, other.oof) and _same(in_full(seen.name), in_full(other.name)):
            return other
    return None


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    # A target far from zero must not make different models look alike.
    apart = np.abs(first - second)
    return not ((apart > SAME * np.abs(first) + 1e-12).any() or np.nanmax(apart) > 1e-4 * np.nanstd(first))
