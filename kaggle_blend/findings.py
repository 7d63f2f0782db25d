"""One thing found wrong with a model or a submission."""

from dataclasses import dataclass
from typing import Literal

from kaggle_blend.errors import BlendError

Action = Literal["warning", "repaired", "left out", "error"]


@dataclass(frozen=True)
class Finding:
    """A stable `code`, the `model` concerned, a `message` with evidence and cure, and the `action` taken."""

    code: str
    model: str | None
    message: str
    action: Action = "left out"


class InputError(BlendError):
    """Predictions that cannot be used. Saving raises it; blending turns it into a finding."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    def about(self, model: str) -> Finding:
        return Finding(self.code, model, str(self))

    def __reduce__(self) -> tuple[type["InputError"], tuple[str, str]]:
        return InputError, (self.code, str(self))
