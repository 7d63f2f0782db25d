"""`submit`: check a file, upload it once, and wait for its score. Nothing else uploads."""

from __future__ import annotations

import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from kaggle_blend.blending.check_submission import check_submission
from kaggle_blend.catalog.unlike_models import check_like_models
from kaggle_blend.errors import BlendError, pluralize, warn
from kaggle_blend.io.files import expanded
from kaggle_blend.io.lock import locked
from kaggle_blend.lazy import pd
from kaggle_blend.leaderboard.candidates import from_file
from kaggle_blend.leaderboard.client import KaggleClient, Refused, Rules
from kaggle_blend.leaderboard.submissions import entry_facts
from kaggle_blend.leaderboard.sync import holds, merge, tagged
from kaggle_blend.progress import progress
from kaggle_blend.store.artifacts import LEDGER, Artifacts
from kaggle_blend.store.ledger.archive import CELLS, Archive, Candidate
from kaggle_blend.store.ledger.entry import Entry, Source
from kaggle_blend.store.ledger.ledger import Ledger

FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS, MAX_WAIT_SECONDS = 1.0, 15.0, 1_800.0
MAX_FAILED_LOOKS = 3
_SYNC = "Run `kaggle-blend submissions --sync` (or comp.submissions(sync=True))"


def client_for(artifacts: Artifacts) -> KaggleClient:
    if slug := Ledger.read(artifacts.root).kaggle:
        return KaggleClient(slug)
    raise BlendError(
        f"{artifacts.shown_root} has no competition on Kaggle. Run `init` again with kaggle= (--kaggle SLUG); "
        "the models are kept. On another platform, upload by hand and type the score in with `record`."
    )


def sync_ledger(artifacts: Artifacts) -> None:
    merge(Archive(artifacts), client_for(artifacts).submissions())


def submit_file(artifacts: Artifacts, file: str | Path, message: str | None, force: bool) -> pd.Series:
    path, archive = expanded(file), Archive(artifacts)
    with tempfile.TemporaryDirectory() as scratch:
        candidate = _checked_copy(archive, path, copy := Path(scratch, path.name))
        if not force:
            _refuse_repeat(path, candidate, Ledger.read(artifacts.root), ["scored"])
        client = client_for(artifacts)
        rules = client.rules()
        if rules.takes_only_notebooks:
            raise BlendError(
                f"{client.slug!r} is a code competition, which takes a notebook and no file. Replay the saved blend "
                "there with kb.load_blend, submit that on the site, and get its score with `submissions --sync`."
            )
        # Of two scripts with the same file, the second waits here and then finds the first one's entry.
        with locked(artifacts.root / LEDGER / ".uploading"):
            ledger = merge(archive, client.submissions())
            if not force:
                _refuse_repeat(path, candidate, ledger, ["scored", "no score", "pending"])
            name = _announce(archive, candidate, path.name, message)
            _upload(archive, client, name, copy, rules)
    ledger = _wait(archive, client, name)
    if (entry := ledger.named(name)).status == "rejected":
        raise BlendError(f"Kaggle rejected {path}: {entry.error.rstrip('. ') or 'it gave no reason'}. Mend the file.")
    return pd.Series({**entry_facts(artifacts, name), "left_today": _left_today(ledger, rules)})


def _checked_copy(archive: Archive, path: Path, copy: Path) -> Candidate:
    """A copy is uploaded, since another script may write the next blend to the same path at any moment."""
    if not path.is_file():
        raise BlendError(f"There is no file {path} to submit. Write one with `blend`, or give its path.")
    if not archive.artifacts.has_test:
        raise BlendError(f"There are no test rows to check {path} against. Run `init` again with test= (--test).")
    before = path.stat()
    findings = check_submission(path, archive.artifacts)
    if errors := [finding.message for finding in findings if finding.action == "error"]:
        raise BlendError(f"Nothing was uploaded. {' '.join(errors)}")
    for finding in findings:
        warn(finding.message)
    candidate = from_file(archive, path)
    if not candidate.source.recipe:
        check_like_models(archive.artifacts, str(path), candidate.parts[CELLS])
    shutil.copy2(path, copy)
    if any(getattr(path.stat(), fact) != getattr(before, fact) for fact in ("st_ino", "st_size", "st_mtime_ns")):
        raise BlendError(f"{path} changed while it was being checked, so nothing was uploaded. Submit it again.")
    return candidate


def _refuse_repeat(path: Path, candidate: Candidate, ledger: Ledger, statuses: Sequence[str]) -> None:
    for entry in ledger.entries:
        if entry.status in statuses and holds(entry, candidate.source.content):
            if entry.status == "pending":
                outcome = "is still being scored"
            elif entry.public is None:
                outcome = "Kaggle took without giving a public score"
            else:
                outcome = f"scored {entry.public}"
            raise BlendError(
                f"{path} has the predictions of the entry {entry.name!r} of {entry.date[:10]}, which {outcome}. "
                "Nothing was uploaded. Pass force=True (--force) to spend a submission on them again."
            )


def _announce(archive: Archive, candidate: Candidate, file: str, message: str | None) -> str:
    """The entry is written before the upload, so that no kill can lose it."""
    content = candidate.source.content
    text = tagged(_description(archive, candidate.source) if message is None else str(message), content)
    with Ledger.editing(archive.artifacts.root) as ledger:
        ledger.entries = [one for one in ledger.entries if one.status != "not received" or one.content != content]
        return ledger.add(Entry(file, "uploading", archive.keep(candidate), file=file, message=text)).name


def _description(archive: Archive, source: Source) -> str:
    cv = archive.cv(source)
    if cv is None:
        return source.recipe
    return f"{source.recipe}, CV {cv:.6g}"


def _upload(archive: Archive, client: KaggleClient, name: str, path: Path, rules: Rules) -> None:
    root = archive.artifacts.root
    try:
        ref = client.upload(path, Ledger.read(root).named(name).message)
    except Refused as error:
        with Ledger.editing(root) as ledger:
            ledger.entries.remove(ledger.named(name))
        if _left_today(ledger, rules) == 0:
            raise BlendError(
                f"Your team has used today's {pluralize(rules.daily_cap, 'submission')}. The daily cap is reset at "
                f"00:00 UTC; submit again then. {error}"
            ) from None
        raise
    except BlendError as error:
        with suppress(BlendError):
            if merge(archive, client.submissions()).named(name).ref:
                return
        raise BlendError(f"{error} The upload was not repeated. {_SYNC} to see whether it arrived.") from None
    except KeyboardInterrupt:
        warn(f"The upload was stopped, but may have arrived. {_SYNC} to find out.")
        raise
    with Ledger.editing(root) as ledger:
        if (entry := ledger.named(name)).ref is None:
            entry.status, entry.ref = "pending", ref


def _wait(archive: Archive, client: KaggleClient, name: str) -> Ledger:
    pause, waited, failures = FIRST_PAUSE_SECONDS, 0.0, 0
    try:
        with progress("Waiting for Kaggle's score", None) as advance:
            while True:
                try:
                    ledger, failures = merge(archive, client.submissions()), 0
                except BlendError as error:
                    if (failures := failures + 1) == MAX_FAILED_LOOKS:
                        raise BlendError(
                            f"The file was submitted, so do not repeat that. {error} {_SYNC} for its score."
                        ) from None
                else:
                    if ledger.named(name).status in ("scored", "rejected"):
                        return ledger
                    if ledger.named(name).status == "no score":
                        warn(f"Kaggle has finished with the file, but gives no score. {_SYNC} later.")
                        return ledger
                    if waited >= MAX_WAIT_SECONDS:
                        warn(f"Kaggle has not scored it in {waited / 60:.0f} minutes. {_SYNC} later.")
                        return ledger
                time.sleep(pause)
                waited, pause = waited + pause, min(1.5 * pause, MAX_PAUSE_SECONDS)
                advance()
    except KeyboardInterrupt:
        warn(f"The file was submitted, and Kaggle goes on scoring it. {_SYNC} for its score.")
        raise


def _left_today(ledger: Ledger, rules: Rules) -> int | None:
    today = datetime.now(UTC).date().isoformat()
    used = sum(bool(one.ref) and one.status != "rejected" and one.date.startswith(today) for one in ledger.entries)
    if rules.daily_cap:
        return max(0, rules.daily_cap - used)
    return None
