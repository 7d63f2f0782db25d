"""Grouping the files whose names say that they belong to one model."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path

from kaggle_blend.importers.name_patterns import without_roles
from kaggle_blend.importers.prediction_file import PredictionFile


@dataclass(frozen=True)
class FileGroup:
    """`folders` are the names of the folders above the files, without words such as `oof`."""

    folders: tuple[str, ...]
    stem: str
    items: list[PredictionFile]

    @property
    def names(self) -> list[str]:
        """The model's name, then longer ones to fall back on if that is taken."""
        parts = [*self.folders, *filter(None, [self.stem])] or ["model"]
        return ["_".join(parts[-count:]).lstrip(".") for count in (1, 2, 3)]


def group_files(items: Iterable[PredictionFile]) -> list[FileGroup]:
    found: dict[Hashable, FileGroup] = {}
    for item in items:
        # Not resolved: a link has the name and the place that the user gave it.
        folders = tuple(filter(None, map(without_roles, Path(os.path.abspath(item.file.path)).parent.parts[1:])))
        key = (*folders, item.model_name) if item.model_name else folders
        loose_key = tuple(re.sub(r"[\s_-]+", "_", part.casefold()) for part in key)
        found.setdefault(loose_key, FileGroup(folders, item.model_name, [])).items.append(item)
    # Each part may carry its own score in its name; and a notebook's only OOF file goes with its submission.
    groups = _merged(list(found.values()), lambda group: (group.folders, _without_score(group.stem)), lambda _: True)
    return _merged(groups, lambda group: group.folders, lambda pair: not all(group.stem for group in pair))


def may_be_one_run(first: FileGroup, second: FileGroup) -> bool:
    """Whether two groups lie together, and their names do not number different versions."""
    versions = [re.findall(r"\d+", _without_score(group.stem)) for group in (first, second)]
    return first.folders == second.folders and (not all(versions) or versions[0] == versions[1])


def _without_score(stem: str) -> str:
    return without_roles(re.sub(r"(?i)(cv|lb)?[_-]?\d*\.\d+", "", stem)).casefold()


def _merged(
    groups: list[FileGroup], key: Callable[[FileGroup], Hashable], allowed: Callable[[list[FileGroup]], bool]
) -> list[FileGroup]:
    """Join a lone OOF side and a lone test side where they are the only ones with their key."""
    sides: dict[Hashable, list[FileGroup]] = defaultdict(list)
    for group in groups:
        if any(item.role for item in group.items if "sample" not in item.file.stem.lower()):
            sides[key(group)].append(group)
    for pair in (pair for pair in sides.values() if len(pair) == 2 and allowed(pair)):
        first, second = sorted(pair, key=lambda group: not any(item.role == "oof" for item in group.items))
        roles = [{item.role for item in group.items} for group in (first, second)]
        if roles[0] == {"oof"} and roles[1] <= {"test", "submission", "prediction"}:
            groups = [group for group in groups if group is not first and group is not second]
            groups.append(FileGroup(first.folders, first.stem or second.stem, first.items + second.items))
    return groups
