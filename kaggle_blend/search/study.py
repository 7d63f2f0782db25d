"""An Optuna study in `artifacts/studies/`, which can be resumed and shared."""

from collections.abc import Collection
from pathlib import Path

import optuna
from optuna.storages.journal import JournalStorage

from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.search.journal import Journal
from kaggle_blend.store.artifacts import STUDIES, Artifacts
from kaggle_blend.store.models import file_name
from kaggle_blend.training.cache_key import KEY_VERSION


def study_path(artifacts: Artifacts, name: str) -> Path:
    return artifacts.root / STUDIES / f"{file_name(name)}.log"


def open_study(artifacts: Artifacts, name: str, identity: str, hidden: Collection[str]) -> optuna.Study:
    """`identity` is what a resumed study must still be about. `hidden` has the types of what that leaves out."""
    path = study_path(artifacts, name)
    try:
        path.parent.mkdir(exist_ok=True)
        study = optuna.create_study(
            storage=JournalStorage(Journal(path)),
            study_name=name,
            direction="maximize" if artifacts.metric.greater_is_better else "minimize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=1),
            load_if_exists=True,
        )
    except BlendError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise BlendError(f"Cannot use the study {path} ({error}). Delete it to start again.") from error
    stored = study.user_attrs
    if stored.get("key_version") != KEY_VERSION:
        if study.trials and "key_version" not in study.user_attrs:
            warn(
                f"The study {name!r} is from an earlier version of kaggle_blend, so it cannot be checked against "
                "today's model and features. It carries on; if they changed, tune under another name."
            )
        study.set_user_attr("identity", identity)
        study.set_user_attr("key_version", KEY_VERSION)
    elif identity not in (stored["identity"], stored.get("identity_after")):
        raise BlendError(
            f"The study {path} is of another model, settings, features, folds or metric. "
            "Tune under another name, or delete it."
        )
    if hidden and study.trials:
        warn(
            f"{name!r} uses an object that cannot be compared ({format_list(sorted(hidden))}). "
            "If it changed since the study's earlier trials, tune under another name."
        )
    return study
