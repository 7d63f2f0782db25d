"""The data before any model: its target and columns, how test differs, and what would mislead a model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from kaggle_blend.audit.target_encoding import leaking_columns
from kaggle_blend.diagnosis import drift
from kaggle_blend.diagnosis.column_facts import ONLY_IN_TRAIN, ColumnFacts, Survey
from kaggle_blend.diagnosis.sample import RawColumns
from kaggle_blend.diagnosis.target_summary import TargetSummary, summarize_target
from kaggle_blend.errors import format_list
from kaggle_blend.lazy import pd
from kaggle_blend.store.competition_data import CompetitionData

NOTABLE_SHIFT, NOTABLE_AUC, NOTABLE_ORDER = 0.1, 0.6, 0.05
# The strength at which a column is the target under another name, and at which one that test lacks is a leak.
EXACT, STRONG = 0.999, 0.3
# Over the number of rows, the strength that noise does not reach.
CHANCE_CHI_SQUARED = 20
MAX_ENCODED_CELLS = 10_000_000
NAMED = 4


@dataclass(frozen=True)
class Concern:
    """There is at most one for each `code`."""

    code: str
    columns: list[str]
    message: str


@dataclass(frozen=True, repr=False, eq=False)
class DataDiagnosis:
    """`Competition.inspect` describes the fields."""

    findings: list[Concern]
    train_rows: int
    test_rows: int
    sampled_rows: int
    target: TargetSummary
    columns: pd.DataFrame
    adversarial_auc: float | None
    folds: str
    train_copies: int
    test_copies: int


def diagnose_data(data: CompetitionData, raw: RawColumns | None = None) -> DataDiagnosis:
    raw, manifest = raw or RawColumns.read(data), data.manifest
    survey = Survey(data, raw)
    facts, separation = survey.columns(), survey.separation()
    leak = list(_leak(data, raw, facts))
    leaking = {name for finding in leak for name in finding.columns}
    others = [column for column in facts if column.name not in leaking]
    findings = [
        *leak,
        *_folds_finding(data),
        *_drift(others, separation, survey.is_random),
        *_not_in_test(others),
        *_row_order(survey),
        *_constant(others),
        *_repeated_columns(raw),
    ]
    train_copies, test_copies = _copies(raw)
    return DataDiagnosis(
        findings=findings,
        train_rows=manifest.train_rows,
        test_rows=manifest.test_rows,
        sampled_rows=len(survey.rows),
        target=summarize_target(data.artifacts.truth),
        columns=pd.DataFrame(map(asdict, facts)).drop(columns=["lacks_in_test", "is_constant"]),
        adversarial_auc=separation.auc if separation else None,
        folds=_folds_text(data),
        train_copies=train_copies,
        test_copies=test_copies,
    )


def _leak(data: CompetitionData, raw: RawColumns, facts: list[ColumnFacts]) -> Iterator[Concern]:
    lacking = [one.name for one in facts if one.lacks_in_test and one.strength >= STRONG]
    used = [one for one in facts if one.kind != "unused" and one.name not in lacking]
    exact = [one.name for one in used if one.strength >= EXACT]
    encoded = _target_encodings(data, raw, [one.name for one in used if one.kind == "number" and one.name not in exact])
    sentences = []
    if lacking:
        sentences.append(
            f"Strong in train, but absent, blank or one value in test: {format_list(lacking, NAMED)}. Such a column "
            "was probably recorded after the outcome, so keep it from your models."
        )
    if exact:
        sentences.append(
            f"Train's target follows almost exactly from {format_list(exact, NAMED)}. Trust such a column only if it "
            "means the same in test."
        )
    if encoded:
        sentences.append(
            f"Made from the target over the whole of train: {format_list(encoded, NAMED)}. Such a mean holds each "
            "row's own answer, so CV scores with it will be too hopeful."
        )
    if sentences:
        yield Concern("leak", [*lacking, *exact, *encoded], " ".join(sentences))


def _target_encodings(data: CompetitionData, raw: RawColumns, names: list[str]) -> list[str]:
    """It takes every row of a level to see this, so a sample will not do."""
    if raw.train.size > MAX_ENCODED_CELLS:
        return []
    fractions = [name for name in names if raw.train[name].dtype.kind == "f" and (raw.train[name] % 1 > 0).any()]
    return list(leaking_columns(raw.train[fractions], raw.train.drop(columns=fractions), data.artifacts.truth))


def _drift(facts: list[ColumnFacts], separation: drift.Separation | None, is_random: bool) -> Iterator[Concern]:
    shifted = [one for one in facts if one.drift >= NOTABLE_SHIFT and one.kind != "unused" and not one.is_expected]
    names = [one.name for one in sorted(shifted, key=lambda one: -one.drift)]
    advice = "CV cannot show what that costs, so try a model without such columns on the leaderboard."
    if names:
        yield Concern("drift", names, f"Test differs from train in {format_list(names, NAMED)}. {advice}")
    elif is_random and separation and separation.columns and separation.auc >= NOTABLE_AUC:
        together = format_list(separation.columns, NAMED)
        message = f"No column differs much alone, but a model tells test from train by {together}. {advice}"
        yield Concern("drift", separation.columns, message)


def _not_in_test(facts: list[ColumnFacts]) -> Iterator[Concern]:
    unused = [one for one in facts if one.kind == "unused" and one.description != ONLY_IN_TRAIN]
    if names := [one.name for one in unused if one.lacks_in_test]:
        message = f"Blank or one value in all of test, and so left out: {format_list(names, NAMED)}."
        yield Concern("not-in-test", names, message)


def _row_order(survey: Survey) -> Iterator[Concern]:
    if not survey.is_random:
        return
    strengths = survey.order_strengths()
    notable = max(NOTABLE_ORDER, CHANCE_CHI_SQUARED / len(survey.rows))
    if (strongest := max(strengths.values())) >= notable:
        names = [name for name, strength in strengths.items() if name and strength >= notable]
        message = (
            f"{format_list(names) or 'The order of the rows'} predicts {strongest:.0%} of the target's variance. "
            "Train may be sorted, or joined from batches. See whether test is too."
        )
        yield Concern("row-order", names, message)


def _constant(facts: list[ColumnFacts]) -> Iterator[Concern]:
    if names := [one.name for one in facts if one.is_constant]:
        yield Concern("constant", names, f"Constant in train, and so left out: {format_list(names, NAMED)}.")


def _repeated_columns(raw: RawColumns) -> Iterator[Concern]:
    alike: dict[bytes, list[str]] = {}
    originals = {}
    step = max(len(raw.train) // 2_000, 1)
    for name in dict.fromkeys(raw.sources.values()):
        column = raw.train[name]
        earlier = alike.setdefault(_hashes(column.iloc[::step]).tobytes(), [])
        for other in earlier:
            if column.equals(raw.train[other]) and (raw.test is None or raw.test[name].equals(raw.test[other])):
                originals[name] = other
                break
        else:
            earlier.append(name)
    if originals:
        names = list(originals)
        message = f"The same values as in {format_list(originals.values(), NAMED)} are in {format_list(names, NAMED)}."
        yield Concern("repeated-column", names, message)


def _folds_finding(data: CompetitionData) -> Iterator[Concern]:
    split, folds = data.manifest.split, data.artifacts.folds
    if split is None or data.manifest.imitates_split or folds.in_time_order:
        return
    is_unheeded = split.kind == "time"
    if split.kind == "groups" and all(name in data.train for name in split.columns):
        is_unheeded = not folds.keep_whole(pd.factorize(_hashes(data.train[split.columns]))[0])
    if is_unheeded:
        message = (
            f"The folds are not {split}, as test is, so CV scores may be too hopeful. Run `init` with another folder "
            "as artifacts= (--artifacts), and without folds= (--folds)."
        )
        yield Concern("folds", split.columns, message)


def _folds_text(data: CompetitionData) -> str:
    manifest, split = data.manifest, data.manifest.split
    text = f"{manifest.fold_count}, {manifest.scheme}"
    if split is None or not split.evidence:
        return text
    if manifest.imitates_split or split.is_random:
        return f"{text}: {split.evidence}"
    return f"{text}. The data calls for folds {split}: {split.evidence}"


def _copies(raw: RawColumns) -> tuple[int, int]:
    """How many of train's rows repeat an earlier one in every used column, and how many of test's repeat train's."""
    names = list(dict.fromkeys(raw.sources.values()))
    if not names:
        return 0, 0
    parts = [raw.train] if raw.test is None else [raw.train, raw.test]
    rows = np.arange(sum(map(len, parts)))
    keys = np.zeros(len(rows), np.uint64)
    # The most varied columns first. Most rows then soon prove unique, and the other columns are not read for them.
    names.sort(key=lambda name: -raw.train[name].iloc[:2_000].nunique())
    for start in range(0, len(names), 4):
        both = pd.concat([part[names[start : start + 4]] for part in parts], ignore_index=True)
        keys = keys * np.uint64(1_000_003) + _hashes(both.iloc[rows])
        ordered = np.sort(keys)
        is_repeated = pd.Series(keys).isin(ordered[1:][ordered[1:] == ordered[:-1]]).to_numpy()
        rows, keys = rows[is_repeated], keys[is_repeated]
    ours, theirs = pd.Series(keys[rows < len(raw.train)]), pd.Series(keys[rows >= len(raw.train)])
    return int(ours.duplicated().sum()), int(theirs.isin(ours).sum())


def _hashes(values: pd.Series | pd.DataFrame) -> np.ndarray:
    frame = pd.DataFrame(values)
    # Cells that hold lists cannot be hashed as they are.
    frame = frame.astype({name: str for name, kind in frame.dtypes.items() if pd.api.types.is_object_dtype(kind)})
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()
