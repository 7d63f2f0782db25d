"""Running one trial on one fold, within its share of the cores. This is all that a worker does."""

import json
import math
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

from kaggle_blend.deadline import Deadline
from kaggle_blend.errors import BlendError
from kaggle_blend.frames import as_pandas
from kaggle_blend.lazy import pd
from kaggle_blend.parallel import threads_for
from kaggle_blend.training.fit_estimator import EstimatorFit, FoldFit
from kaggle_blend.training.fold_features import FeatureCache, uses_target
from kaggle_blend.training.kept_model import pack_fold
from kaggle_blend.training.target_rows import function_supervision
from kaggle_blend.training.trial import RAW, Trial

# What a fold found, as it is stored.
FoldReport = dict[str, Any]


@dataclass(frozen=True, eq=False)
class FoldJob:
    """`earlier` are the reports of the folds that this one draws on. `deadline` is by the wall clock.

    Once its features are made, it may fit for `least_seconds` even past that.
    """

    trial: Trial
    fold: int
    wants_test: bool = True
    earlier: Sequence[FoldReport] = ()
    deadline: float = math.inf
    least_seconds: float = 0.0


@dataclass(frozen=True)
class SeedResult:
    """The predictions as the model gave them, and the names of its features."""

    valid: Any
    test: Any
    report: FoldReport
    columns: Sequence[str] | None


@dataclass
class FoldResult:
    seeds: list[SeedResult] = field(default_factory=list)
    seconds: float = 0.0
    feature_seconds: float = 0.0
    cut_short: bool = False
    warnings: list[str] = field(default_factory=list)
    failure: str | None = None
    trace: str = ""
    kept: bytes | None = None

    @property
    def report(self) -> FoldReport:
        return _merged([seed.report for seed in self.seeds])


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


def failure_of(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "It ran out of memory. Run again with jobs=1 (--jobs 1), or with fewer features."
    if isinstance(error, BlendError):
        cause = str(error)
    else:
        cause = f"{type(error).__name__}: {error}"
    return cause.strip().splitlines()[0]


def run_fold(features: FeatureCache, job: FoldJob, cores: int) -> FoldResult:
    """`cores` is this fold's share of them."""
    trial, result, start = job.trial, FoldResult(), time.perf_counter()
    deadline, feature_seconds = Deadline(job.deadline), features.seconds
    # A function may load far more than the features, such as images, so their size says nothing of its work.
    if trial.is_function:
        threads = cores
    else:
        threads = min(cores, threads_for(features.data.x.size))
    # The built-in models' arithmetic must not depend on how many threads BLAS happens to have.
    limits = {"blas": 1 if trial.is_built_in else cores, "openmp": threads}
    seeds: Sequence[int | None] = trial.seeds or (None,)
    kept_fits = []
    with warnings.catch_warnings(record=True) as caught, _limited_to(limits):
        warnings.simplefilter("always")
        try:
            for done, seed in enumerate(seeds):
                if trial.is_function:
                    result.seeds.append(_run_function(features, job, seed or 0))
                else:
                    share = deadline.share(1 / (len(seeds) - done))
                    serving = features.serving(trial, job.fold)
                    fit = EstimatorFit(serving, trial, job.fold, seed, threads, job.earlier).run(
                        share, job.least_seconds
                    )
                    result.seeds.append(_predicted(fit, job.wants_test and features.data.x_test is not None))
                    if trial.keeps(job.fold):
                        kept_fits.append(fit)
            if kept_fits:
                result.kept = pack_fold(kept_fits, features.data)
        except Exception as error:
            result.failure = failure_of(error)
            result.trace = traceback.format_exc()
    shown = [one for one in caught if not issubclass(one.category, DeprecationWarning | ResourceWarning)]
    result.warnings = [str(one.message) for one in shown if not trial.is_built_in or one.filename == "kaggle_blend"]
    result.seconds = time.perf_counter() - start
    result.feature_seconds = features.seconds - feature_seconds
    result.cut_short = bool(deadline.stops)
    return result


def _predicted(fit: FoldFit, wants_test: bool) -> SeedResult:
    valid = fit.model.predict_from([made.valid for made in fit.features])
    test = None
    if wants_test:
        test = fit.model.predict_from([made.test for made in fit.features])
    return SeedResult(valid, test, fit.report, fit.features[0].columns)


def _run_function(features: FeatureCache, job: FoldJob, seed: int) -> SeedResult:
    features = features.serving(job.trial, job.fold)
    trial, data = job.trial, features.data
    best = [report["best_iteration"] for report in job.earlier if report.get("best_iteration") is not None]
    if job.earlier and not best and isinstance(trial.refit, float):
        raise BlendError(
            f"refit={trial.refit} scales the best round, and no fold reported one. "
            "Return {'best_iteration': n} as a third result and use fold.rounds, or pass refit=True."
        )
    if trial.feature_sets == (RAW,):
        made = features.as_given(job.fold)
    else:
        supervision = None
        if uses_target(trial.feature_sets):
            supervision = function_supervision(data, job.fold)
        made = features.typed(job.fold, trial.feature_sets, supervision)
    fold = data.fold(job.fold, trial.params, made.train, made.valid, made.test)
    fold = replace(fold, seed=seed, results=deepcopy(job.earlier), rounds=trial.refit_rounds(best) if best else None)
    returned = trial.model(fold)
    if not isinstance(returned, tuple) or len(returned) not in (2, 3):
        raise BlendError(
            "The function must return a tuple: (validation predictions, test predictions or None), "
            "and may add a dict of results."
        )
    valid, test, *found = returned
    if trial.seeds:
        # A function may fill the same arrays again for the next seed.
        valid, test = deepcopy((valid, test))
    report = {}
    if found and found[0] is not None:
        report = _as_stored(found[0])
    return SeedResult(valid, test, report, made.columns)


def _as_stored(report: object) -> FoldReport:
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


def _merged(reports: Sequence[FoldReport]) -> FoldReport:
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
