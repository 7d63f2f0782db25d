"""Renaming and removing what is saved."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kaggle_blend.catalog.catalog import BLEND_PREFIX, matching_saved
from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.findings import InputError
from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.store.artifacts import BLENDS, MODELS, Artifacts
from kaggle_blend.store.models import ModelStore, StoredModel, file_name

# Where a recipe has an entry for each input.
_BY_NAME = ("inputs", "rescalings")


def remove_saved(artifacts: Artifacts, patterns: Sequence[str]) -> list[str]:
    """All or nothing, so that a slip in one pattern removes none."""
    store = ModelStore(artifacts)
    with store.locked():
        names = removable_names(store, patterns)
        for name in names:
            store.remove(name)
    return names


def removable_names(store: ModelStore, patterns: Sequence[str]) -> list[str]:
    """Those that match, or a refusal."""
    names, unmatched = matching_saved(patterns, store.names(), store.paths(BLENDS))
    if unmatched:
        file_name(unmatched[0].removeprefix(BLEND_PREFIX))  # A path gets its own refusal.
        raise _not_saved(store, unmatched, "delete")
    for name in names:
        if (path := store.find(name)) and not os.access(path.parent, os.W_OK):
            raise BlendError(
                f"Cannot remove {name!r}, since {path.parent} is read-only. "
                "Use exclude= (--exclude) to blend without it."
            )
        _check_not_linked_to(store, name, names, "remove")
    return names


def rename_saved(artifacts: Artifacts, old: str, new: str) -> None:
    store = ModelStore(artifacts)
    with store.locked():
        _rename(store, old, new)


def _rename(store: ModelStore, old: str, new: str) -> None:
    """The old file goes last, so that an interrupted rename loses nothing and can be run again."""
    if not (found := [name for name in store.names() if store.path(name) == store.path(old)]):
        raise _not_saved(store, [old], "rename")
    if (old := found[0]) == new:
        return
    _check_not_linked_to(store, old, [old], "rename")
    folder = BLENDS if store.path(old, BLENDS).exists() else MODELS
    source, target = store.path(old, folder), store.path(new, folder)
    blends = _saved_blends(store)
    # On Windows and macOS, a name in another case is the same file.
    only_case = old.casefold() == new.casefold() and new not in store.names()
    if not only_case and not _is_copy(source, target):
        _check_unused(store, blends, new)
        if source.exists():
            atomic_write(target, [source.read_bytes()], overwrite=False, follow_links=False)
    for blend in blends:
        if old in _inputs_of(blend):
            # It may be the blend that is being renamed, made from an earlier one of its name.
            if blend.file.path == source and not only_case:
                path = target
            else:
                path = blend.file.path
            blend.file.rewrite(path, _renamed_inputs(blend.file.info, old, new))
    try:
        if (parts := store.parts_folder(old)).is_dir():
            parts.rename(store.parts_folder(new))
        if (kept := store.kept(old).folder).is_dir():
            if not only_case:
                # What a killed run of that name left.
                store.kept(new).drop_all_but(())
            kept.rename(store.kept(new).folder)
        if only_case and source.exists():
            source.rename(target)
    except OSError as error:
        raise BlendError(f"Cannot rename {old!r} ({error.strerror}). Use a folder that can be written to.") from error
    if not only_case:
        store.remove(old)


def _not_saved(store: ModelStore, names: Sequence[str], verb: str) -> BlendError:
    return BlendError(
        f"There is no saved model {format_list(names)}; there are {format_list(store.names()) or 'none'}. "
        f"Files that you dropped into the folder are yours to {verb}."
    )


def _is_copy(source: Path, target: Path) -> bool:
    """As an interrupted rename leaves one. A link is no copy."""
    if not source.is_file() or not target.is_file() or target.is_symlink() or source.samefile(target):
        return False
    return source.read_bytes() == target.read_bytes()


def _check_not_linked_to(store: ModelStore, name: str, going: Sequence[str], verb: str) -> None:
    """Another name that is only a link to this file would be left with nothing."""
    path = store.find(name)
    if path is None or path.is_symlink():
        return
    for other, link in (store.paths() | store.paths(BLENDS)).items():
        if other not in going and link.is_symlink() and link.exists() and link.samefile(path):
            raise BlendError(
                f"Cannot {verb} {name!r}, since {other!r} is only a link to its file. Remove {other!r} first."
            )


def _check_unused(store: ModelStore, blends: Sequence[StoredModel], name: str) -> None:
    if name in store.names():
        raise BlendError(f"{name!r} is already saved. Choose another name, or remove it first.")
    store.check_free(name, overwrite=False)
    if users := [blend.name for blend in blends if name in _inputs_of(blend)]:
        raise BlendError(
            f"The saved blend {format_list(users)} was made from another model called {name!r}. "
            "Choose another name, or remove that blend."
        )


def _saved_blends(store: ModelStore) -> list[StoredModel]:
    blends = []
    for path in store.paths(BLENDS).values():
        with suppress(InputError):
            blends.append(store.open(path))
    return [blend for blend in blends if blend.info.is_blend]


def _inputs_of(blend: StoredModel) -> set[str]:
    return {name for recipe in (blend.info["recipe"], *blend.info["below"].values()) for name in recipe["names"]}


def _renamed_inputs(footer: Mapping[str, Any], old: str, new: str) -> dict[str, Any]:
    def renamed(name: str) -> str:
        if name == old:
            return new
        return name

    def keys(entries: Mapping[str, Any]) -> dict[str, Any]:
        return {renamed(name): value for name, value in entries.items()}

    def recipe(fields: dict[str, Any]) -> dict[str, Any]:
        by_name = {key: keys(fields[key]) for key in _BY_NAME if key in fields}
        return fields | by_name | {"names": [renamed(name) for name in fields["names"]]}

    former = {name: renamed(now) for name, now in footer.get("former_names", {}).items() if name != new}
    changed = {
        "recipe": recipe(footer["recipe"]),
        "below": keys({name: recipe(fields) for name, fields in footer["below"].items()}),
        "parents": keys(footer["parents"]),
        "former_names": former | {old: new},
    }
    if stored := footer.get("evaluation"):
        gain = stored["gain"] | {"model": renamed(stored["gain"]["model"])}
        by_model = {key: keys(stored[key]) for key in ("model_scores", "drop_one")}
        changed["evaluation"] = stored | by_model | {"gain": gain}
    return {**footer, **changed}
