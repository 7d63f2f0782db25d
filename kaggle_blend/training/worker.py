"""Running one model on one fold, within its share of the cores. This is all that a worker does."""

import json
import sys
import time
import traceback
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from kaggle_blend.errors import BlendError
from kaggle_blend.frames import as_pandas
from kaggle_blend.lazy import pd
from kaggle_blend.parallel import threads_for
from kaggle_blend.training.fold import TrainingData
from kaggle_blend.training.spec import ModelSpec

Report = dict[str, Any]


@dataclass(frozen=True)
class FoldJob:
    """`results` are the folds' reports, for a refit."""

    spec: ModelSpec
    fold: int
    wants_test: bool = True
    results: Sequence[Report] = ()


@dataclass
class FoldResult:
    """`valid` and `test` have an entry for each seed, as the model gave it."""

    name: str
    fold: int
    valid: Sequence[Any] = ()
    test: Sequence[Any] = ()
    report: Report = field(default_factory=dict)
    seconds: float = 0.0
    warnings: list[str] = field(default_factory=list)
    failure: str | None = None
    trace: str = ""


@lru_cache(1)
def _thread_pools(imported_modules: int) -> ThreadpoolController:
    """Finding them is slow, and only an import brings a new one."""
    return ThreadpoolController()


def _limited_to(limits: Mapping[str, int]) -> ExitStack:
    """Lower each pool of BLAS or OpenMP threads to its limit. None is raised."""
    pools, stack = _thread_pools(len(sys.modules)), ExitStack()
    for pool in pools.info():
        if pool["num_threads"] > limits.get(pool["user_api"], pool["num_threads"]):
            stack.enter_context(pools.select(filepath=pool["filepath"]).limit(limits=limits[pool["user_api"]]))
    return stack


def run_fold(data: TrainingData, job: FoldJob, cores: int) -> FoldResult:
    """`cores` is this fold's share of them."""
    spec, result, start = job.spec, FoldResult(job.spec.name, job.fold), time.perf_counter()
    # A function may load far more than the features, such as images, so their size says nothing of its work.
    threads = cores if spec.is_function else min(cores, threads_for(data.x.size))
    # The built-in models' arithmetic must not depend on how many threads BLAS happens to have.
    limits = {"blas": 1 if spec.built_in else cores, "openmp": threads}
    with warnings.catch_warnings(record=True) as caught, _limited_to(limits):
        warnings.simplefilter("always")
        try:
            seeds: Sequence[int | None] = spec.seeds or (None,)
            runs = [_run_once(data, job, seed, threads) for seed in seeds]
            result.valid, result.test, reports = zip(*runs, strict=True)
            result.report = _merged(reports)
        except Exception as error:
            cause = str(error) if isinstance(error, BlendError) else f"{type(error).__name__}: {error}"
            result.failure = cause.strip().splitlines()[0]
            result.trace = traceback.format_exc()
    shown = (one for one in caught if not issubclass(one.category, DeprecationWarning | ResourceWarning))
    result.warnings = [str(one.message) for one in shown if not spec.built_in or one.filename == "kaggle_blend"]
    result.seconds = time.perf_counter() - start
    return result


def _run_once(data: TrainingData, job: FoldJob, seed: int | None, threads: int) -> tuple[Any, Any, Report]:
    spec = job.spec
    if not spec.is_function:
        from kaggle_blend.training.estimator_run import EstimatorRun

        return EstimatorRun(data, spec, job.fold, seed, threads, job.results).run(job.wants_test)
    best = [report["best_iteration"] for report in job.results if report.get("best_iteration") is not None]
    rounds = spec.refit_rounds(best) if best else None
    if job.results and not best and isinstance(spec.refit, float):
        raise BlendError(
            f"refit={spec.refit} scales the best round, and no fold reported one. "
            "Return {'best_iteration': n} as a third result and use fold.rounds, or pass refit=True."
        )
    fold = replace(data.fold(job.fold, spec.params), seed=seed or 0, results=deepcopy(job.results), rounds=rounds)
    returned = spec.model(fold)
    if not isinstance(returned, tuple) or len(returned) not in (2, 3):
        raise BlendError(
            "The function must return a tuple: (validation predictions, test predictions or None), "
            "and may add a dict of results."
        )
    # A function may fill the same arrays again for the next seed.
    valid, test = deepcopy(returned[:2]) if spec.seeds else returned[:2]
    return valid, test, _as_stored(returned[2] if returned[2:] and returned[2] is not None else {})


def _as_stored(report: object) -> Report:
    """As it will be read back, so that a refit gets the same whether or not the run was resumed."""
    if not isinstance(report, Mapping):
        raise BlendError(f"Its third result is a {type(report).__name__}. Return a dict, such as {{'rounds': 120}}.")
    stored = {}
    for key, value in report.items():
        try:
            stored[str(key)] = json.loads(json.dumps(value, default=_as_json))
        except (TypeError, ValueError) as error:
            raise BlendError(
                f"Its result {key!r} cannot be stored ({error}). Report numbers, text, arrays, lists and dicts."
            ) from error
    return stored


def _as_json(value: Any) -> Any:
    if isinstance(value := as_pandas(value), pd.Series | pd.DataFrame):
        return value.to_dict()
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "__fspath__"):
        return str(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def _merged(reports: Sequence[Report]) -> Report:
    """Numbers are averaged over the seeds, and each seed's own report is kept."""
    if len(reports) == 1 or not any(reports):
        return reports[0]
    merged = dict(reports[0])
    for key, first in merged.items():
        values: list[Any] = [report.get(key) for report in reports]
        if any(value != first for value in values) and all(_numbers_like(value, first) for value in values):
            merged[key] = np.mean(values, axis=0).tolist()
    return merged | {"by_seed": list(reports)}


def _numbers_like(value: object, first: object) -> bool:
    if isinstance(value, list) and isinstance(first, list):
        return len(value) == len(first) and all(isinstance(item, int | float) for item in value)
    return isinstance(value, int | float) and isinstance(first, int | float)
