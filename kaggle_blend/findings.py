"""One thing found wrong with a model or a submission."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from kaggle_blend.errors import BlendError

Action = Literal["warning", "repaired", "left out", "error"]


@dataclass(frozen=True)
class Finding:
    """One thing found wrong with a model or a submission.

    Attributes
    ----------
    code : str
        A stable name for this kind of finding, such as "no-test".
    model : str or None
        The model concerned.
    message : str
        The evidence and the cure.
    action : str
        What was done: "warning", "repaired", "left out" or "error".

    Examples
    --------
    >>> score = comp.save("untested", oof=(oof["a"] + oof["b"]) / 2)
    >>> [(finding.code, finding.action) for finding in comp.check()]
    [('no-test', 'left out')]
    """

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

    def __reduce__(self) -> tuple[Callable[[str, str], "InputError"], tuple[str, str]]:
        return _input_error, (self.code, str(self))


def _input_error(code: str, message: str) -> InputError:
    """Pickle cannot find the class, which goes by its parent's name."""
    return InputError(code, message)
