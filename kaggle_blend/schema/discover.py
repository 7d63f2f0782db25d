"""Finding the train, test and sample files in a folder or a zip."""

import re
import zipfile
from pathlib import Path, PurePosixPath

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.io.files import File, expanded, is_hidden, reading, zip_members
from kaggle_blend.schema.options import NONE

# For each file, the usual name and then looser ones.
_NAMES = {
    "train": (r"train(ing)?", r".*train(ing)?([^a-z].*|set|data)?"),
    "test": (r"test(ing)?", r"(.*[^a-z])?test(ing)?([^a-z].*|set|data)?"),
    "sample": (
        r"sample.?submission",
        r".*(sample|example).*(sub|solution).*|.*sub.*(sample|example|format).*",
        r".*submission.*",
    ),
}
_LABELS = re.compile(r"label|target|solution|outcome|(^|[^a-z])y([^a-z]|$|train|test)")
_PREDICTIONS = re.compile(r"(^|[^a-z])(oof|preds?|predictions?)([^a-z]|$)")


def _tables(data: Path) -> list[tuple[int, File]]:
    """Each table with its depth. A competition's tables are never deep, and image folders can be huge."""
    if data.is_file():
        with reading(data), zipfile.ZipFile(data) as archive:
            found = [(info.filename.count("/"), File(data, info.filename)) for info in zip_members(archive)]
    else:
        found = [(0, File(path)) for path in sorted(data.iterdir()) if not is_hidden(Path(path.name))]
        if not any("train" in file.stem.lower() and file.format for _, file in found):
            inner = (path for path in sorted(data.glob("*/*")) if not is_hidden(path.relative_to(data)))
            found += [(1, File(path)) for path in inner]
    return [(depth, file) for depth, file in found if file.format in ("csv", "parquet", "feather")]


def data_root(data: Path) -> Path:
    """The folder or zip itself, or the one zip in a folder that has no tables."""
    if not data.exists():
        raise BlendError(f"{data} does not exist. Give the competition's folder or its downloaded zip.")
    if data.is_file() and not zipfile.is_zipfile(data):
        raise BlendError(f"{data} is not a folder or a readable zip. Give the folder that holds the train file.")
    zips = []
    if data.is_dir() and not _tables(data):
        zips = list(data.glob("[!.]*.zip"))
    if len(zips) == 1:
        return zips[0]
    return data


def locate(root: Path, role: str, given: str | Path | None) -> File | None:
    if given == NONE:
        return None
    if given is not None:
        given = expanded(given)
        if Path(given).is_file() and (Path(given).parent != Path() or not (root / given).is_file()):
            return File(Path(given))
        return stored_file(root, given.as_posix(), role)
    tables = [
        (depth, file)
        for depth, file in _tables(root)
        if not _PREDICTIONS.search(file.stem.lower()) and (role == "sample" or "submission" not in file.stem.lower())
    ]
    for pattern in _NAMES[role]:
        matches = [(depth, file) for depth, file in tables if re.fullmatch(pattern, file.stem.lower())]
        nearest = [file for depth, file in matches if depth == min(depth for depth, _ in matches)]
        # `submission.csv` is what a blend writes, and a zip is often left beside its unpacked self.
        nearest = [file for file in nearest if file.name != "submission.csv"] or nearest
        nearest = [file for file in nearest if not any(str(file).startswith(f"{other}.") for other in nearest)]
        nearest = [file for file in nearest if not _LABELS.search(file.stem.lower())] or nearest
        if len(nearest) > 1:
            raise BlendError(
                f"The {role} file in {root} could be {format_list(f.name for f in nearest)}. "
                f"Pass --{role} FILE (in Python, {role}=)."
            )
        if nearest:
            return nearest[0]
    if role == "train":
        if root.is_dir() and (packed := sorted(root.glob("*train*.zip"))):
            raise BlendError(f"There is no train file in {root}, but there is {packed[0].name}. Unpack it there.")
        found = format_list(file.name for _, file in tables) or "no CSV or parquet file"
        raise BlendError(
            f"There is no train file in {root}, which holds {found}. Pass --train FILE (in Python, train=)."
        )
    return None


def label_files(root: Path, train: File) -> list[File]:
    """The files beside train that are named as its labels."""
    return [
        file
        for _, file in _tables(root)
        if _LABELS.search(file.stem.lower())
        and not re.search(r"test|valid|sample|submi", file.stem.lower())
        and Path(str(file)).absolute().parent == Path(str(train)).absolute().parent
        and file.name != train.name
    ]


def stored_name(root: Path, file: File) -> str:
    """Relative to the data where possible, so that the data can move."""
    path = file.path.resolve()
    if file.member:
        return file.member
    inside = file.path.absolute().is_relative_to(root.absolute())
    if inside:
        return file.path.absolute().relative_to(root.absolute()).as_posix()
    return str(path)


def stored_file(root: Path, name: str, role: str) -> File:
    if (root / name).is_file():
        return File(root / name)
    same_name = [file for _, file in _tables(root) if file.name == PurePosixPath(name).name]
    exact = [file for file in same_name if file.member == name]
    if len(exact or same_name) != 1:
        raise BlendError(f"The {role} file {name} is not in {root}. Check the path.")
    return (exact or same_name)[0]
