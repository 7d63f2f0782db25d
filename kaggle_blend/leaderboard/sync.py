"""Bringing what Kaggle lists into the ledger.

An upload by hand gets its CV score if it is the only file written here with that name and size, and holds numbers
rather than labels. It joins a recorded file of that name, size and score in the same way. Any other stays apart.
"""

import re
from collections.abc import Sequence

from kaggle_blend.leaderboard.client import Listed
from kaggle_blend.store.ledger.archive import Archive, Candidate, Note
from kaggle_blend.store.ledger.entry import Entry, Source
from kaggle_blend.store.ledger.ledger import Ledger

TAG_LENGTH = 10
_TAG = re.compile(rf"\[([0-9a-f]{{{TAG_LENGTH}}})\] ?")


def tagged(message: str, content: str) -> str:
    """The digest finds an upload again, from any machine. It comes first, where no limit on length can cut it off."""
    return f"[{content[:TAG_LENGTH]}] {message}".rstrip()


def without_tag(message: str) -> str:
    return _TAG.sub("", message, count=1)


def holds(entry: Entry, content: str) -> bool:
    """Whether the entry is of this content, be it only by the digest in a teammate's message."""
    return entry.content == content or (entry.source is None and _has_tag(entry.message, content))


def _has_tag(message: str, content: str | None) -> bool:
    found = _TAG.match(message)
    return bool(found and content and content.startswith(found[1]))


def merge(archive: Archive, listed: Sequence[Listed]) -> Ledger:
    with Ledger.editing(archive.artifacts.root) as ledger:
        by_ref = {entry.ref: entry for entry in ledger.entries}
        notes = []
        if any(one.ref not in by_ref for one in listed):
            notes = list(archive.notes())
        for one in listed:
            entry = by_ref.get(one.ref) or _entry_for(one, ledger, notes, archive)
            entry.ref, entry.status, entry.error = one.ref, one.status, one.error
            entry.file, entry.date, entry.message = one.file, one.date, one.message
            if one.public is not None:
                entry.public = one.public
            if one.private is not None:
                entry.private = one.private
            if entry.status == "no score" and entry.public is not None:
                entry.status = "scored"
        for entry in ledger.entries:
            if entry.status == "uploading":
                # A later sync still finds it, if Kaggle was only slow to list it.
                entry.status = "not received"
    return ledger


def _entry_for(one: Listed, ledger: Ledger, notes: Sequence[Note], archive: Archive) -> Entry:
    unlinked = [entry for entry in ledger.entries if entry.ref is None]
    if ours := [entry for entry in unlinked if _has_tag(one.message, entry.content)]:
        return ours[-1]
    source = _written_by_us(one, notes)
    if typed := [entry for entry in unlinked if _was_typed_in(entry, one, source)]:
        return typed[-1]
    return ledger.add(Entry(one.file or one.ref, one.status, source and archive.keep(Candidate(source, {}))))


def _was_typed_in(entry: Entry, one: Listed, source: Source | None) -> bool:
    """Whether the entry is this upload by hand. Equal scores are common, so it must be the same file too."""
    if one.public is None or entry.public != one.public:
        return False
    if source:
        return entry.content == source.content
    return not _TAG.match(one.message) and (entry.file, entry.size) == (one.file, one.size)


def _written_by_us(one: Listed, notes: Sequence[Note]) -> Source | None:
    """By its digest or else, for an upload by hand, as the only file that we had written with this name and size."""
    if _TAG.match(one.message):
        found = [note for note in notes if _has_tag(one.message, note.source.content)]
    else:
        found = [note for note in notes if (note.file, note.size) == (one.file, one.size) and note.date <= one.date]
    if len(found) == 1:
        return found[0].source
    return None
