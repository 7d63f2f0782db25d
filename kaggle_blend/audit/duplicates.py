"""Models whose out-of-fold predictions are another's."""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from kaggle_blend.audit.sample import PredictionSample
from kaggle_blend.findings import Finding

# Allows for a copy that was saved in float32.
SAME = 3e-7


def find_copies(samples: Sequence[PredictionSample], in_full: Callable[[str], np.ndarray]) -> Iterator[Finding]:
    """The first by name stays. Only models whose samples add up alike are compared in full."""
    sums = np.array([np.nansum(np.abs(sample.given.oof)) for sample in samples])
    copies: set[int] = set()
    for later, sample in enumerate(samples):
        alike = np.flatnonzero(np.abs(sums[:later] - sums[later]) <= SAME * sums[later])
        if (first := _original(sample, samples, set(alike.tolist()) - copies, in_full)) is None:
            continue
        copies.add(later)
        test, other = sample.whole.test, first.whole.test
        differs = test is not None and other is not None and not _same(test, other)
        cure = "Remove one of them."
        if differs:
            cure = "Their test predictions differ, so one has the wrong OOF, or only the refit differs."
        yield Finding("copy", sample.name, f"{sample.name!r} has the same OOF predictions as {first.name!r}. {cure}")


def _original(
    sample: PredictionSample,
    samples: Sequence[PredictionSample],
    among: Collection[int],
    in_full: Callable[[str], np.ndarray],
) -> PredictionSample | None:
    for other in (samples[index] for index in sorted(among)):
        if _same(sample.whole.oof, other.whole.oof) and _same(in_full(sample.name), in_full(other.name)):
            return other
    return None


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    # A target far from zero must not make different models look alike.
    apart = np.abs(first - second)
    return not ((apart > SAME * np.abs(first) + 1e-12).any() or np.nanmax(apart) > 1e-4 * np.nanstd(first))
