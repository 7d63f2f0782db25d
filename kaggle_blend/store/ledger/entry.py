"""The ledger's records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Literal

from kaggle_blend.codec import CodecError, Stored

# "uploading" is written before the upload starts, so that one which was cut short is looked for later.
Status = Literal["scored", "no score", "pending", "uploading", "not received", "rejected"]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _read_key(key: str) -> str:
    if not key.isalnum():
        raise CodecError("the key is not a digest")
    return key


def _read_score(score: float | str | None) -> float | None:
    """One that was typed into the file may be in quotes."""
    if score is None:
        return None
    return float(score)


@dataclass(frozen=True)
class Source:
    """What a submission holds, and how it was made.

    `content` is the digest of its cells, and `key` names its files in the archive. `cv` holds only for the metric and
    rows that `scoring` stands for. `inputs` has each model's weight, or None where a method has no weights.
    """

    content: str
    key: Annotated[str, Stored(read=_read_key)]
    recipe: str = ""
    inputs: Mapping[str, float | None] = field(default_factory=dict)
    cv: float | None = None
    scoring: str = ""


@dataclass
class Entry:
    """One submission. `ref` is Kaggle's number for it, and `source` is None if only Kaggle has its predictions.

    `size` is that of a recorded file, if it tells the file from others.
    """

    name: str
    status: Status
    source: Source | None = None
    public: Annotated[float | None, Stored(read=_read_score)] = None
    private: Annotated[float | None, Stored(read=_read_score)] = None
    file: str = ""
    message: str = ""
    date: str = field(default_factory=now)
    ref: str | None = None
    error: str = ""
    size: Annotated[int | None, Stored(is_later=True)] = None

    @property
    def has_score(self) -> bool:
        """Whether it stands on the public leaderboard. One that is rejected in a rescoring keeps its old score."""
        return self.public is not None and self.status != "rejected"

    @property
    def content(self) -> str | None:
        if self.source:
            return self.source.content
        return None
