"""What made a model: the libraries, the script and its git commit."""

import inspect
import os
import platform
import subprocess
import sys
from functools import cache
from pathlib import Path

LIBRARIES = "kaggle_blend numpy pandas sklearn lightgbm xgboost catboost torch tensorflow jax"
GIT_SECONDS = 5


def provenance() -> dict[str, object]:
    """Entries for a model's footer."""
    script = _script()
    if script is None:
        return {"versions": versions()}
    # A script's code is fixed once it runs, and a notebook's is not.
    if script.suffix == ".ipynb":
        commit = _commit(script.parent)
    else:
        commit = _first_commit(script, script.stat().st_mtime_ns)
    if script.is_relative_to(Path.cwd()):
        shown = script.relative_to(Path.cwd())
    else:
        shown = script
    return {"versions": versions(), "script": shown.as_posix(), **commit}


def versions() -> dict[str, str]:
    loaded = {name: getattr(sys.modules[name], "__version__", "?") for name in LIBRARIES.split() if name in sys.modules}
    return {"python": platform.python_version(), **{name: str(version) for name, version in loaded.items()}}


def installed_version(name: str) -> str | None:
    """Of an entry of `versions`, without importing it."""
    from importlib import metadata

    if name in (loaded := versions()):
        return loaded[name]
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _script() -> Path | None:
    """The user's script or notebook that is running, and not a launcher such as our own command."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != "__main__":
        frame = frame.f_back
    names = frame.f_globals if frame else {}
    # VS Code and Jupyter each name the notebook in their own way.
    file = names.get("__file__") or names.get("__vsc_ipynb_file__") or names.get("__session__")
    if not isinstance(file, str) or not os.path.isfile(file):
        return None
    path = Path(os.path.abspath(file))
    is_installed = {"site-packages", "dist-packages"} & set(path.parts) or path.parent == Path(sys.executable).parent
    if is_installed or path.stem == "kaggle-blend" or names.get("__package__") == "kaggle_blend":
        return None
    return path


@cache
def _first_commit(script: Path, modified_ns: int) -> dict[str, object]:
    return _commit(script.parent)


def _commit(folder: Path) -> dict[str, object]:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=GIT_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return {}
    lines = done.stdout.decode(errors="replace").splitlines()
    head = next((line.split()[-1] for line in lines if line.startswith("# branch.oid ")), "(initial)")
    return {} if head == "(initial)" else {"commit": head, "dirty": any(not line.startswith("#") for line in lines)}
