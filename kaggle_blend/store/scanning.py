"""Reading other people's prediction files into models, or saying why not."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kaggle_blend.errors import listed
from kaggle_blend.finding import Fault
from kaggle_blend.store.aligning import Part, id_columns
from kaggle_blend.store.artifacts import Artifacts, id_names
from kaggle_blend.store.files import File
from kaggle_blend.store.interpreting import Hints, Reading, interpret
from kaggle_blend.store.items import Content, Item, items_in
from kaggle_blend.store.models import Arrays, StoredModel
from kaggle_blend.store.pairing import Group, group_items
from kaggle_blend.store.roles import roles_in
from kaggle_blend.store.rows import Rows
from kaggle_blend.store.sealed import INFO_KEY
from kaggle_blend.threads import in_threads

_NO_MODEL = re.compile(
    r"x|y|(y_)?(true|truth)|targets?|labels?|k?folds?(_ids?)?|groups?|ids?|index|weights?|features?", re.I
)
SETTLE = "Say which is which with `add --name N --oof FILE --test FILE`"


@dataclass(frozen=True)
class Found:
    """`names` are in order of preference."""

    names: list[str]
    source: str
    arrays: Arrays
    extra_rows: int = 0
    info: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Skipped:
    """`name` is set where the files are meant to be a model, and not merely its neighbours."""

    source: str
    fault: Fault
    name: str | None = None


class Scanner:
    def __init__(self, artifacts: Artifacts, hints: Hints) -> None:
        self.artifacts, self.hints = artifacts, hints
        self.oof, self.test = Part.oof(artifacts), Part.test(artifacts)

    def scan(self, files: Iterable[File]) -> Iterator[Found | Skipped]:
        items: list[Item] = []
        for file in dict.fromkeys(files):
            try:
                if _is_ours(file):
                    yield self.stored(file.path)
                else:
                    items += items_in(file)
            except Fault as fault:
                yield Skipped(str(file), fault, file.stem)
        for outcomes in in_threads(lambda group: list(self._group(group)), group_items(items)):
            yield from outcomes

    def stored(self, path: Path) -> Found:
        """A model from someone else's `artifacts/`, joined by id and by label like any other."""
        model = StoredModel.open(path)
        info, readings = model.info, []
        tables = model.file.read(range(min(2, len(info["parts"]), 1 + self.artifacts.has_test)))
        task, columns, classes = self.artifacts.task, info["columns"], None
        if task.classes and len(task.targets) == 1 and (len(columns) > 1 or len(info["classes"]) == 2):
            classes = info["classes"][-len(columns) :]
        for table, part, ids in zip(tables, (self.oof, self.test), info["ids"], strict=False):
            keys = id_names(len(ids)) if part.rows.ids else []
            readings.append(interpret(str(path), table, part, self.artifacts.manifest, Hints(keys, columns, classes)))
        found = next(self._models(str(path), [model.name, f"{path.resolve().parents[2].name}_{model.name}"], *readings))
        assert isinstance(found, Found)
        kept: dict[str, object] = {key: info[key] for key in ("params", "seconds", "versions") if key in info}
        ours = self.oof.rows
        in_our_order = (
            not ours.ids
            or len(info["ids"][0]) != len(ours.ids)
            or ((ours.locate(Rows.of(tables[0], id_names(len(ours.ids)))) == np.arange(len(tables[0]))).all())
        )
        if not in_our_order or info["fingerprints"]["folds"] != self.artifacts.manifest.fingerprints["folds"]:
            kept["other_folds"] = True
        return replace(found, info=kept)

    def pair(self, name: str, oof: Path, test: Path | None) -> Found:
        """Files whose parts the user has named."""
        readings = [self._read(self._only(oof, self.oof), self.oof, name)]
        if test is not None:
            if not self.artifacts.has_test:
                raise Fault("wrong-rows", f"This competition has no test rows for {test}. Leave --test out.")
            readings.append(self._read(self._only(test, self.test), self.test, name))
        found = [outcome for outcome in self._models(str(oof), [name], *readings) if isinstance(outcome, Found)]
        if len(found) != 1:
            columns = [key or "the unnamed one" for reading in readings for key in reading.models]
            raise Fault(
                "ambiguous",
                f"{oof} does not hold exactly one model ({listed(dict.fromkeys(columns)) or 'no predictions'}). "
                "Choose with --column.",
            )
        return replace(found[0], names=[name])

    def _only(self, path: Path, part: Part) -> tuple[Item, Content]:
        contents = [(item, item.read()) for item in items_in(File(path))]
        if len(contents) != 1:
            contents = [
                (i, c) for i, c in contents if self._part_of(i, c) is part and not _NO_MODEL.fullmatch(i.entry or "")
            ]
        if len(contents) != 1:
            raise Fault(
                "ambiguous", f"{path} holds {len(contents)} arrays of {part.label} rows. Save the one you mean as .npy."
            )
        return contents[0]

    def _read(self, pair: tuple[Item, Content], part: Part, name: str) -> Reading:
        item, content = pair
        values, hints = content.values, self.hints
        who = f"{name!r} ({item})"
        if isinstance(values, np.ndarray) and content.classes and values.shape[1:] == (len(content.classes),):
            hints = replace(hints, classes=hints.classes or content.classes)
        if isinstance(values, np.ndarray) and content.ids is not None:
            columns = {str(place): column for place, column in enumerate(values.reshape(len(values), -1).T)}
            values = pa.table({"id": content.ids, **columns})
        if part is self.test and hints.columns and isinstance(values, pa.Table):
            # A submission calls its one column by another name than the OOF file does.
            with suppress(Fault):
                return interpret(who, values, part, self.artifacts.manifest, hints)
            hints = replace(hints, columns=None)
        return interpret(who, values, part, self.artifacts.manifest, hints)

    def _part_of(self, item: Item, content: Content) -> Part | None:
        values = content.values
        counts = values.shape[:2] if isinstance(values, np.ndarray) else (len(values),)
        parts = [part for part in (self.oof, self.test) if counts and part.rows.count and part.fits(counts[0])]
        if not parts and counts[1:] == (self.test.rows.count,):
            parts = [self.test]
        if len(parts) != 1 and isinstance(values, pa.Table):
            parts = [part for part in (self.oof, self.test) if _has_ids_of(values, part.rows)] or parts
        if len(parts) == 1:
            return parts[0]
        if item.role is None or (item.role == "prediction" and not parts):
            return None
        return self.oof if item.role in ("oof", "train") else self.test

    def _group(self, group: Group) -> Iterator[Found | Skipped]:
        name = group.names[0]
        sides: dict[str, list[tuple[Item, Reading]]] = {"OOF": [], "test": []}
        meant = name if any(item.role == "oof" for item in group.items) else None
        failed = False
        for item in group.items:
            try:
                content = item.read()
                part = self._part_of(item, content)
                if part is None or (part is self.test and not self.artifacts.has_test):
                    raise Fault(
                        "wrong-rows", f"{item} has neither train's rows nor test's, or its name does not say which."
                    )
                reading = self._read((item, content), part, name)
                if not self._holds_predictions(item, reading, part, meant is not None and len(group.items) > 1):
                    raise Fault(
                        "no-predictions",
                        f"{item} holds data, not predictions. If it has some, name them with --column.",
                    )
                sides[part.label].append((item, reading))
            except Fault as fault:
                is_neighbour = fault.code == "no-predictions" or item.role == "train"
                failed |= not is_neighbour
                yield Skipped(str(item), fault, None if is_neighbour else meant)
        try:
            oof, test = (_the_one(name, sides[side], self.artifacts.task.classes) for side in sides)
        except Fault as fault:
            yield Skipped(", ".join(str(item) for side in sides.values() for item, _ in side), fault, name)
            return
        if oof and (test or not self.artifacts.test_is_real):
            yield from self._models(str(oof[0]), group.names, oof[1], test[1] if test else None)
        elif oof and not failed:
            cure = f"Put its test predictions beside it, or use `add --name {name} --oof FILE --test FILE`."
            yield Skipped(str(oof[0]), Fault("no-test", f"{name!r} ({oof[0]}) has no test file. {cure}"), name)
        elif test and not failed:
            orphan = Fault("no-oof", f"{name!r} ({test[0]}) has no OOF file to fit a weight on. Put one beside it.")
            yield Skipped(str(test[0]), orphan, name if group.stem and test[0].role != "submission" else None)

    def _holds_predictions(self, item: Item, reading: Reading, part: Part, has_oof_partner: bool) -> bool:
        """Neighbours are the data, its features, the target, the folds and the sample."""
        if has_oof_partner and (item.role == "oof" or part is self.test):
            return bool(reading.models)
        if not reading.models or re.search("(?i)sample.?sub", item.file.stem) or self._is_target(reading, part):
            return False
        said = any({"oof", "prediction", "submission"} & set(roles_in(name)) for name in item.names)
        is_data = len(reading.models) > 1 or reading.data_columns or _NO_MODEL.fullmatch(item.entry or item.model_name)
        return said or reading.named_as_predictions or not is_data

    def _is_target(self, reading: Reading, part: Part) -> bool:
        if part.y is None or len(reading.models) > 1:
            return False
        task, (values,) = self.artifacts.task, reading.models.values()
        truth = part.y.reshape(len(values), -1)
        if task.has_class_columns:
            truth = task.labels(truth) if values.shape[1] == 1 else truth == np.arange(task.width)
        return np.array_equal(values, truth)

    def _models(
        self, source: str, names: list[str], oof: Reading, test: Reading | None = None
    ) -> Iterator[Found | Skipped]:
        tests = dict(test.models) if test else {}
        if len(oof.models) == 1 and len(tests) > 1 and all(map(str.isdigit, tests)):
            tests = {"": np.mean(list(tests.values()), axis=0, dtype=float)}
        if len(oof.models) == len(tests) == 1:
            tests = dict(zip(oof.models, tests.values(), strict=True))
        tests = {key.casefold(): values for key, values in tests.items()}
        paired = [key for key in oof.models if test is None or key.casefold() in tests]
        for key, values in oof.models.items():
            own = [f"{name}_{key}" for name in names] if key and len(paired) > 1 else names
            if key in paired:
                extra = oof.extra_rows + (test.extra_rows if test else 0)
                yield Found(own, source, Arrays(values, tests.get(key.casefold()), oof.folds), extra)
            else:
                message = (
                    f"{source} has a column for {key!r}, and its test file has none of that name. {SETTLE} --column C."
                )
                yield Skipped(source, Fault("no-test", message), None if paired else f"{names[0]}_{key}")


def _is_ours(file: File) -> bool:
    if file.format != "parquet" or not file.path.is_file():
        return False
    with suppress(OSError, ValueError, pa.ArrowException):
        return b'"parts"' in (pq.read_metadata(file.path).metadata or {}).get(INFO_KEY.encode(), b"")
    return False


def _has_ids_of(table: pa.Table, rows: Rows) -> bool:
    keys = id_columns(table.column_names, rows)
    return bool(keys and len(table) and np.mean(rows.locate(Rows.of(table[:1_000], keys)) >= 0) > 0.5)


def _the_one(name: str, side: Sequence[tuple[Item, Reading]], classes: Sequence[object]) -> tuple[Item, Reading] | None:
    """Of several files for one part: not `train` beside `oof`, not decisions beside probabilities, not a copy."""

    def joined(reading: Reading) -> np.ndarray:
        return np.hstack(list(reading.models.values()))

    if len(side) > 1:
        side = [pair for pair in side if pair[0].role == "oof"] or side
        if classes:
            side = [pair for pair in side if np.nansum(joined(pair[1]) % 1)] or side
        first = joined(side[0][1])
        for item, other in ((item, joined(reading)) for item, reading in side[1:]):
            if other.shape != first.shape or not np.allclose(other, first, rtol=1e-4, atol=1e-6, equal_nan=True):
                raise Fault(
                    "ambiguous",
                    f"{name!r} has two files for the same rows that differ, {side[0][0]} and {item}. {SETTLE}.",
                )
    return side[0] if side else None
