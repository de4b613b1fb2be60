"""The separate random streams that a seed names."""

import hashlib

import numpy as np
from numpy.typing import NDArray

Stream = NDArray[np.uint32]


def named_stream(seed: int, purpose: str) -> Stream:
    """Returns the two key words of a seed's stream. Different purposes are independent, even for equal seeds."""
    digest = hashlib.sha256(f"{purpose}:{seed:x}".encode()).digest()
    return np.frombuffer(digest[:8], "<u4").astype(np.uint32)
