"""An array as one line of text, "type shape data". As a JSON list it would take a line for each value."""

import base64
import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base import checks

_NUMBER_TYPES = ("<i4", "<i8", "<f8")


def packed(array: NDArray[Any]) -> str:
    kept = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    data = base64.b64encode(zlib.compress(kept.tobytes())).decode()
    return f"{kept.dtype.str} {'x'.join(map(str, kept.shape))} {data}"


def unpacked(text: str) -> NDArray[Any]:
    name, sides, data = text.split()
    dtype = np.dtype(checks.choice("a stored array's type", name, _NUMBER_TYPES))
    shape = tuple(map(int, sides.split("x")))
    checks.fits_memory("a stored array", 2 * (size := math.prod(shape) * dtype.itemsize))
    raw = zlib.decompressobj().decompress(base64.b64decode(data), size + 1)
    return np.frombuffer(raw, dtype).reshape(shape).astype(dtype.newbyteorder("="))
