"""`init --kaggle`: the competition's files and metric from Kaggle, and what the ledger is told about it."""

import os
import shutil
import tempfile
import zipfile
from contextlib import suppress
from numbers import Real
from pathlib import Path

from kaggle_blend.errors import BlendError
from kaggle_blend.io.files import File, expanded, reading
from kaggle_blend.leaderboard.client import KaggleClient, slug_of
from kaggle_blend.metrics.custom import Metric
from kaggle_blend.metrics.names import check_label
from kaggle_blend.metrics.registry import built_in, with_k
from kaggle_blend.store.ledger.ledger import Ledger
from kaggle_blend.store.manifest import Manifest

DATA = "data"
# An archive with more holds a file for each row, such as a recording.
MAX_INNER_TABLES = 10


def data_and_metric(
    data: str | Path | None, metric: str | Metric | None, root: Path, kaggle: str | None, public_share: float | None
) -> tuple[Path, str | Metric]:
    """Kaggle is asked only for what is missing."""
    if public_share is not None and not (isinstance(public_share, Real) and 0 < public_share < 1):
        raise BlendError(
            f"public_share= (--public-share) cannot be {public_share!r}. Give a share, such as 0.2 for 20%."
        )
    check_label(metric)
    if kaggle is None:
        if data is None or metric is None:
            raise BlendError("init needs the data and metric=, or kaggle= to get them from Kaggle.")
        return expanded(data), metric
    slug, path, ledger = slug_of(kaggle), expanded(data or DATA), Ledger.read(root)
    is_there = path.is_file() or any(path.glob("[!.]*"))
    if ledger.kaggle not in (None, slug):
        if any(entry.ref for entry in ledger.entries):
            raise BlendError(f"{root} holds submissions to {ledger.kaggle!r}. Use another folder for {slug!r}.")
        if data is None and is_there:
            raise BlendError(
                f"{root} was for {ledger.kaggle!r}, and {path} may hold that competition's files. "
                f"Give a new folder as DATA to download those of {slug!r}, or give {path} if it has them."
            )
    if metric is None and ledger.kaggle in (None, slug):
        metric = _earlier_metric(root)
    if metric is None or not is_there:
        client = KaggleClient(slug)
        metric = metric or _metric_named(client.rules().metric)
        if not is_there:
            _download(client, path)
    return path, metric


def remember_competition(root: Path, kaggle: str | None, public_share: float | None) -> None:
    if kaggle is not None or public_share is not None:
        with Ledger.editing(root) as ledger:
            if kaggle:
                ledger.kaggle = slug_of(kaggle)
            if public_share:
                ledger.public_share = float(public_share)


def _earlier_metric(root: Path) -> str | None:
    try:
        manifest = Manifest.read(root)
    except BlendError:
        return None
    if manifest.custom:
        raise BlendError(f"{root} has your own metric {manifest.metric!r}. Pass it again as metric= (--metric).")
    return manifest.metric


def _metric_named(label: str) -> str:
    """Checked before the download. `init` then reads any K from the sample, and warns of a loose name."""
    check_label(label)
    try:
        built_in(with_k(label, 1), quiet=True)
    except BlendError as error:
        raise BlendError(
            f"Kaggle calls the metric {label!r}, which does not settle it. Read the competition's Evaluation page, "
            f"and pass metric= (--metric). {error}"
        ) from None
    # From Kaggle this is a label like any other, and not our own name in capitals.
    if label.strip().upper() == "RMSE":
        return "Root Mean Squared Error"
    return label


def _unpack(path: Path, folder: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if (size := sum(info.file_size for info in archive.infolist())) > shutil.disk_usage(folder.parent).free:
            raise BlendError(f"The data unpacks to {size / 1e9:.1f} GB. Make room, or give data.zip as DATA.")
        archive.extractall(folder)


def _holds_hidden_tables(path: Path) -> bool:
    """Older competitions pack each table again, as train.zip. A name such as train.csv.zip is read as it is."""
    if File(path).format or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    is_new = not any((path.parent / name).exists() for name in names)
    return is_new and 0 < len(names) <= MAX_INNER_TABLES and all(File(Path(name)).format for name in names)


def _download(client: KaggleClient, path: Path) -> None:
    """Into a folder beside `path`, so that a download which is cut short is never taken for the data."""
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=path if path.is_dir() else path.parent) as scratch:
        client.download(got := Path(scratch, "got"))
        if not (files := sorted(got.glob("[!.]*"))):
            raise BlendError(f"Kaggle sent no data for {client.slug!r}. Download it by hand, and give its folder.")
        if path.suffix == ".zip":
            files[0].replace(path)
            return
        if files[0].suffix == ".zip":
            with reading(f"The download of {client.slug!r}"):
                _unpack(files[0], got := Path(scratch, "unpacked"))
                for inner in filter(_holds_hidden_tables, sorted(got.glob("*.zip"))):
                    _unpack(inner, got)
                    inner.unlink()
        with suppress(OSError):
            got.rename(path)
            return
        for file in list(got.iterdir()):
            file.rename(path / file.name)
