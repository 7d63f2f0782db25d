"""Pairing the models in OOF files with those in test files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from kaggle_blend.findings import InputError
from kaggle_blend.importers.align import Split
from kaggle_blend.importers.pair_files import FileGroup, may_be_one_run
from kaggle_blend.importers.parse import ParsedPredictions
from kaggle_blend.importers.prediction_file import PredictionFile
from kaggle_blend.store.models import PredictionSet
from kaggle_blend.tasks.prediction_types import PredictionType

SETTLE = "Say which is which with `add --name N --oof FILE --test FILE`"


@dataclass(frozen=True)
class ImportedModel:
    """`names` are in order of preference."""

    names: list[str]
    source: str
    arrays: PredictionSet
    extra_rows: int = 0
    info: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Skipped:
    """`name` is set where the files are meant to be a model, and not merely its neighbours."""

    source: str
    error: InputError
    name: str | None = None


@dataclass(frozen=True)
class Unpaired:
    """A file whose name found no partner. `keys` name its models, and `skipped` says why if they find none either."""

    group: FileGroup
    item: PredictionFile
    split: Split
    keys: list[str]
    skipped: Skipped

    @classmethod
    def of(
        cls, group: FileGroup, item: PredictionFile, split: Split, parsed: ParsedPredictions, skipped: Skipped
    ) -> "Unpaired":
        if len(parsed.models) > 1:
            keys = list(parsed.models)
        else:
            keys = [group.names[0]]
        return cls(group, item, split, [key.casefold() for key in keys], skipped)

    def shares(self, key: str, other: "Unpaired") -> bool:
        is_wide = len(self.keys) > 1 or len(other.keys) > 1
        is_other_side = other.split is not self.split and key in other.keys
        return is_wide and bool(key) and is_other_side and may_be_one_run(self.group, other.group)


def paired_models(
    prediction: PredictionType,
    source: str,
    names: list[str],
    oof: ParsedPredictions,
    test: ParsedPredictions | None = None,
) -> Iterator[ImportedModel | Skipped]:
    tests = dict(test.models) if test else {}
    if len(oof.models) == 1 and len(tests) > 1 and all(map(str.isdigit, tests)):
        tests = {"": prediction.average(list(tests.values()))}
    if len(oof.models) == len(tests) == 1:
        tests = dict(zip(oof.models, tests.values(), strict=True))
    tests = {key.casefold(): values for key, values in tests.items()}
    paired = [key for key in oof.models if test is None or key.casefold() in tests]
    for key, values in oof.models.items():
        if key and len(paired) > 1:
            choices = [f"{name}_{key}" for name in names]
        else:
            choices = names
        if key in paired:
            extra = oof.extra_rows + (test.extra_rows if test else 0)
            yield ImportedModel(choices, source, PredictionSet(values, tests.get(key.casefold()), oof.folds), extra)
        else:
            message = (
                f"{source} has a column for {key!r}, and its test file has none of that name. {SETTLE} --column C."
            )
            yield Skipped(source, InputError("no-test", message), None if paired else f"{names[0]}_{key}")


def can_pair(oof: ParsedPredictions, test: ParsedPredictions) -> bool:
    """A wide OOF file does not go with a test file that has none of its columns, such as the blend's submission."""
    keys = [{key.casefold() for key in parsed.models} for parsed in (oof, test)]
    return len(oof.models) == 1 or bool(keys[0] & keys[1])


def only_file(
    name: str, side: Sequence[tuple[PredictionFile, ParsedPredictions]], classes: Sequence[object]
) -> tuple[PredictionFile, ParsedPredictions] | None:
    """Of several files for one split: not `train` beside `oof`, not decisions beside probabilities, not a copy."""

    def joined(parsed: ParsedPredictions) -> np.ndarray:
        return np.hstack(list(parsed.models.values()))

    if len(side) > 1:
        side = [pair for pair in side if pair[0].role == "oof"] or side
        if classes:
            side = [pair for pair in side if np.nansum(joined(pair[1]) % 1)] or side
        first = joined(side[0][1])
        for item, other in ((item, joined(parsed)) for item, parsed in side[1:]):
            if other.shape != first.shape or not np.allclose(other, first, rtol=1e-4, atol=1e-6, equal_nan=True):
                raise InputError(
                    "ambiguous",
                    f"{name!r} has two files for the same rows that differ, {side[0][0]} and {item}. {SETTLE}.",
                )
    if side:
        return side[0]
    return None
