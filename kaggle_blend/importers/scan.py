"""Reading other people's prediction files into models, or saying why not."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kaggle_blend.errors import format_list
from kaggle_blend.findings import InputError
from kaggle_blend.importers.align import Split, id_columns
from kaggle_blend.importers.name_patterns import roles_in
from kaggle_blend.importers.pair_files import FileGroup, group_files, may_be_one_run
from kaggle_blend.importers.parse import ParsedPredictions, ReadOptions, interpret
from kaggle_blend.importers.prediction_file import Content, PredictionFile, prediction_files_in
from kaggle_blend.io.files import File
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.parallel import thread_map
from kaggle_blend.store.artifacts import Artifacts, id_names
from kaggle_blend.store.models import PredictionSet, StoredModel
from kaggle_blend.store.parquet import INFO_KEY

_NO_MODEL = re.compile(
    r"x|y|(y_)?(true|truth)|targets?|labels?|k?folds?(_ids?)?|groups?|ids?|index|weights?|features?", re.I
)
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
    fault: InputError
    name: str | None = None


@dataclass(frozen=True)
class _Unpaired:
    """A file whose name found no partner. `keys` name its models, and `skipped` says why if they find none either."""

    group: FileGroup
    item: PredictionFile
    part: Split
    keys: list[str]
    skipped: Skipped

    @classmethod
    def of(
        cls, group: FileGroup, item: PredictionFile, part: Split, reading: ParsedPredictions, skipped: Skipped
    ) -> "_Unpaired":
        keys = list(reading.models) if len(reading.models) > 1 else [group.names[0]]
        return cls(group, item, part, [key.casefold() for key in keys], skipped)

    def shares(self, key: str, other: "_Unpaired") -> bool:
        is_wide = len(self.keys) > 1 or len(other.keys) > 1
        is_telling = bool(key) and not re.fullmatch(r"[vx]?\d+", key)
        is_other_side = other.part is not self.part and key in other.keys
        return is_wide and is_telling and is_other_side and may_be_one_run(self.group, other.group)


class Scanner:
    def __init__(self, artifacts: Artifacts, hints: ReadOptions) -> None:
        self.artifacts, self.hints = artifacts, hints
        self.oof, self.test = Split.oof(artifacts), Split.test(artifacts)
        self.id_names = [*self.oof.rows.names, *self.test.rows.names]

    def scan(self, files: Iterable[File]) -> Iterator[ImportedModel | Skipped]:
        items: list[PredictionFile] = []
        for file in dict.fromkeys(files):
            try:
                if _is_ours(file):
                    yield self.stored(file.path)
                else:
                    items += prediction_files_in(file, self.id_names)
            except InputError as fault:
                yield Skipped(str(file), fault, file.stem)
        unpaired = []
        for outcomes in thread_map(lambda group: list(self._group(group)), group_files(items)):
            for outcome in outcomes:
                if isinstance(outcome, _Unpaired):
                    unpaired.append(outcome)
                else:
                    yield outcome
        yield from self._pair_by_columns(unpaired)

    def _pair_by_columns(self, unpaired: Sequence[_Unpaired]) -> Iterator[ImportedModel | Skipped]:
        """A wide file's column goes with the only column or file of its name on the other side.

        The files are read again, so that those which wait need no memory.
        """
        used = set()
        read = lru_cache(maxsize=2)(
            lambda item, is_oof, name: self._read((item, item.read()), self.oof if is_oof else self.test, name)
        )
        for oof in (one for one in unpaired if one.part is self.oof):
            tests, extra_rows, sources = {}, 0, [str(oof.item)]
            for key in oof.keys:
                partners = [test for test in unpaired if oof.shares(key, test)]
                if len(partners) == 1 and sum(partners[0].shares(key, rival) for rival in unpaired) == 1:
                    test = partners[0]
                    reading = read(test.item, False, test.group.names[0])
                    tests[key] = list(reading.models.values())[test.keys.index(key)]
                    extra_rows = max(extra_rows, reading.extra_rows)
                    sources.append(str(test.item))
                    used |= {oof.item, test.item}
            if tests:
                source, reading = " + ".join(dict.fromkeys(sources)), read(oof.item, True, oof.group.names[0])
                yield from self._models(
                    source, oof.group.names, reading, ParsedPredictions(tests, extra_rows=extra_rows)
                )
        yield from (one.skipped for one in unpaired if one.item not in used)

    def stored(self, path: Path) -> ImportedModel:
        """A model from someone else's `artifacts/`, joined by id and by label like any other."""
        model = StoredModel.open(path)
        info, readings = model.info, []
        tables = model.file.read(range(min(2, len(info["parts"]), 1 + self.artifacts.has_test)))
        task, columns, classes = self.artifacts.task, info["columns"], None
        if task.classes and len(task.targets) == 1 and (len(columns) > 1 or len(info["classes"]) == 2):
            classes = info["classes"][-len(columns) :]
        for table, part, ids in zip(tables, (self.oof, self.test), info["ids"], strict=False):
            keys = id_names(len(ids)) if part.rows.ids else []
            readings.append(
                interpret(str(path), table, part, self.artifacts.manifest, ReadOptions(keys, columns, classes))
            )
        found = next(self._models(str(path), [model.name, f"{path.resolve().parents[2].name}_{model.name}"], *readings))
        assert isinstance(found, ImportedModel)
        kept: dict[str, object] = {key: info[key] for key in ("params", "seconds", "versions") if key in info}
        ours = self.oof.rows
        in_our_order = (
            not ours.ids
            or len(info["ids"][0]) != len(ours.ids)
            or ((ours.locate(RowIndex.of(tables[0], id_names(len(ours.ids)))) == np.arange(len(tables[0]))).all())
        )
        if not in_our_order or info["fingerprints"]["folds"] != self.artifacts.manifest.fingerprints["folds"]:
            kept["other_folds"] = True
        return replace(found, info=kept)

    def pair(self, name: str, oof: Path, test: Path | None) -> ImportedModel:
        """Files whose parts the user has named."""
        readings = [self._read(self._only(oof, self.oof), self.oof, name)]
        if test is not None:
            if not self.artifacts.has_test:
                raise InputError("wrong-rows", f"This competition has no test rows for {test}. Leave --test out.")
            readings.append(self._read(self._only(test, self.test), self.test, name))
        found = [outcome for outcome in self._models(str(oof), [name], *readings) if isinstance(outcome, ImportedModel)]
        if len(found) != 1:
            columns = [key or "the unnamed one" for reading in readings for key in reading.models]
            raise InputError(
                "ambiguous",
                f"{oof} does not hold exactly one model ({format_list(dict.fromkeys(columns)) or 'no predictions'}). "
                "Choose with --column.",
            )
        return replace(found[0], names=[name])

    def _only(self, path: Path, part: Split) -> tuple[PredictionFile, Content]:
        contents = [(item, item.read()) for item in prediction_files_in(File(path), self.id_names)]
        if len(contents) != 1:
            contents = [
                (i, c) for i, c in contents if self._part_of(i, c) is part and not _NO_MODEL.fullmatch(i.entry or "")
            ]
        if len(contents) != 1:
            raise InputError(
                "ambiguous", f"{path} holds {len(contents)} arrays of {part.label} rows. Save the one you mean as .npy."
            )
        return contents[0]

    def _read(self, pair: tuple[PredictionFile, Content], part: Split, name: str) -> ParsedPredictions:
        item, content = pair
        values, hints = content.values, self.hints
        who = f"{name!r} ({item})"
        if isinstance(values, np.ndarray) and content.classes and values.shape[1:] == (len(content.classes),):
            hints = replace(hints, classes=hints.classes or content.classes)
        if part is self.test and hints.columns and isinstance(values, pa.Table):
            # A submission calls its one column by another name than the OOF file does.
            with suppress(InputError):
                return interpret(who, values, part, self.artifacts.manifest, hints)
            hints = replace(hints, columns=None)
        return interpret(who, values, part, self.artifacts.manifest, hints, content.row_labels)

    def _part_of(self, item: PredictionFile, content: Content) -> Split | None:
        values = content.values
        counts = values.shape[:2] if isinstance(values, np.ndarray) else (len(values),)
        parts = [part for part in (self.oof, self.test) if counts and part.rows.count and part.fits(counts[0])]
        if not parts and counts[1:] == (self.test.rows.count,):
            parts = [self.test]
        labels = values if isinstance(values, pa.Table) else content.row_labels
        if len(parts) != 1 and labels is not None:
            parts = [part for part in (self.oof, self.test) if _has_ids_of(labels, part.rows)] or parts
        if len(parts) == 1:
            return parts[0]
        if item.role is None or (item.role == "prediction" and not parts):
            return None
        return self.oof if item.role in ("oof", "train") else self.test

    def _group(self, group: FileGroup) -> Iterator[ImportedModel | Skipped | _Unpaired]:
        name = group.names[0]
        sides: dict[str, list[tuple[PredictionFile, ParsedPredictions]]] = {"OOF": [], "test": []}
        meant = name if any(item.role == "oof" for item in group.items) else None
        failed = False
        for item in group.items:
            try:
                content = item.read()
                part = self._part_of(item, content)
                if part is None or (part is self.test and not self.artifacts.has_test):
                    raise InputError(
                        "wrong-rows", f"{item} has neither train's rows nor test's, or its name does not say which."
                    )
                reading = self._read((item, content), part, name)
            except InputError as fault:
                failed |= item.role != "train"
                yield Skipped(str(item), fault, None if item.role == "train" else meant)
                continue
            if self._holds_predictions(item, reading, part, meant is not None and len(group.items) > 1):
                sides[part.label].append((item, reading))
                continue
            message = f"{item} holds data, not predictions. If it has some, name them with --column."
            skipped = Skipped(str(item), InputError("no-predictions", message))
            may_be_wide = part is self.test and len(reading.models) > 1 and not reading.data_columns
            yield _Unpaired.of(group, item, part, reading, skipped) if may_be_wide else skipped
        yield from self._pair_by_name(group, sides["OOF"], sides["test"], failed)

    def _pair_by_name(
        self,
        group: FileGroup,
        oofs: Sequence[tuple[PredictionFile, ParsedPredictions]],
        tests: Sequence[tuple[PredictionFile, ParsedPredictions]],
        failed: bool,
    ) -> Iterator[ImportedModel | Skipped | _Unpaired]:
        """`failed` says that a file of the group could not be read, which is reason enough for a missing partner."""
        name, classes = group.names[0], self.artifacts.task.classes
        try:
            oof = _the_one(name, oofs, classes)
            fitting = [pair for pair in tests if oof is None or _can_pair(oof[1], pair[1])]
            test = _the_one(name, fitting, classes)
        except InputError as fault:
            yield Skipped(", ".join(str(item) for item, _ in (*oofs, *tests)), fault, name)
            return
        for side, chosen in ((oofs, oof), (fitting, test)):
            for item in (item for item, _ in side if chosen and item != chosen[0]):
                message = f"{item} has the same rows as {chosen and chosen[0]}, which was read in its place."
                yield Skipped(str(item), InputError("no-predictions", message))
        for item, reading in tests:
            if oof and not _can_pair(oof[1], reading):
                message = (
                    f"{item} has none of the columns of {oof[0]} ({format_list(oof[1].models)}). {SETTLE} --column C."
                )
                yield _Unpaired.of(group, item, self.test, reading, Skipped(str(item), InputError("no-oof", message)))
        if oof and (test or not self.artifacts.test_is_real):
            yield from self._models(str(oof[0]), group.names, oof[1], test[1] if test else None)
        elif oof:
            columns = f" with its columns {format_list(oof[1].models)}" if len(oof[1].models) > 1 else ""
            lack = "test file that can be used" if failed else f"test file{columns}"
            cure = f"Put its test predictions beside it, or use `add --name {name} --oof FILE --test FILE`."
            orphan = InputError("no-test", f"{name!r} ({oof[0]}) has no {lack}. {cure}")
            yield _Unpaired.of(group, oof[0], self.oof, oof[1], Skipped(str(oof[0]), orphan, None if failed else name))
        elif test:
            cure = "Put one beside it, or enter its leaderboard score: `record NAME --public X --file FILE`."
            orphan = InputError("no-oof", f"{name!r} ({test[0]}) has no OOF file to fit a weight on. {cure}")
            is_meant = group.stem and test[0].role != "submission" and not failed
            yield _Unpaired.of(
                group, test[0], self.test, test[1], Skipped(str(test[0]), orphan, name if is_meant else None)
            )

    def _holds_predictions(
        self, item: PredictionFile, reading: ParsedPredictions, part: Split, has_oof_partner: bool
    ) -> bool:
        """Neighbours are the data, its features, the target, the folds and the sample."""
        if has_oof_partner and (item.role == "oof" or part is self.test):
            return bool(reading.models)
        if not reading.models or re.search("(?i)sample.?sub", item.file.stem) or self._is_target(reading, part):
            return False
        said = any({"oof", "prediction", "submission"} & set(roles_in(name)) for name in item.names)
        is_data = len(reading.models) > 1 or reading.data_columns or _NO_MODEL.fullmatch(item.entry or item.model_name)
        return said or reading.named_as_predictions or not is_data

    def _is_target(self, reading: ParsedPredictions, part: Split) -> bool:
        if part.y is None or len(reading.models) > 1:
            return False
        task, (values,) = self.artifacts.task, reading.models.values()
        truth = part.y.reshape(len(values), -1)
        if task.prediction.has_class_columns:
            truth = task.labels(truth) if values.shape[1] == 1 else truth == np.arange(task.width)
        return np.array_equal(values, truth)

    def _models(
        self, source: str, names: list[str], oof: ParsedPredictions, test: ParsedPredictions | None = None
    ) -> Iterator[ImportedModel | Skipped]:
        tests = dict(test.models) if test else {}
        if len(oof.models) == 1 and len(tests) > 1 and all(map(str.isdigit, tests)):
            tests = {"": self.test.prediction.average(list(tests.values()))}
        if len(oof.models) == len(tests) == 1:
            tests = dict(zip(oof.models, tests.values(), strict=True))
        tests = {key.casefold(): values for key, values in tests.items()}
        paired = [key for key in oof.models if test is None or key.casefold() in tests]
        for key, values in oof.models.items():
            own = [f"{name}_{key}" for name in names] if key and len(paired) > 1 else names
            if key in paired:
                extra = oof.extra_rows + (test.extra_rows if test else 0)
                yield ImportedModel(own, source, PredictionSet(values, tests.get(key.casefold()), oof.folds), extra)
            else:
                message = (
                    f"{source} has a column for {key!r}, and its test file has none of that name. {SETTLE} --column C."
                )
                yield Skipped(source, InputError("no-test", message), None if paired else f"{names[0]}_{key}")


def _can_pair(oof: ParsedPredictions, test: ParsedPredictions) -> bool:
    """A wide OOF file does not go with a test file that has none of its columns, such as the blend's submission."""
    keys = [{key.casefold() for key in reading.models} for reading in (oof, test)]
    return len(oof.models) == 1 or bool(keys[0] & keys[1])


def _is_ours(file: File) -> bool:
    if file.format != "parquet" or not file.path.is_file():
        return False
    with suppress(OSError, ValueError, pa.ArrowException):
        return b'"parts"' in (pq.read_metadata(file.path).metadata or {}).get(INFO_KEY.encode(), b"")
    return False


def _has_ids_of(table: pa.Table, rows: RowIndex) -> bool:
    keys = id_columns(table.column_names, rows)
    return bool(keys and len(table) and np.mean(rows.locate(RowIndex.of(table[:1_000], keys)) >= 0) > 0.5)


def _the_one(
    name: str, side: Sequence[tuple[PredictionFile, ParsedPredictions]], classes: Sequence[object]
) -> tuple[PredictionFile, ParsedPredictions] | None:
    """Of several files for one part: not `train` beside `oof`, not decisions beside probabilities, not a copy."""

    def joined(reading: ParsedPredictions) -> np.ndarray:
        return np.hstack(list(reading.models.values()))

    if len(side) > 1:
        side = [pair for pair in side if pair[0].role == "oof"] or side
        if classes:
            side = [pair for pair in side if np.nansum(joined(pair[1]) % 1)] or side
        first = joined(side[0][1])
        for item, other in ((item, joined(reading)) for item, reading in side[1:]):
            if other.shape != first.shape or not np.allclose(other, first, rtol=1e-4, atol=1e-6, equal_nan=True):
                raise InputError(
                    "ambiguous",
                    f"{name!r} has two files for the same rows that differ, {side[0][0]} and {item}. {SETTLE}.",
                )
    return side[0] if side else None
