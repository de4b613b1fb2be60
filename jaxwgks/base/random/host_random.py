"""Random values on the host that a seed fixes for good. Stored recipes replay through them.

NumPy promises PCG64's raw output across versions, but not what `Generator` makes of it, so the maps are here.
"""

from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.random.streams import named_stream


class HostRandom:
    def __init__(self, seed: int, purpose: str) -> None:
        high, low = named_stream(seed, purpose).tolist()
        self._bits = np.random.PCG64(high << 32 | low)

    def keys(self, shape: Any) -> Integers:
        """Returns values that are uniform on [0, 2**63), for putting things in a random order."""
        return (self._bits.random_raw(shape) >> np.uint64(1)).view(np.int64)

    def below(self, limit: int, size: int) -> Integers:
        return self.keys(size) % limit

    def one_below(self, limit: int) -> int:
        return int(self._bits.random_raw()) % limit

    def uniform(self, shape: Any) -> Floats:
        """Returns uniform values on [0, 1), with 53 bits."""
        return (self.keys(shape) >> 10) * 2.0**-53

    def permutation(self, size: int) -> Integers:
        return np.argsort(self.keys(size), kind="stable")

    def normal(self, shape: Any) -> Floats:
        from scipy.special import ndtri

        return ndtri(((self.keys(shape) >> 11) + 0.5) * 2.0**-52)

    def frame(self, rows: int, columns: int) -> Floats:
        """Uniformly random orthonormal rows. A raw QR factor is not uniform until its signs are fixed."""
        q, r = np.linalg.qr(self.normal((columns, rows)))
        return (q * np.sign(np.diag(r))).T
