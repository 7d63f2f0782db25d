"""A competition's shape, from its files, its metric and the options: the rows, the task and the submission."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.io.dtypes import as_ids, as_values, is_text
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.lazy import pd
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.metrics.task_inference import infer_task
from kaggle_blend.schema import rows as layouts
from kaggle_blend.schema.answers import answers_in, is_yes_or_no
from kaggle_blend.schema.columns import CompetitionFiles
from kaggle_blend.schema.options import NONE, OWN_FOLDS, Options
from kaggle_blend.submission.formats import SubmissionFormat
from kaggle_blend.submission.infer import Sample, infer_format
from kaggle_blend.submission.layouts import Aggregated, Candidates, SubmissionRows
from kaggle_blend.submission.melting import MeltedSample
from kaggle_blend.tasks.task import Task

ROLES = ("folds", "groups", "time", "weights", "by", "event")


@dataclass(frozen=True)
class Columns:
    """What train's columns are for. `reserved` has the column of each of `ROLES` that has one."""

    ids: list[str]
    targets: list[str]
    reserved: dict[str, str]
    # Together, they say which submission row a train row would be part of.
    units: list[str]


@dataclass(frozen=True)
class Shape:
    """All that is known before the answers are read. `files` has the sample with a column for each prediction."""

    files: CompetitionFiles
    columns: Columns
    rows: layouts.Rows
    melted: MeltedSample | None

    @classmethod
    def infer(cls, files: CompetitionFiles, metric: Scorer, options: Options) -> "Shape":
        train = files.train
        given = {role: getattr(options, role) for role in ROLES}
        named = {role: name for role, name in given.items() if isinstance(name, str) and name not in (OWN_FOLDS, NONE)}
        reserved = {role: train.require(name, f"{role}= (--{role})") for role, name in named.items()}
        targets = [train.require(name, "target= (--target)") for name in options.target or ()]
        melted, id_columns = layouts.melted_sample(files, options.id) or (None, {})
        if melted:
            files.use_sample(melted.wide)
        else:
            id_columns = files.id_columns(options.id, targets)
        by = None
        if files.test and "by" in reserved:
            by = files.test.find(reserved["by"])
        shared = layouts.shared_ids(files, id_columns, by if metric.k else None)
        if by and metric.k and files.sample is None:
            shared = {by: by}
        plain = None
        if not shared:
            plain = layouts.a_row_each(files, id_columns, options.id)
        ids = []
        if plain:
            ids = _in_train(files, plain.test.names if plain.test else id_columns.values())
        predicted = [name for name in files.header if name not in (shared or id_columns)]
        if shared:
            predicted = [name for name in predicted if not (metric.k and files.in_test(name))]
        targets, event = _answers(files, metric, targets, predicted, [*ids, *reserved.values()], reserved.get("event"))
        reserved |= {"event": event} if event else {}
        if melted and not options.target:
            # The sample's rows may come in any order.
            targets.sort(key=train.names.index)
        if plain or not shared:
            assert plain
            return cls(files, Columns(ids, targets, reserved, []), plain, melted)
        keys = _in_train(files, shared.values())
        if metric.k and "by" not in reserved and len(keys) == 1 and _ranks_candidates(files, keys, targets):
            reserved["by"] = keys[0]
        if metric.k and "by" in reserved and not melted:
            if keys != [reserved["by"]]:
                raise BlendError(
                    f"The sample has a row for each {format_list(shared.values())}, so its candidates cannot be "
                    f"ranked by {reserved['by']!r}. Check by= (--by)."
                )
            rows, keys = layouts.candidates(files, shared, options.id, metric.k), []
        else:
            rows = layouts.aggregated(files, shared, options.id)
        assert rows.test
        return cls(files, Columns(_in_train(files, rows.test.names), targets, reserved, keys), rows, melted)

    @property
    def _predicted(self) -> list[str]:
        return [name for name in self.files.header if name not in self.rows.id_columns]

    def task(self, table: pa.Table, metric: Scorer, options: Options) -> tuple[Task, Scorer, np.ndarray]:
        """From train's `table`."""
        reserved = self.columns.reserved
        has_candidates = bool(metric.k) and "by" in reserved
        answers = answers_in(table, self.columns.targets, metric.reads_numbers or has_candidates)
        event = None
        if "event" in reserved:
            event = answers_in(table, [reserved["event"]], True).iloc[:, 0]
        return infer_task(
            answers,
            metric,
            options.positive,
            event=event,
            has_candidates=has_candidates,
            separator=options.separator,
            submitted=self._predicted,
        )

    def units(self, table: pa.Table, task: Task, y: np.ndarray) -> tuple[np.ndarray | None, bool]:
        """Codes of the train rows that would share a submission row, and whether they can be scored as one."""
        names = format_list(self.rows.id_columns.values())
        if not self.columns.units:
            if isinstance(self.rows.layout, Aggregated):
                warn(
                    f"Test rows are averaged within each {names}, which {self.files.train.file} lacks, so CV scores "
                    "are of single rows. Add the column to train to score as the leaderboard does."
                )
            return None, False
        rows = RowIndex.of(table, self.columns.units)
        rows.check_filled(self.files.train.file)
        codes = pd.factorize(rows.first_rows())[0].astype(np.int32)
        values = y.reshape(len(y), -1)
        known = np.flatnonzero(task.target.known(y).reshape(len(y), -1).any(axis=1))
        first = known[RowIndex([""], [pa.chunked_array([codes[known]])], len(known)).first_rows()]
        if not (is_one := np.array_equal(values[known], values[first], equal_nan=True)):
            warn(f"The target differs within some {names} of {self.files.train.file}, so CV scores are of single rows.")
        return codes, is_one

    def submission(
        self, table: pa.Table, task: Task, metric: Scorer, has_positive: bool
    ) -> tuple[SubmissionFormat, SubmissionRows | None]:
        files, rows = self.files, self.rows
        sample = None
        if files.sample and files.sample_table is not None:
            sample = Sample(files.sample.file, files.sample_table, files.has_header)
        found = infer_format(sample, task, metric, rows.id_columns, table[self.columns.targets[0]], has_positive)
        found = replace(found, layout=rows.layout)
        if isinstance(rows.layout, Candidates) and sample is None:
            found = replace(found, header=[*rows.id_columns, "prediction"], columns=["prediction"])
        takes_numbers = isinstance(rows.layout, Aggregated) and not metric.scores_labels
        if sample and takes_numbers and any(len(cell.split()) > 1 for cell in sample.shown(found.columns[0])):
            raise BlendError(
                f"{sample.file} has a list for each {format_list(rows.id_columns)}, and {metric.name} gives a number. "
                "To rank candidates, choose map@K, ndcg@K or recall@K, and pass by= (--by)."
            )
        if self.melted is None:
            return found, rows.submission
        layout = replace(self.melted.layout, inner=rows.layout)
        found = replace(found, header=self.melted.table.column_names, layout=layout)
        wide = rows.submission
        if wide is not None and len(wide.places) > len(self.melted.wide):
            # The sample was too short to give more than the format.
            test = {source: wide.ids[name] for name, source in rows.id_columns.items()}
            return found, found.rows_for(test, wide.test_count)
        return found, wide and self.melted.rows(wide)


def _in_train(files: CompetitionFiles, names: Iterable[str]) -> list[str]:
    """Train's columns of those names, if it has them all."""
    found = [files.train.find(name) for name in names]
    if all(found):
        return [name for name in found if name]
    return []


def _answers(
    files: CompetitionFiles,
    metric: Scorer,
    targets: list[str],
    predicted: list[str],
    taken: list[str],
    event: str | None,
) -> tuple[list[str], str | None]:
    """The target columns, and the column that says whether a survival time ended in the event."""
    if metric.takes_event and event is None:
        others = []
        if files.test:
            others = [name for name in files.train_only(taken) if name not in targets]
        flags = [name for name in others if is_yes_or_no(files.train.read([name])[name])]
        if len(flags) > 1 or (files.test is None and not targets):
            raise BlendError(
                f"Cannot tell which column of {files.train.file} says whether the event happened"
                f"{f': it could be {format_list(flags)}' if flags else ''}. "
                "Pass event= (--event) and target= (--target)."
            )
        event = flags[0] if flags and (targets or len(others) > 1) else None
    if event:
        taken, predicted = [*taken, event], [name for name in predicted if files.train.find(name) != event]
    return targets or files.targets(predicted, taken, metric.response == "distribution"), event


def _ranks_candidates(files: CompetitionFiles, keys: list[str], targets: list[str]) -> bool:
    """Whether the target is a number that differs within the groups, and so is not each group's class."""
    table = files.train.read([*keys, *targets])
    if len(targets) > 1 or is_text(as_values(table[targets[0]])):
        return False
    values = as_ids(table[targets[0]])
    return not values.equals(values.take(RowIndex.of(table, keys).first_rows()))
