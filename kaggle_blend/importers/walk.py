"""Finding the tables and arrays under a folder, and noting all that is passed over."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kaggle_blend.errors import BlendError
from kaggle_blend.io.files import File, is_hidden
from kaggle_blend.store.artifacts import MODELS, STORED_NAMES
from kaggle_blend.store.manifest import MANIFEST

MAX_FILES = 20_000
# Beyond this many files passed over for one reason, they share a line.
MAX_LISTED = 100


@dataclass
class Listing:
    """`passed` holds the paths that are not read, under the reason."""

    files: list[File] = field(default_factory=list)
    passed: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))

    def notes(self) -> Iterator[tuple[str, str]]:
        """The source and the message of each line that tells the user."""
        for reason, paths in self.passed.items():
            if len(paths) > MAX_LISTED:
                yield str(paths[0]), f"{paths[0]}, like {len(paths) - 1:,} more, {reason}."
            else:
                yield from ((str(path), f"{path} {reason}.") for path in paths)


def files_under(path: Path, with_models: bool = True) -> Listing:
    """Linked folders are followed, once each. Of an `artifacts/` folder's own files, only the models count."""
    if not path.exists():
        raise BlendError(f"{path} does not exist. Check the path.")
    listing = Listing()
    if not path.is_dir():
        if path.name.startswith("._"):
            listing.passed[str(_why_not_read(path))].append(path)
        else:
            listing.files.append(File(path))
        return listing

    def on_error(error: OSError) -> None:
        listing.passed[f"cannot be opened ({error.strerror})"].append(Path(error.filename))

    visited: set[Path] = set()
    # Links wait until the real folders have been read, so that a folder goes by its own name.
    roots = [path]
    for root in roots:
        if root != path and (root.resolve() in visited or root.parent.resolve().is_relative_to(root.resolve())):
            listing.passed["links to a folder that is read already, or that holds the link"].append(root)
            continue
        for folder, subfolders, names in os.walk(root, onerror=on_error):
            here, ours = Path(folder), []
            if MANIFEST in names:
                ours = [name for name in STORED_NAMES if name != MODELS or not with_models]
            visited |= {here.resolve(), *((here / name).resolve() for name in ours)}
            entries, subfolders[:] = sorted(subfolders), []
            for entry in (here / name for name in (*entries, *sorted(names))):
                if entry.name in ours:
                    listing.passed["is part of an artifacts folder, and no model"].append(entry)
                elif reason := _why_not_read(entry):
                    listing.passed[reason].append(entry)
                elif not entry.is_dir():
                    listing.files.append(File(entry))
                elif entry.is_symlink():
                    roots.append(entry)
                elif entry.resolve() not in visited:
                    subfolders.append(entry.name)
            if len(listing.files) > MAX_FILES:
                raise BlendError(f"{path} holds over {MAX_FILES:,} tables and arrays. Give a narrower folder.")
    return listing


def _why_not_read(path: Path) -> str | None:
    if path.name.startswith("._"):
        return "is macOS's record of another file's attributes"
    if is_hidden(Path(path.name)):
        return "is hidden. Give its own path if it holds predictions"
    if os.path.isdir(path):
        return None
    if not os.path.isfile(path):
        return "is a broken link, or no ordinary file"
    if File(path).format:
        return None
    if path.suffix.lower() in (".zip", ".gz", ".tar", ".tgz", ".7z"):
        return "is an archive. Unpack it if it holds predictions"
    return f"is not named as parquet, CSV, feather, .npy or .npz ({path.suffix.lower() or 'no ending'})"
