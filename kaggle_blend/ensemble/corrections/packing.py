"""Large arrays and texts as short JSON strings."""

import zlib
from base64 import b64decode, b64encode
from typing import Any

import numpy as np

from kaggle_blend.codec import Stored


def pack_text(text: str) -> str:
    return b64encode(zlib.compress(text.encode())).decode()


def unpack_text(packed: str) -> str:
    return zlib.decompress(b64decode(packed)).decode()


def pack_array(array: np.ndarray) -> dict[str, Any]:
    return {"shape": list(array.shape), "float32": b64encode(array.astype("<f4").tobytes()).decode()}


def unpack_array(fields: dict[str, Any]) -> np.ndarray:
    return np.frombuffer(b64decode(fields["float32"]), "<f4").reshape(fields["shape"]).astype(np.float32)


PACKED = Stored(write=pack_array, read=unpack_array)
EACH_PACKED = Stored(write=lambda arrays: [*map(pack_array, arrays)], read=lambda stored: [*map(unpack_array, stored)])
