"""A model and how it is to be run over the folds."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.estimators import last_step, own_seed, seeded_copy
from kaggle_blend.models.early_stopping import is_booster, patience_of

MAX_SEEDS = 1_000


@dataclass(frozen=True)
class ModelSpec:
    """`model` is an estimator, or a function of a `Fold`. `params` are a trial's. `cost` is rough seconds a fold."""

    name: str
    model: Any
    params: Mapping[str, Any] = field(default_factory=dict)
    built_in: bool = False
    early_stopping: int | None = None
    refit: bool | float | None = None
    seeds: Sequence[int] = ()
    keep_folds: bool = False
    folds: Sequence[int] | None = None
    cost: float = 0.0
    info: Mapping[str, Any] = field(default_factory=dict)
    # The types of any of its parts that could not be compared with an earlier run's.
    hidden: Sequence[str] = ()

    @property
    def is_function(self) -> bool:
        return not hasattr(self.model, "fit")

    @property
    def options(self) -> dict[str, Any]:
        """Those that were set, of the ones that the first release lacked."""
        options = {"early_stopping": self.early_stopping, "seeds": list(self.seeds)}
        return {key: value for key, value in options.items() if value}

    @property
    def refit_waits(self) -> bool:
        """Whether the refit may need the folds' results."""
        return bool(self.refit and (self.is_function or self.early_stopping or isinstance(self.refit, float)))

    def refit_rounds(self, best: Sequence[float]) -> int:
        return max(1, round(float(self.refit or 1) * float(np.mean(best))))


def checked(spec: ModelSpec) -> ModelSpec:
    """Refuse options that do not suit the model, and take up the early stopping that it asks for itself."""
    name, model, patience, refit = spec.name, spec.model, spec.early_stopping, spec.refit
    if isinstance(model, type) or not (hasattr(model, "fit") or callable(model)):
        raise BlendError(
            f"{name!r} was given {model!r}. Give an estimator, such as Ridge(), or a function of one fold."
        )
    if patience is not None and patience is not False and not _is_count(patience):
        raise BlendError(
            f"early_stopping must be the number of rounds to wait for a gain, such as 50, not {patience!r}."
        )
    if spec.folds is not None and not isinstance(spec.folds, Iterable):
        raise BlendError(
            f"folds must list the folds to run now, such as [0, 1], not {spec.folds!r}. `init` sets how many."
        )
    if refit is not None and not (isinstance(refit, Real | np.bool_) and 0 <= refit < 100):
        raise BlendError(f"refit must be True, False, or a multiple of the best round such as 1.25, not {refit!r}.")
    if refit is not None:
        refit = bool(refit) if refit in (0, 1) else float(refit)
    if spec.is_function:
        if patience:
            raise BlendError(
                f"{name!r} is a function, so early_stopping= cannot reach its model. Stop inside it, and return "
                "{'best_iteration': n} as a third result for the refit."
            )
        return replace(spec, refit=refit)
    if (patience or isinstance(refit, float)) and not is_booster(last_step(model)):
        option, cure = ("early_stopping=", "Leave it out") if patience else (f"refit={refit}", "Pass refit=True")
        raise BlendError(
            f"{option} needs LightGBM, XGBoost or CatBoost, alone or as a Pipeline's last step, and {name!r} is "
            f"a {type(last_step(model)).__name__}. {cure}, or give a function of one fold."
        )
    # A trial's parameters may ask for it too. Any that the model refuses fail that trial alone.
    with suppress(Exception):
        model = seeded_copy(model, None, spec.params) if spec.params else model
    own = patience_of(model)
    return replace(spec, refit=refit, early_stopping=int(patience) if patience else own)


def seeds_of(model: Any, seeds: int | Iterable[int] | None) -> list[int]:
    """A count starts from the estimator's own seed. A count of 1 leaves the model as it is."""
    if seeds is None:
        return []
    if not isinstance(seeds, Iterable) and _is_count(seeds) and seeds <= MAX_SEEDS:
        first = own_seed(model)
        return list(range(first, first + seeds)) if seeds > 1 else []
    listed = list(seeds) if isinstance(seeds, Iterable) else []
    if not listed or not all(isinstance(seed, Integral) and 0 <= seed < 2**31 for seed in listed):
        raise BlendError(f"seeds must be a count from 1 to {MAX_SEEDS:,}, or a list of seeds, not {seeds!r}.")
    return list(dict.fromkeys(map(int, listed)))


def _is_count(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool) and int(value) > 0
