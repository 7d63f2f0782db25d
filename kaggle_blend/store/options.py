"""The options that hold for an `init`: those that it is given, over those of the one before."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from kaggle_blend.errors import BlendError
from kaggle_blend.io.table import TableReader
from kaggle_blend.schema.discover import locate
from kaggle_blend.schema.options import NONE, OWN_FOLDS, Options
from kaggle_blend.store.manifest import Manifest

# For these, "none" says to look for no file, id, time or groups. A class may well be called so.
_NONE_IS_A_VALUE = {"test", "sample", "id", "time", "groups", "positive"}


def earlier_set_up(root: Path, data: Path, given: Options) -> Manifest | None:
    """What `root` holds for this same data, which may have moved."""
    with suppress(BlendError):
        before = Manifest.read(root)
        if data.resolve() in [(root / place).resolve() for place in before.data]:
            return before
        train = locate(data, "train", given.train or before.files["train"])
        if train and (names := TableReader(train).names) == before.train_columns[: len(names)]:
            return before
    return None


def merged_options(given: Options, before: Manifest | None) -> Options:
    kept = asdict(before.options) if before else {}
    for role in ("train", "test", "sample"):
        if before and kept[role] and role in before.files:
            # The path as it was typed may have been relative to another working directory.
            kept[role] = before.files[role]
    for name in _outdated(given, Options(**kept)):
        kept.pop(name, None)
    options = kept | {name: value for name, value in asdict(given).items() if value is not None}
    for name in options.keys() - _NONE_IS_A_VALUE:
        if options.get(name) in (NONE, [NONE]):
            del options[name]
    if options.get("id") == [NONE]:
        options["id"] = []
    return Options(**options)


def _outdated(given: Options, kept: Options) -> list[str]:
    """The earlier options that the given ones contradict."""
    names = []
    if given.time not in (None, NONE):
        names += ["groups", "folds"] if isinstance(kept.folds, str) else ["groups"]
    elif given.time == NONE or given.name_the_folds:
        names += ["time", "gap"]
    if given.target and kept.target and given.target != kept.target:
        names += ["positive", "target_weights", "separator"]
    if given.folds == OWN_FOLDS:
        names.append("gap")
    return names
