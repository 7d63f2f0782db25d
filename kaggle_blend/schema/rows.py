"""Working out how the submission's rows stand to the test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError, format_list, pluralize, warn
from kaggle_blend.io.dtypes import as_ids, as_values, is_text
from kaggle_blend.io.ids import UNKNOWN, RowIndex
from kaggle_blend.io.table import find_column
from kaggle_blend.lazy import pc
from kaggle_blend.schema.columns import ID_NAME, UNIQUE_IDS, CompetitionFiles, real_columns
from kaggle_blend.submission import melting
from kaggle_blend.submission.infer import SET_ASIDE
from kaggle_blend.submission.layouts import Aggregated, Candidates, Layout, SubmissionRows
from kaggle_blend.submission.lists import as_text, separator_in, split_lists

# With fewer repeats than this, an id that is unique in train was repeated by mistake.
MIN_REPEATED_SHARE = 0.1
MAX_GROUP_COLUMNS = 50


@dataclass(frozen=True)
class Rows:
    """`id_columns` maps the submission's ids to their names in the test file. There may be no test rows at all."""

    layout: Layout
    id_columns: dict[str, str]
    test: RowIndex | None = None
    submission: SubmissionRows | None = None


def melted_sample(
    files: CompetitionFiles, given: Sequence[str] | None
) -> tuple[melting.MeltedSample, dict[str, str]] | None:
    """The sample and its id columns, if it has a row for each id and target."""
    table = files.sample_table
    if table is None or table.num_columns < 2 or given == [] or not len(table):
        return None
    first = next((name for name in files.header if ID_NAME.fullmatch(name)), files.header[0])
    if files.test is None:
        ids = [name for name in files.header if find_column(name, given or [first])]
        if found := melting.named_in_a_column(table, ids):
            return found, {name: name for name in ids}
        known = None
        if is_text(table[first]):
            known = melting.ids_beside_names(table[first], files.train.names)
        found = None
        if known is not None:
            found = melting.joined_to_ids(table, first, known)
        source = (given or files.likely_id() or [first])[0]
        if found and len(found.layout.parts) > 1:
            return (found, {first: source})
        return None
    shared = {name: source for name in files.header if (source := files.in_test(name))}
    if found := melting.named_in_a_column(table, list(shared)):
        return found, shared
    names, cell = real_columns(files.test), str(table[first][0].as_py()).strip()
    likely = [shared.get(first), *map(files.test.find, given or ()), *filter(ID_NAME.fullmatch, names), *names[:3]]
    columns = {}
    for source in dict.fromkeys(filter(None, likely)) if is_text(table[first]) and not cell.isdecimal() else ():
        if not pa.types.is_floating((column := files.test.read([source])[source]).type):
            columns[source] = as_text(column)
            if pc.index(columns[source], cell).as_py() >= 0:
                return None
    for source, column in columns.items():
        # Ids made of several test columns split in the same way, but seldom into a full grid.
        if (found := melting.joined_to_ids(table, first, column)) and (found.is_full or len(table) != files.test_count):
            return found, {first: source}
    if columns and len(table) != files.test_count:
        # The rows may be for groups of test rows, under a column of any name.
        others = files.test.read([name for name in names[:MAX_GROUP_COLUMNS] if name not in columns])
        for source, column in zip(others.column_names, others.columns, strict=True):
            found = None
            if not pa.types.is_floating(column.type):
                found = melting.joined_to_ids(table, first, column)
            if found and found.is_full and found.layout.separator:
                return found, {first: source}
    return None


def a_row_each(files: CompetitionFiles, id_columns: dict[str, str], given: Sequence[str] | None) -> Rows:
    test, places = files.test_rows(id_columns, given)
    if test is None or not test.count:
        return Rows(Layout(), id_columns, test)
    ids = dict(zip(id_columns, files.submission_ids(id_columns), strict=True))
    keys = [name for name, source in id_columns.items() if source in test.names]
    return Rows(Layout(), id_columns, test, SubmissionRows(ids, keys, places, test.count))


def shared_ids(files: CompetitionFiles, id_columns: dict[str, str], by: str | None) -> dict[str, str] | None:
    """The sample's id columns, if each of its rows stands for several test rows."""
    sample, test = files.sample_table, files.test
    if sample is None or test is None or len(files.header) < 2 or (len(sample) == files.test_count and by is None):
        return None
    first, named = files.header[0], {name: source for name, source in id_columns.items() if name != files.header[-1]}
    options = []
    if named and all(source in test.names for source in named.values()):
        options = [named]
    if not test.find(first):
        others = [name for name in real_columns(test) if name == by or ID_NAME.fullmatch(name)]
        options += [{first: name} for name in sorted(others, key=lambda name: name != by)]
    for option in options:
        sources = list(option.values())
        listed, rows = RowIndex.of(sample, list(option)), RowIndex.of(test.read(sources), sources)
        if not (repeated := rows.repeats().mean()) or listed.repeats().any():
            continue
        if repeated < MIN_REPEATED_SHARE and all(map(files.train.find, sources)) and _is_unique(files, sources):
            continue
        is_named = all(find_column(name, [source]) for name, source in option.items()) or sources == [by]
        places = listed.locate(rows)
        if (places >= 0).mean() > 0.5 if is_named else places.min() >= 0 and len(np.unique(places)) == listed.count:
            return option
    return None


def _is_unique(files: CompetitionFiles, names: Sequence[str], in_test: bool = False) -> bool:
    table = files.test if in_test else files.train
    assert table
    found = [table.find(name) or name for name in names]
    if not set(found) <= set(table.names):
        return False
    rows = RowIndex.of(table.read(found), found)
    return not any(column.null_count for column in rows.ids) and not rows.repeats().any()


def aggregated(files: CompetitionFiles, id_columns: dict[str, str], given: Sequence[str] | None) -> Rows:
    return _grouped(files, Aggregated(), id_columns, _row_ids(files, id_columns, given, []))


def candidates(files: CompetitionFiles, id_columns: dict[str, str], given: Sequence[str] | None, k: int) -> Rows:
    assert files.test
    by, cells = list(id_columns.values()), pa.chunked_array([[""]])
    if files.sample_table is not None:
        cells = as_text(files.sample_table[files.header[-1]][:10_000])
    separator = separator_in(cells.to_pylist(), " ")
    shown = split_lists(cells, separator)[0].unique().to_pylist()
    item = _item_column(files, by, given, shown)
    is_padded = len(set(map(len, shown))) == 1 and all(map(str.isdecimal, shown)) and min(shown).startswith("0")
    are_numbers = not is_text(as_ids(files.test.read([item])[item]))
    layout = Candidates(item, k, separator, len(shown[0]) if is_padded and are_numbers else 0)
    return _grouped(files, layout, id_columns, _row_ids(files, id_columns, given, [*by, item]))


def _item_column(files: CompetitionFiles, by: list[str], given: Sequence[str] | None, shown: list[str]) -> str:
    """The test column whose values the submission lists."""
    assert files.test
    named = [files.test.require(name, "id= (--id)") for name in given or ()]
    if len(others := [name for name in named if name not in by]) == 1 and len(named) > 1:
        return others[0]
    if files.header and (found := files.test.find(files.header[-1])):
        return found
    table, suited = files.test.read(real_columns(files.test)), {}
    for name in (name for name in table.column_names if name not in by):
        if pa.types.is_floating(as_values(table[name][:1_000]).type):
            continue
        if not RowIndex.of(table, [*by, name]).repeats().any():
            distinct = as_text(table[name]).unique()
            bare = [pc.utf8_ltrim(text, "0") for text in (pa.array(shown, pa.string()), distinct)]
            is_shown = bool(shown) and pc.mean(pc.is_in(*bare)).as_py() > 0.5
            # An item is offered to several groups, which a row's own id never is.
            is_shared = len(distinct) < len(table)
            is_named = bool(ID_NAME.fullmatch(name)) or name in named
            suited[name] = (is_shown and is_shared) + is_shown + 2 * (is_named and is_shared) + is_named
    best = [name for name, marks in suited.items() if marks == max(suited.values()) and (marks or len(suited) == 1)]
    if len(best) != 1:
        hint = "none has each value once in a group"
        if suited:
            hint = f"it could be {format_list(best or suited)}"
        raise BlendError(
            f"Cannot tell which column of {files.test.file} names the candidates of each {format_list(by)}: {hint}. "
            f"Pass both: id=[{by[0]!r}, COLUMN] (--id {by[0]} COLUMN)."
        )
    return best[0]


def _row_ids(
    files: CompetitionFiles, id_columns: dict[str, str], given: Sequence[str] | None, pair: list[str]
) -> list[str]:
    """What tells test rows apart, where the submission's ids do not."""
    assert files.test
    if given is not None:
        named = [files.test.require(name, "id= (--id)") for name in given]
        if not named or not set(named) <= set(id_columns.values()):
            if set(named) < set(pair) and named and not _is_unique(files, named, True):
                return pair
            return named
    names = sorted(filter(ID_NAME.fullmatch, real_columns(files.test)), key=lambda name: name.lower() != "id")
    options = [*([name] for name in names[:5] if name not in pair[:-1]), pair]
    return next(
        (option for option in options if option and _is_unique(files, option, True) and _is_unique(files, option)), []
    )


def _grouped(files: CompetitionFiles, layout: Layout, id_columns: dict[str, str], row_ids: list[str]) -> Rows:
    assert files.test
    table = files.test.read([*row_ids, *id_columns.values(), *layout.test_columns])
    test, columns = RowIndex.of(table, row_ids), {name: as_ids(table[name]) for name in table.column_names}
    test.check_unique(files.test.file, UNIQUE_IDS)
    RowIndex.of(table, table.column_names).check_filled(files.test.file)
    rows = layout.rows({name: columns[source] for name, source in id_columns.items()}, [], columns, len(table))
    if files.sample_table is None or files.sample is None:
        return Rows(layout, id_columns, test, rows)
    listed = RowIndex.of(files.sample_table, rows.keys)
    found, places = listed.locate(rows.index), np.full(listed.count, UNKNOWN)
    if found.min() < 0:
        raise BlendError(
            f"{files.test.file} has {pluralize((found < 0).sum(), 'value')} of {format_list(id_columns.values())} that "
            f"{files.sample.file} lacks (first {rows.index.describe(int(found.argmin()))}). "
            f"Drop those test rows, or {SET_ASIDE}."
        )
    places[found] = rows.places
    if (unmatched := places < 0).any():
        lacking = (
            f"{files.sample.file} has {pluralize(unmatched.sum(), 'row')} that {files.test.file} lacks "
            f"(first {listed.describe(int(unmatched.argmax()))})"
        )
        if not isinstance(layout, Candidates):
            raise BlendError(f"{lacking}. Check test= and sample= (--test, --sample).")
        warn(f"{lacking}, so their lists will be empty. Add candidates for them, such as the most popular items.")
    ids = dict(zip(rows.keys, listed.ids, strict=True))
    return Rows(layout, id_columns, test, replace(rows, ids=ids, places=places))
