"""The ledger's records, and their form in JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

# "uploading" is written before the upload starts, so that one which was cut short is looked for later.
Status = Literal["scored", "no score", "pending", "uploading", "not received", "rejected"]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Source:
    """What a submission holds, and how it was made.

    `content` is the digest of its cells, and `key` names its files in the archive. `cv` holds only for the metric and
    rows that `scoring` stands for. `inputs` has each model's weight, or None where a method has no weights.
    """

    content: str
    key: str
    recipe: str = ""
    inputs: Mapping[str, float | None] = field(default_factory=dict)
    cv: float | None = None
    scoring: str = ""

    def to_json(self) -> dict[str, Any]:
        return {
            "content": self.content,
            "key": self.key,
            "recipe": self.recipe,
            "inputs": dict(self.inputs),
            "cv": self.cv,
            "scoring": self.scoring,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Source":
        if not fields["key"].isalnum():
            raise ValueError("the key is not a digest")
        return cls(*(fields[name] for name in ("content", "key", "recipe", "inputs", "cv", "scoring")))


@dataclass
class Entry:
    """One submission. `ref` is Kaggle's number for it, and `source` is None if only Kaggle has its predictions.

    `size` is that of a recorded file, if it tells the file from others.
    """

    name: str
    status: Status
    source: Source | None = None
    public: float | None = None
    private: float | None = None
    file: str = ""
    message: str = ""
    date: str = field(default_factory=now)
    ref: str | None = None
    error: str = ""
    size: int | None = None

    @property
    def has_score(self) -> bool:
        """Whether it stands on the public leaderboard. One that is rejected in a rescoring keeps its old score."""
        return self.public is not None and self.status != "rejected"

    @property
    def content(self) -> str | None:
        return self.source.content if self.source else None

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "status": self.status,
            "source": self.source.to_json() if self.source else None,
            "public": self.public,
            "private": self.private,
            "file": self.file,
            "message": self.message,
            "date": self.date,
            "ref": self.ref,
            "error": self.error,
            "size": self.size,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Entry":
        source = Source.from_json(fields["source"]) if fields["source"] else None
        public, private = (None if fields[name] is None else float(fields[name]) for name in ("public", "private"))
        rest = {name: fields[name] for name in ("file", "message", "date", "ref", "error")}
        return cls(fields["name"], fields["status"], source, public, private, **rest, size=fields.get("size"))
