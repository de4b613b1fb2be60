"""The values that a column's numbers are rounded to: its decimals, and a step such as 25 grams or one day."""

import math
from dataclasses import dataclass

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.twins.disclosure import values_in_bulk

_MOST_DECIMALS = 22  # Powers of ten are exact in float64 up to here.
_LEAST_STEP = 8  # Times the rounding error. Any values would seem to lie on a finer grid.
_LARGEST_WHOLE = 2**53


@dataclass(frozen=True)
class Grid:
    """The values (offset + i·step) / 10**decimals, for whole i, as floats of `bits` bits. A step of 0 allows all."""

    decimals: int = 0
    step: int = 0
    offset: int = 0
    bits: int = 64

    @classmethod
    def of(cls, values: Floats, rounding: float, bits: int = 64, *, or_finest: bool = False) -> "Grid":
        """Returns the coarsest grid that holds the values to within `rounding`.

        A few rare values have no say, since the step between 0 and one of them would be that value.
        If there is no such grid, `or_finest` gives the finest one that still hides such rounding errors.
        """
        distinct, finest = values_in_bulk(values), cls(bits=bits)
        if not distinct.size or np.abs(distinct).max() >= _LARGEST_WHOLE:
            return finest
        for decimals in range(_MOST_DECIMALS + 1):
            scaled, tolerance = distinct * 10.0**decimals, rounding * 10.0**decimals
            whole = np.rint(scaled)
            if _LEAST_STEP * tolerance > 1 and not np.array_equal(whole, distinct):
                break
            if np.abs(scaled - whole).max() <= tolerance:
                step = max(1, int(np.gcd.reduce(np.diff(whole.astype(np.int64)))))
                return cls(decimals, step, int(whole[0]) % step, bits)
            if or_finest:
                finest = cls(decimals, 1, 0, bits)
        return finest

    @property
    def spacing(self) -> float:
        return self.step / 10.0**self.decimals

    def _moved(self, x: Floats, to_place: np.ufunc, shift: float = 0.0) -> Floats:
        if not self.step:
            return x
        places = to_place((x * 10.0**self.decimals - self.offset) / self.step) + shift
        return np.asarray((self.offset + places * self.step) / 10.0**self.decimals)

    def nearest(self, x: Floats) -> Floats:
        x = self._moved(x, np.rint)
        return x if self.bits == 64 else x.astype(f"f{self.bits // 8}").astype(float)

    def halfway(self, x: Floats) -> Floats:
        """Returns the middle between the values on either side of each x, which no real row can hold."""
        return self._moved(x, np.floor, 0.5)

    def inside(self, low: float, high: float) -> tuple[float, float]:
        """Returns the least and the largest value within these limits. A limit too far out to matter is kept."""
        reach = _LARGEST_WHOLE / 10.0**self.decimals
        low = float(self._moved(np.array(low), np.ceil)) if math.fabs(low) < reach else low
        high = float(self._moved(np.array(high), np.floor)) if math.fabs(high) < reach else high
        return low, high
