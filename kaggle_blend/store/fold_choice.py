"""Which folds `init` freezes: the stored ones, those that the options name, or those that imitate the test set."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kaggle_blend.errors import BlendError
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.schema.cv import FoldMaker
from kaggle_blend.schema.options import NONE, OWN_FOLDS, Options
from kaggle_blend.schema.shape import Shape
from kaggle_blend.schema.split.data_split import DataSplit
from kaggle_blend.schema.split.imitate import ChosenFolds, Imitation
from kaggle_blend.schema.split.infer import infer_split_of_files
from kaggle_blend.schema.splitters import OwnFolds
from kaggle_blend.store.artifacts import BLENDS, MODELS, PARTS, STUDIES, Artifacts
from kaggle_blend.store.manifest import Manifest

IMITATING = "The folds imitate the test set"


@dataclass(frozen=True)
class FoldChoice:
    """`split` is None if it was not looked for. `remark` is for the user."""

    chosen: ChosenFolds
    split: DataSplit | None = None
    imitates_split: bool = False
    remark: str = ""

    @property
    def reserved(self) -> dict[str, str]:
        """The column that was found to be the time or the group, as if an option had named it."""
        split = self.split
        if split is None or not self.imitates_split:
            return {}
        if split.kind in ("time", "groups") and len(split.columns) == 1 and not split.series:
            return {split.kind: split.columns[0]}
        return {}


@dataclass(frozen=True)
class Earlier:
    """What an earlier `init` left in `root`, and train's rows and the fingerprint of its answers as they are now."""

    root: Path
    manifest: Manifest | None
    rows: RowIndex
    answers: str

    @property
    def has_work(self) -> bool:
        has_models = any(any((self.root / folder).rglob("*.parquet")) for folder in (MODELS, BLENDS, PARTS))
        return has_models or any((self.root / STUDIES).glob("*"))

    def binds(self, options: Options) -> bool:
        """Whether the folds must stay. With no work saved on them, inferred folds follow the files."""
        before = self.manifest
        if before is None or before.fingerprints["rows"] != self.answers:
            return False
        if not options.have_same_folds(before.options):
            # An option may only spell out a default.
            return self.has_work and not before.imitates_split and not options.name_the_folds
        return self.has_work or (before.split is None and before.test_rows > 0)

    def folds(self) -> ChosenFolds | None:
        """None if they are lost, or for other rows."""
        with suppress(BlendError):
            artifacts = Artifacts(self.root)
            if artifacts.train_rows.same_as(self.rows):
                groups = None
                if artifacts.manifest.imitates_split:
                    groups = artifacts.truth.groups
                return ChosenFolds(artifacts.folds, artifacts.manifest.scheme, groups)
        return None


def choose_folds(maker: FoldMaker, shape: Shape, given: OwnFolds | None, earlier: Earlier) -> FoldChoice:
    is_bound = earlier.binds(maker.options)
    if maker.options.name_the_folds:
        choice = _named(maker, given, earlier)
        if choice.chosen.folds.steps is None and not maker.groups:
            choice = _with_doubt(choice, _imitation(maker, shape))
    elif is_bound:
        choice = _stored(maker, shape, earlier)
    else:
        choice = _inferred(maker, _imitation(maker, shape))
    maker.check(choice.chosen, are_stored=is_bound and earlier.has_work)
    return choice


def _named(maker: FoldMaker, given: OwnFolds | None, earlier: Earlier) -> FoldChoice:
    if given is not None or maker.options.folds != OWN_FOLDS or earlier.manifest is None:
        return FoldChoice(maker.from_options(given))
    if stored := earlier.folds():
        return FoldChoice(stored)
    scheme = earlier.manifest.scheme
    raise BlendError(f"The earlier folds ({scheme}) are lost or for other rows. Pass folds= again, or 'none'.")


def _stored(maker: FoldMaker, shape: Shape, earlier: Earlier) -> FoldChoice:
    before = earlier.manifest
    assert before
    if not before.imitates_split:
        return _with_doubt(FoldChoice(maker.from_options(None)), _imitation(maker, shape))
    if stored := earlier.folds():
        return FoldChoice(stored, before.split, imitates_split=True)
    return _inferred(maker, _imitation(maker, shape))


def _inferred(maker: FoldMaker, imitation: Imitation | None) -> FoldChoice:
    if imitation is None:
        # Not None, which would mark the folds as older than this inference, and so bind the next `init`.
        return FoldChoice(maker.from_options(None), DataSplit())
    split = imitation.split
    if split.is_random or (chosen := maker.imitating(imitation)) is None:
        return FoldChoice(maker.from_options(None), split)
    remark = (
        f"{IMITATING}: {chosen.folds.count}, {chosen.scheme}, since {split.evidence}. "
        f"To overrule that, pass {split.option}='none'."
    )
    return FoldChoice(chosen, split, imitates_split=True, remark=remark)


def _with_doubt(choice: FoldChoice, imitation: Imitation | None) -> FoldChoice:
    """Folds that were given or stored stay, but the user should know if they will flatter."""
    if imitation is None:
        return choice
    split = imitation.split
    if split.is_random or (split.kind != "time" and choice.chosen.folds.keep_whole(imitation.groups())):
        return replace(choice, split=split)
    remark = (
        f"The folds stay as they were given or stored ({choice.chosen.scheme}), but {split.evidence}, so scores may "
        f"be too hopeful. For folds {split}, run `init` with another folder as artifacts= (--artifacts) and without "
        f"folds= (--folds). {split.option}='none' (--{split.option} none) ends this warning."
    )
    return replace(choice, split=split, remark=remark)


def _imitation(maker: FoldMaker, shape: Shape) -> Imitation | None:
    files, test_rows, options = shape.files, shape.rows.test, maker.options
    if files.test is None or test_rows is None or options.time == options.groups == NONE:
        return None
    ignored = {*maker.truth.task.target.columns, *(maker.reserved.get(role, "") for role in ("folds", "weights"))}
    truth = replace(maker.truth, by=maker.columns.get("by"))
    split = infer_split_of_files(files.train, files.test, truth, test_rows.count, shape.columns.ids, ignored)
    if not split.is_random and getattr(options, split.option) == NONE:
        return None
    return Imitation(split, files.train, files.test)
