"""What sets the test rows apart from train's."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from kaggle_blend.errors import format_list

# These names are stored.
SplitKind = Literal["random", "time", "periods", "groups", "id_prefix", "copies"]


@dataclass(frozen=True)
class DataSplit:
    """`evidence` says, in words, what shows it.

    | `kind` | Test's rows | `columns` |
    |---|---|---|
    | random | are like train's | |
    | time | come later, within each value of `series` if there are any | the time, largest unit first |
    | periods | are whole stretches of time between train's | the same |
    | groups | belong to other groups | the group, or two that make it up |
    | id_prefix | belong to other groups | the id, which starts with the group |
    | copies | are no copies of train's, though train has copies | the features that were compared |
    """

    kind: SplitKind = "random"
    columns: list[str] = field(default_factory=list)
    series: list[str] = field(default_factory=list)
    evidence: str = ""

    @property
    def is_random(self) -> bool:
        return self.kind == "random"

    @property
    def option(self) -> str:
        """The option of `init` that turns it off when it is "none"."""
        if self.kind in ("time", "periods"):
            return "time"
        return "groups"

    def __str__(self) -> str:
        """The folds that it calls for."""
        names = format_list(self.columns)
        if self.series:
            names += f" within each {format_list(self.series)}"
        return {
            "random": "shuffled",
            "time": f"in time order of {names}",
            "periods": f"by whole periods of {names}",
            "groups": f"by groups of {names}",
            "id_prefix": f"by the first part of {names}",
            "copies": "with copies of a row together",
        }[self.kind]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "DataSplit":
        return cls(fields["kind"], fields["columns"], fields["series"], fields["evidence"])
