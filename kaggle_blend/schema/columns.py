"""Working out the ids and the targets from a competition's files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError, format_list, pluralize, warn
from kaggle_blend.io.dtypes import as_ids, as_labels, as_values, is_text
from kaggle_blend.io.files import File
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.io.joined_table import JoinedTable
from kaggle_blend.io.table import PANDAS_INDEX, TableReader, find_column
from kaggle_blend.lazy import pc, pd
from kaggle_blend.schema.answers import is_yes_or_no
from kaggle_blend.submission.infer import SET_ASIDE
from kaggle_blend.submission.lists import as_text
from kaggle_blend.tasks.column_names import label_groups
from kaggle_blend.tasks.distribution_columns import names_by_target
from kaggle_blend.tasks.label_sets import named_separator

ID_NAME = re.compile(r"(?i:(.*[_ ])?id)|.*[a-z](Id|ID)")
_ROW_NAME = re.compile(r"(row|record|case|sample)?[_ .]?(index|idx|id|key|no|nr|num|number)\.?|row", re.IGNORECASE)
UNIQUE_IDS = "Pass id= (--id) with the columns that tell the rows apart, or --id none."
# A sample that only shows the format has few rows, and few beside test's.
MAX_SHOWN_ROWS, MAX_SHOWN_SHARE = 100, 0.2


def real_columns(reader: TableReader) -> list[str]:
    return [name for name in reader.names if not PANDAS_INDEX.fullmatch(name)]


@dataclass
class CompetitionFiles:
    train: TableReader
    test: TableReader | None
    sample: TableReader | None

    def __post_init__(self) -> None:
        self.sample_table: pa.Table | None = None
        self.has_header = True
        if self.sample:
            self.has_header = not self._lacks_header(self.sample)
            reader = self.sample
            if reader.has_header != self.has_header:
                reader = TableReader(self.sample.file, self.has_header)
            self.sample_table = reader.read(real_columns(reader))
            if not self.has_header:
                self.sample_table = self.sample_table.rename_columns([f"column {int(n) + 1}" for n in reader.names])
        if self.sample_table is not None:
            self.header = self.sample_table.column_names
        else:
            self.header = []

    def use_sample(self, table: pa.Table) -> None:
        self.sample_table, self.header = table, table.column_names

    @property
    def test_count(self) -> int:
        return len(self._test_start)

    @cached_property
    def _test_start(self) -> pa.Table:
        """Test's first columns, where an id would be."""
        assert self.test
        return self.test.read(real_columns(self.test)[:3] or self.test.names)

    def _lacks_header(self, sample: TableReader) -> bool:
        """A first row of whole numbers or labels looks like a header, but starts as the other rows do."""
        first = sample.names[0]
        if not sample.is_csv:
            return False
        if not sample.has_header:
            # It may yet be one of numbers, such as `sample,0.5,1.5`.
            first = sample.read_rows([first], np.arange(1))[first][0].as_py()
            return not (self.train.find(first) and not first[:1].isdigit())
        if self.train.find(first) or (self.test and self.test.find(first)) or PANDAS_INDEX.fullmatch(first):
            return False
        below = sample.read([first])[first]
        if self.test and len(below) == len(self._test_start):
            return False
        known = [below, *(self._test_start.columns if self.test else ())]
        return first.isdecimal() or any(pc.index(column, first).as_py() >= 0 for column in known if is_text(column))

    @property
    def sample_is_short(self) -> bool:
        if self.sample_table is None or self.test is None or len(self.sample_table) > MAX_SHOWN_ROWS:
            return False
        return len(self.sample_table) < MAX_SHOWN_SHARE * len(self._test_start)

    def join_labels(self, candidates: Sequence[File], targets: Sequence[str]) -> File | None:
        """If train lacks the target, join the file that has it, and return that file."""
        wanted = targets or self.header[1:]
        if not candidates or (wanted and all(map(self.train.find, wanted))):
            return None
        readers = [TableReader(file) for file in candidates]
        fitting = [reader for reader in readers if wanted and all(map(reader.find, wanted))]
        if not fitting:
            if targets or not all(self.in_test(name) for name in real_columns(self.train) if self.test):
                return None
            if self.test is None and not any(self.train.find(reader.names[0]) for reader in readers):
                return None
            fitting = readers
        if len(fitting) > 1:
            raise BlendError(
                f"The labels to join to {self.train.file} could be in "
                f"{format_list(reader.file.name for reader in fitting)}. "
                "Pass target= (--target) with a column of the right one."
            )
        self.train = JoinedTable(self.train, fitting[0])
        if not self.train.keys:
            warn(f"{self.train.file} and {fitting[0].file} share no id column, so they are joined row by row.")
        return fitting[0].file

    def in_test(self, name: str) -> str | None:
        """Test's column of that name, unless it is only a blank left for the target."""
        found = self.test.find(name) if self.test else None
        if self.test and found and find_column(name, self.header[1:]):
            values = as_values(self.test.read([found])[found])
            if len(values) > 1 and len(values.unique()) == 1 and name == self.header[-1]:
                return None
            if len(values) and values.null_count == len(values):
                return None
        return found

    def id_columns(self, given: Sequence[str] | None, targets: Sequence[str]) -> dict[str, str]:
        """The submission's id columns, each with its name in the test file if it is there."""
        if self.sample_table is None:
            reader = self.test or self.train
            if given is not None:
                names = [reader.require(name, "id= (--id)") for name in given]
            else:
                names = self.likely_id()
            return {name: name for name in names}
        others = [name for name in self.header if not find_column(name, targets)]
        shared = {name: found for name in others if (found := self.in_test(name))}
        if self.test is None:
            wanted = given or self.header[:1]
            shared = {name: name for name in others if find_column(name, wanted) and len(self.header) > 1}
        if shared or len(self.header) == 1 or not others or self.test is None:
            return shared
        if given and len(given) == 1:
            return {others[0]: self.test.require(given[0], "id= (--id)")}
        ids = as_ids(self.sample_table[others[0]])
        if len(ids.unique()) < len(ids):
            return {}
        test, shown = self._test_start, RowIndex(others[:1], [ids], len(ids))
        twins = [name for name in test.column_names if self._are_tests_ids(shown, RowIndex.of(test, [name]))]
        return {others[0]: twins[0] if twins else others[0]}

    def _are_tests_ids(self, shown: RowIndex, test: RowIndex) -> bool:
        is_as_long = shown.count == test.count or (self.sample_is_short and not test.repeats().any())
        return is_as_long and test.locate(shown, exactly=True).min(initial=0) >= 0

    def likely_id(self) -> list[str]:
        columns = real_columns(self.train)
        for name in columns:
            named = name.lower() == "id" or (name == columns[0] and ID_NAME.fullmatch(name))
            if named and (self.test is None or self.test.find(name)):
                return [self.test.require(name, "the id") if self.test else name]
        if self.test and columns and (found := self.test.find(columns[0])):
            parts = [RowIndex.of(reader.read([n]), [n]) for reader, n in ((self.train, columns[0]), (self.test, found))]
            if all(rows.count and not rows.ids[0].null_count and not rows.repeats().any() for rows in parts):
                restarts = all(map(_counts_rows, parts)) and parts[0].describe(0) == parts[1].describe(0)
                if restarts or _ROW_NAME.fullmatch(found):
                    return [found]
                return []
        return []

    def train_only(self, taken: Sequence[str]) -> list[str]:
        return [name for name in real_columns(self.train) if name not in taken and not self.in_test(name)]

    def targets(self, predicted: list[str], taken: Sequence[str], has_distribution: bool) -> list[str]:
        """The train columns that the sample's `predicted` ones are for."""
        named = [self.train.find(name) for name in predicted]
        if predicted and all(named):
            return [name for name in named if name]
        candidates = self.train_only(taken)
        if len(predicted) > 1 and self.has_header and candidates:
            if found := _named_by(candidates, predicted, has_distribution):
                return found
            table = self.train.read(candidates)
            named_classes = [name for name in candidates if _names_its_classes(table, name, predicted)]
            if not named_classes:
                self._refuse_stray_labels(table, predicted)
            # The other columns may be the label and its probability.
            candidates = named_classes or (candidates if len(predicted) == 2 or has_distribution else [])
        if len(candidates) > 1:
            candidates = [name for name in candidates if name.lower() not in ("fold", "kfold")]
        if not self.has_header and len(candidates) == len(predicted):
            return candidates
        if len(predicted) == 1 and len(candidates) > 1 and self._lists_some_of(predicted[0], candidates):
            return candidates
        if len(candidates) != 1:
            if candidates:
                hint = f"it could be {format_list(candidates)}"
            else:
                hint = f"no column fits {format_list(predicted) or 'it'}"
            apart = " If the labels are in another file, join it to this one."
            if candidates:
                apart = ""
            raise BlendError(
                f"Cannot tell the target in {self.train.file}: {hint}. "
                f"Pass --target COLUMN (in Python, target=).{apart}"
            )
        return candidates

    def _refuse_stray_labels(self, table: pa.Table, classes: list[str]) -> None:
        for name in table.column_names:
            labels = {str(label) for label in pc.unique(as_labels(table[name])).drop_null().to_pylist()}
            if len(classes) > 2 and set(classes) < labels and len(labels) <= 2 * len(classes):
                raise BlendError(
                    f"{self.train.file} has {format_list(sorted(labels - set(classes)))} in {name!r}, and the sample "
                    f"has columns only for {format_list(classes)}. Correct those labels."
                )

    def _lists_some_of(self, column: str, names: list[str]) -> bool:
        """Whether the sample's cells name train's yes/no columns."""
        assert self.sample_table is not None
        cells = as_text(self.sample_table[column][:10_000]).unique().to_pylist()
        listed = {word for cell in cells for word in ([cell] if cell in names else re.findall(r"[^\s,;|]+", cell))}
        return bool(listed) and listed <= set(names) and all(map(is_yes_or_no, self.train.read(names).columns))

    def test_rows(self, id_columns: dict[str, str], given: Sequence[str] | None) -> tuple[RowIndex | None, np.ndarray]:
        """The test rows in file order, and the place among them of each of the submission's rows."""
        keys = [name for name, source in id_columns.items() if given is None or find_column(source, given)]
        if given and len(keys) < len(given):
            raise BlendError(
                f"id= (--id) {format_list(given)} must be in both the test file and the sample. Check the names."
            )
        names = [id_columns[key] for key in keys]
        sample = None
        if self.sample and self.sample_table is not None and self.sample_is_short:
            self._check_ids_in_test(self.sample, id_columns)
        elif self.sample and self.sample_table is not None:
            sample = RowIndex(names, RowIndex.of(self.sample_table, keys).ids, len(self.sample_table))
            sample.check_unique(self.sample.file, UNIQUE_IDS)
        if self.test is None:
            return sample, np.arange(sample.count if sample else 0)
        in_test = all(name in self.test.names for name in names)
        test = RowIndex.of(self.test.read((names if in_test else []) or self.test.names[:1]), names if in_test else [])
        test.check_unique(self.test.file, UNIQUE_IDS)
        if sample is None or self.sample is None:
            return test, np.arange(test.count)
        if sample.count != test.count:
            raise BlendError(
                f"{self.sample.file} has {pluralize(sample.count, 'row')} and {self.test.file} has {test.count:,}. "
                f"They must hold the same rows: check test= and sample= (--test, --sample), or {SET_ASIDE}."
            )
        if not in_test and not _counts_rows(sample):
            raise BlendError(
                f"{self.test.file} has no column {format_list(names)} to match {self.sample.file} by. "
                "Pass id= (--id) with test's id column, or --id none if the rows are in the same order."
            )
        if not test.ids:
            return sample, np.arange(test.count)
        places = test.locate(sample)
        if places.min(initial=0) < 0:
            raise BlendError(
                f"{self.sample.file} has {pluralize(np.count_nonzero(places < 0), 'row')} that {self.test.file} lacks "
                f"(first {sample.describe(int(places.argmin()))}). "
                "Check test=, sample= and id= (--test, --sample, --id)."
            )
        # The sample's spelling of an id is the one that Kaggle wants back.
        return sample.take(np.argsort(places)), places

    def _check_ids_in_test(self, sample: TableReader, id_columns: dict[str, str]) -> None:
        assert self.test
        short = f"{sample.file} has only {pluralize(len(self.sample_table or ()), 'row')}"
        if lacking := [name for name, source in id_columns.items() if source not in self.test.names]:
            raise BlendError(
                f"{short}, and {self.test.file} has no column {format_list(lacking)} to take the other ids from. "
                f"Pass id= (--id) with test's id column, or {SET_ASIDE}."
            )
        warn(f"{short}, so it only gives the format. The submission has a row for each row of {self.test.file}.")

    def submission_ids(self, id_columns: dict[str, str]) -> list[pa.ChunkedArray]:
        """The submission's columns other than predictions."""
        if self.sample_table is not None and not self.sample_is_short:
            return [as_ids(self.sample_table[name]) for name in id_columns]
        assert self.test
        table = self.test.read(list(id_columns.values()))
        return [as_ids(table[source]) for source in id_columns.values()]


def _counts_rows(rows: RowIndex) -> bool:
    if len(rows.ids) != 1 or is_text(rows.ids[0]):
        return not rows.ids
    return bool((np.diff(rows.ids[0].to_numpy()) == 1).all())


def _named_by(candidates: list[str], predicted: list[str], has_distribution: bool) -> list[str]:
    """The columns whose names are in the sample's, as `Tg` is in `pred_Tg` or in `Tg_q10`."""
    holders = {name: held for name, held in names_by_target(candidates, predicted).items() if held}
    counts = {len(held) for held in holders.values()}
    if len(counts) != 1 or (counts != {1} and not has_distribution):
        return []
    # Spreads need not bear their targets' names.
    covers = len(holders) * min(counts) in (len(predicted), len(predicted) / 2 if has_distribution else None)
    is_alike = has_distribution or len({rest for held in holders.values() for rest in held.values()}) == 1
    if covers and is_alike:
        return list(holders)
    return []


def _names_its_classes(table: pa.Table, name: str, columns: list[str]) -> bool:
    cells = pc.unique(as_labels(table[name])).drop_null().to_pylist()
    if len(columns) - len(cells) in (0, 1) and label_groups([str(label) for label in cells], columns):
        return True
    return bool(cells) and isinstance(cells[0], str) and named_separator(pd.Series(cells), columns) is not None
