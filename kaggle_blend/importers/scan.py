"""Reading other people's prediction files into models, or saying why not."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import format_list
from kaggle_blend.findings import InputError
from kaggle_blend.importers.align_table import id_columns
from kaggle_blend.importers.from_submission import is_laid_out_as_submission
from kaggle_blend.importers.name_patterns import roles_in
from kaggle_blend.importers.pair_files import FileGroup, group_files
from kaggle_blend.importers.pair_models import (
    SETTLE,
    ImportedModel,
    Skipped,
    Unpaired,
    can_pair,
    only_file,
    paired_models,
)
from kaggle_blend.importers.parse import ParsedPredictions, ReadOptions, interpret
from kaggle_blend.importers.prediction_file import Content, PredictionFile, prediction_files_in
from kaggle_blend.importers.split import Split
from kaggle_blend.importers.stored_models import is_stored_model, read_stored_model
from kaggle_blend.io.files import File
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.parallel import thread_map
from kaggle_blend.store.artifacts import Artifacts

_NO_MODEL = re.compile(
    r"x|y|(y_)?(true|truth)|targets?|labels?|k?folds?(_ids?)?|groups?|ids?|index|weights?|features?", re.I
)
_NUMBERED = re.compile(r"[vx]?\d+")


class Scanner:
    def __init__(self, artifacts: Artifacts, options: ReadOptions) -> None:
        self.artifacts, self.options = artifacts, options
        self.oof, self.test = Split.oof(artifacts), Split.test(artifacts)
        self.id_names = [*self.oof.rows.names, *self.test.rows.names]

    def _fits(self, rows: int) -> bool:
        return self.oof.fits(rows) or self.test.fits(rows)

    def scan(self, files: Iterable[File]) -> Iterator[ImportedModel | Skipped]:
        items: list[PredictionFile] = []
        for file in dict.fromkeys(files):
            try:
                if is_stored_model(file):
                    yield read_stored_model(file.path, self.artifacts)
                else:
                    items += prediction_files_in(file, self.id_names)
            except InputError as error:
                yield Skipped(str(file), error, file.stem)
        unpaired = []
        for outcomes in thread_map(lambda group: list(self._group(group)), group_files(items)):
            for outcome in outcomes:
                if isinstance(outcome, Unpaired):
                    unpaired.append(outcome)
                else:
                    yield outcome
        yield from self._pair_by_columns(unpaired)

    def _pair_by_columns(self, unpaired: Sequence[Unpaired]) -> Iterator[ImportedModel | Skipped]:
        """A wide file's column goes with the only column or file of its name on the other side.

        The files are read again, so that those which wait need no memory.
        """
        used = set()
        read = lru_cache(maxsize=2)(
            lambda item, is_oof, name: self._read(
                (item, item.read(self._fits)), self.oof if is_oof else self.test, name
            )
        )
        for oof in (one for one in unpaired if one.split is self.oof):
            tests, extra_rows, sources = {}, 0, [str(oof.item)]
            # A number may be a fold's or a version's, so numbered columns pair only if all of them do.
            is_complete = all(any(oof.shares(key, test) for test in unpaired) for key in oof.keys)
            for key in (key for key in oof.keys if is_complete or not _NUMBERED.fullmatch(key)):
                partners = [test for test in unpaired if oof.shares(key, test)]
                if len(partners) == 1 and sum(partners[0].shares(key, rival) for rival in unpaired) == 1:
                    test = partners[0]
                    parsed = read(test.item, False, test.group.names[0])
                    tests[key] = list(parsed.models.values())[test.keys.index(key)]
                    extra_rows = max(extra_rows, parsed.extra_rows)
                    sources.append(str(test.item))
                    used |= {oof.item, test.item}
            if tests:
                source, parsed = " + ".join(dict.fromkeys(sources)), read(oof.item, True, oof.group.names[0])
                yield from paired_models(
                    self.test.prediction,
                    source,
                    oof.group.names,
                    parsed,
                    ParsedPredictions(tests, extra_rows=extra_rows),
                )
        yield from (one.skipped for one in unpaired if one.item not in used)

    def pair(self, name: str, oof: Path, test: Path | None) -> ImportedModel:
        """Files whose parts the user has named."""
        sides = [self._read(self._only(oof, self.oof), self.oof, name)]
        if test is not None:
            if not self.artifacts.has_test:
                raise InputError("wrong-rows", f"This competition has no test rows for {test}. Leave --test out.")
            sides.append(self._read(self._only(test, self.test), self.test, name))
        found = [
            outcome
            for outcome in paired_models(self.test.prediction, str(oof), [name], *sides)
            if isinstance(outcome, ImportedModel)
        ]
        if len(found) != 1:
            columns = [key or "the unnamed one" for parsed in sides for key in parsed.models]
            raise InputError(
                "ambiguous",
                f"{oof} does not hold exactly one model ({format_list(dict.fromkeys(columns)) or 'no predictions'}). "
                "Choose with --column.",
            )
        return replace(found[0], names=[name])

    def _only(self, path: Path, split: Split) -> tuple[PredictionFile, Content]:
        contents = [(item, item.read(self._fits)) for item in prediction_files_in(File(path), self.id_names)]
        if len(contents) != 1:
            contents = [
                (i, c) for i, c in contents if self._split_of(i, c) is split and not _NO_MODEL.fullmatch(i.entry or "")
            ]
        if len(contents) != 1:
            raise InputError(
                "ambiguous",
                f"{path} holds {len(contents)} arrays of {split.label} rows. Save the one you mean as .npy.",
            )
        return contents[0]

    def _read(self, pair: tuple[PredictionFile, Content], split: Split, name: str) -> ParsedPredictions:
        item, content = pair
        values, options = content.values, self.options
        who = f"{name!r} ({item})"
        if isinstance(values, np.ndarray) and content.classes and values.shape[1:] == (len(content.classes),):
            options = replace(options, classes=options.classes or content.classes)
        if split is self.test and options.columns and isinstance(values, pa.Table):
            # A submission calls its one column by another name than the OOF file does.
            with suppress(InputError):
                return interpret(who, values, split, self.artifacts.manifest, options)
            options = replace(options, columns=None)
        return interpret(who, values, split, self.artifacts.manifest, options, content.row_labels)

    def _split_of(self, item: PredictionFile, content: Content) -> Split | None:
        values = content.values
        if isinstance(values, pa.Table) and self._is_submission(item, values):
            return self.test
        if isinstance(values, np.ndarray):
            counts = values.shape[:2]
        else:
            counts = (len(values),)
        splits = [split for split in (self.oof, self.test) if counts and split.rows.count and split.fits(counts[0])]
        if not splits and counts[1:] == (self.test.rows.count,):
            splits = [self.test]
        if isinstance(values, pa.Table):
            labels = values
        else:
            labels = content.row_labels
        if len(splits) != 1 and labels is not None:
            splits = [split for split in (self.oof, self.test) if _has_ids_of(labels, split.rows)] or splits
        if len(splits) == 1:
            return splits[0]
        if item.role is None or (item.role == "prediction" and not splits):
            return None
        if item.role in ("oof", "train"):
            return self.oof
        return self.test

    def _is_submission(self, item: PredictionFile, table: pa.Table) -> bool:
        is_laid_out = is_laid_out_as_submission(table, self.artifacts.manifest.submission_format)
        return is_laid_out and self.artifacts.has_test and item.role not in ("oof", "train")

    def _group(self, group: FileGroup) -> Iterator[ImportedModel | Skipped | Unpaired]:
        name = group.names[0]
        sides: dict[str, list[tuple[PredictionFile, ParsedPredictions]]] = {"OOF": [], "test": []}
        meant = None
        if any(item.role == "oof" for item in group.items):
            meant = name
        failed = False
        for item in group.items:
            try:
                content = item.read(self._fits)
                split = self._split_of(item, content)
                if split is None or (split is self.test and not self.artifacts.has_test):
                    raise InputError(
                        "wrong-rows", f"{item} has neither train's rows nor test's, or its name does not say which."
                    )
                parsed = self._read((item, content), split, name)
            except InputError as error:
                failed |= item.role != "train"
                yield Skipped(str(item), error, None if item.role == "train" else meant)
                continue
            if self._holds_predictions(item, parsed, split, meant is not None and len(group.items) > 1):
                sides[split.label].append((item, parsed))
                continue
            message = f"{item} holds data, not predictions. If it has some, name them with --column."
            skipped = Skipped(str(item), InputError("no-predictions", message))
            may_be_wide = split is self.test and len(parsed.models) > 1 and not parsed.data_columns
            yield Unpaired.of(group, item, split, parsed, skipped) if may_be_wide else skipped
        yield from self._pair_by_name(group, sides["OOF"], sides["test"], failed)

    def _pair_by_name(
        self,
        group: FileGroup,
        oofs: Sequence[tuple[PredictionFile, ParsedPredictions]],
        tests: Sequence[tuple[PredictionFile, ParsedPredictions]],
        failed: bool,
    ) -> Iterator[ImportedModel | Skipped | Unpaired]:
        """`failed` says that a file of the group could not be read, which is reason enough for a missing partner."""
        name, classes = group.names[0], self.artifacts.task.classes
        try:
            oof = only_file(name, oofs, classes)
            fitting = [pair for pair in tests if oof is None or can_pair(oof[1], pair[1])]
            test = only_file(name, fitting, classes)
        except InputError as error:
            yield Skipped(", ".join(str(item) for item, _ in (*oofs, *tests)), error, name)
            return
        for side, chosen in ((oofs, oof), (fitting, test)):
            for item in (item for item, _ in side if chosen and item != chosen[0]):
                message = f"{item} has the same rows as {chosen and chosen[0]}, which was read in its place."
                yield Skipped(str(item), InputError("no-predictions", message))
        for item, parsed in tests:
            if oof and not can_pair(oof[1], parsed):
                message = (
                    f"{item} has none of the columns of {oof[0]} ({format_list(oof[1].models)}). {SETTLE} --column C."
                )
                yield Unpaired.of(group, item, self.test, parsed, Skipped(str(item), InputError("no-oof", message)))
        if oof and (test or not self.artifacts.test_is_real):
            yield from paired_models(self.test.prediction, str(oof[0]), group.names, oof[1], test[1] if test else None)
        elif oof:
            columns = ""
            if len(oof[1].models) > 1:
                columns = f" with its columns {format_list(oof[1].models)}"
            lack = "test file that can be used"
            if not failed:
                lack = f"test file{columns}"
            cure = f"Put its test predictions beside it, or use `add --name {name} --oof FILE --test FILE`."
            orphan = InputError("no-test", f"{name!r} ({oof[0]}) has no {lack}. {cure}")
            yield Unpaired.of(group, oof[0], self.oof, oof[1], Skipped(str(oof[0]), orphan, None if failed else name))
        elif test:
            cure = "Put one beside it, or enter its leaderboard score: `record NAME --public X --file FILE`."
            orphan = InputError("no-oof", f"{name!r} ({test[0]}) has no OOF file to fit a weight on. {cure}")
            is_meant = group.stem and test[0].role != "submission" and not failed
            yield Unpaired.of(
                group, test[0], self.test, test[1], Skipped(str(test[0]), orphan, name if is_meant else None)
            )

    def _holds_predictions(
        self, item: PredictionFile, parsed: ParsedPredictions, split: Split, has_oof_partner: bool
    ) -> bool:
        """Neighbours are the data, its features, the target, the folds and the sample."""
        if has_oof_partner and (item.role == "oof" or split is self.test):
            return bool(parsed.models)
        if not parsed.models or re.search("(?i)sample.?sub", item.file.stem) or self._is_target(parsed, split):
            return False
        said = any({"oof", "prediction", "submission"} & set(roles_in(name)) for name in item.names)
        is_data = len(parsed.models) > 1 or parsed.data_columns or _NO_MODEL.fullmatch(item.entry or item.model_name)
        return said or parsed.named_as_predictions or not is_data

    def _is_target(self, parsed: ParsedPredictions, split: Split) -> bool:
        if split.y is None or len(parsed.models) > 1:
            return False
        (values,) = parsed.models.values()
        forms = split.prediction.for_width(values.shape[1]).expected(split.y), split.y.reshape(len(values), -1)[:, :1]
        return any(np.array_equal(values, truth, equal_nan=True) for truth in forms)


def _has_ids_of(table: pa.Table, rows: RowIndex) -> bool:
    keys = id_columns(table.column_names, rows)
    return bool(keys and len(table) and np.mean(rows.locate(RowIndex.of(table[:1_000], keys)) >= 0) > 0.5)
