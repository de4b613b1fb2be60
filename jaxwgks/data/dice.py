"""Random parameters for transforms, from raw bits. Stored recipes replay through these maps."""

import math

import numpy as np

from jaxwgks.base import seeds
from jaxwgks.base.checks import Floats, Integers


class Dice:
    """One transform's own stream. NumPy keeps a bit generator's raw output fixed, but not its distributions."""

    def __init__(self, seed: int, purpose: str) -> None:
        self._bits = np.random.PCG64(seeds.stream(seed, purpose).tolist())

    def uniform(self, *shape: int) -> Floats:
        """In (0, 1)."""
        words = self._bits.random_raw(math.prod(shape)).reshape(shape)
        return ((words >> np.uint64(12)) + 0.5) * 2.0**-52

    def normal(self, *shape: int) -> Floats:
        from scipy.special import ndtri

        return ndtri(self.uniform(*shape))

    def permutation(self, n: int) -> Integers:
        return np.argsort(self.uniform(n), kind="stable")

    def frame(self, rows: int, columns: int) -> Floats:
        """Uniformly random orthonormal rows. A raw QR factor is not uniform until its signs are fixed."""
        q, r = np.linalg.qr(self.normal(columns, rows))
        return (q * np.sign(np.diag(r))).T
