import json
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Protocol

import numpy as np
import pytest
from numpy.typing import NDArray

from kaggle_blend.codec import Stored, from_json, to_json
from kaggle_blend.errors import BlendError


class Shape(Protocol):
    def area(self) -> float: ...


@dataclass(frozen=True)
class Square:
    stored_name: ClassVar[str] = "square"
    side: Annotated[float, Stored(key="a")]
    colour: Annotated[Literal["red", "blue"], Stored(omit_default=True)] = "red"

    def area(self):
        return self.side**2


@dataclass(frozen=True)
class Label:
    text: Annotated[str, Stored(write=str.upper, read=str.lower)]


@dataclass(frozen=True)
class Drawing:
    shapes: tuple[Shape, ...]
    mark: Square | Label | None
    places: dict[int, tuple[str, float]]
    owner: Annotated[str, Stored(is_given=True)]
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Weights:
    values: NDArray[np.float32]
    words: np.ndarray
    native: bytes


DRAWING = Drawing((Square(2), Square(0.5, "blue")), Label("hi"), {3: ("x", 1.5)}, "me", {"k": [1, None]})
STORED = {
    "shapes": [{"type": "square", "a": 2}, {"type": "square", "a": 0.5, "colour": "blue"}],
    "mark": {"type": "Label", "text": "HI"},
    "places": [[3, ["x", 1.5]]],
    "notes": {"k": [1, None]},
}


def test_the_stored_form_is_as_declared():
    assert to_json(DRAWING, types=[Square]) == STORED
    assert from_json(STORED, Drawing, types=[Square], given={"owner": "me"}) == DRAWING


@pytest.mark.parametrize("attachments", [None, []])
def test_arrays_and_bytes_come_back(attachments):
    weights = Weights(np.float32([[0.1, np.inf]]), np.array(["a", None], object), b"\0\xff")
    text = json.dumps(to_json(weights, attachments=attachments))
    found = from_json(json.loads(text), Weights, attachments=attachments)
    np.testing.assert_array_equal(found.values, weights.values, strict=True)
    assert (found.words.tolist(), found.native) == (["a", None], b"\0\xff")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shapes": [{"type": "os.system"}]}, "does not know"),
        ({"shapes": [{"type": "Label", "text": "no area"}]}, "does not know"),
        ({"shapes": [{"type": "square"}]}, "shapes: a is missing"),
        ({"shapes": [{"type": "square", "a": "2"}]}, "shapes: a: str"),
        ({"places": [[3, ["x"]]]}, "places: 1 items"),
    ],
)
def test_what_does_not_fit_is_refused(change, message):
    with pytest.raises(BlendError, match=message):
        from_json(STORED | change, Drawing, types=[Square, Label], given={"owner": "me"})


def test_what_could_not_be_read_is_not_written():
    with pytest.raises(BlendError, match=r"Drawing\.shapes: Square is not allowed"):
        to_json(DRAWING)


@dataclass(frozen=True)
class Tile:
    top: Square
    label: Annotated[Label, Stored(is_inline=True)]
    count: int = 1
    price: Annotated[float | None, Stored(is_later=True)] = None


def test_a_sole_type_is_not_named_and_an_inline_field_is_not_nested():
    tile, stored = Tile(Square(2), Label("hi")), {"top": {"a": 2}, "text": "HI", "count": 1, "price": None}
    assert to_json(tile) == stored
    assert from_json(stored, Tile) == tile


def test_every_key_can_be_needed_but_a_later_one():
    stored = {"top": {"a": 2, "colour": "red"}, "text": "HI"}
    assert from_json(stored | {"count": 3}, Tile, needs_every_key=True) == Tile(Square(2), Label("hi"), 3)
    with pytest.raises(BlendError, match="count is missing"):
        from_json(stored, Tile, needs_every_key=True)
