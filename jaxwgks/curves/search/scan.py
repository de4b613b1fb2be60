"""Finds the first place on a geometric grid of λ where the error falls to a target."""

from typing import NamedTuple

import numpy as np

from jaxwgks.curves.search.sampled import SampledCurve
from jaxwgks.curves.solvers.solver import Bracket
from jaxwgks.densities.probe import probe_samples
from jaxwgks.models import ClassModel

_SIGMAS = 4.0  # a grid point is on one side of the target only beyond this many standard errors
_FIRST_SAMPLES = 2**10  # enough to tell an error of 0.1 from one of 0.2
_GROWTH = 4  # octaves added to the grid at a time
MOST_OCTAVES = 120  # beyond the first grid, which covers the heaviest tails that the densities allow


class Crossing(NamedTuple):
    bracket: Bracket
    variance: float  # of one sample, near the target
    other_crossings: bool


class OutOfReach(ValueError):
    """No λ on the grid gives so small an error."""


def scales(model: ClassModel) -> tuple[float, float]:
    """Returns the λ at which the classes begin to part, and one past which their bulks no longer meet."""
    from scipy.spatial import cKDTree

    # A spherical or independent density has the same spread on every feature, so 64 stand for a million.
    alike = model.on_simplex and model.densities[0].dim is None
    dim = (
        min(model.dim, 64)
        if alike and (model.gaussian_factor is not None or model.densities[0].independent)
        else model.dim
    )
    n = 2**12 if dim <= 2**8 else max(8, min(2**8, 2**24 // dim))
    x = np.concatenate([probe_samples(f, max(8, n // len(model.densities)), dim) for f in model.densities])
    least, lower, upper, most = np.quantile(x, [0.005, 0.25, 0.75, 0.995], axis=0)
    if model.centers is None:
        return float((upper - lower).min()), float(2 * np.sqrt(min(dim, 16)) * (most - least).max())
    # Each feature goes in units of its own spread, so that no feature's units matter.
    points = np.unique((model.centers - model.centers[0, 0]).reshape(-1, dim), axis=0) / (upper - lower)
    size = np.abs(points).max() or 1
    nearest = size * min(cKDTree(points / size).query(points / size, 2)[0][:, 1].min(), 2)
    farthest = size * max(float(np.linalg.norm(np.ptp(points / size, axis=0))), 1)
    return 1 / farthest, float(2 * np.sqrt(min(dim, 16)) * ((most - least) / (upper - lower)).max() / nearest)


class Scan:
    """The grid is `per_octave` points to each doubling of λ. Targets share it, and sharpen it as they need."""

    def __init__(self, curve: SampledCurve, per_octave: int, most_octaves: int = MOST_OCTAVES) -> None:
        self.curve, self.per_octave = curve, per_octave
        self.lams, self.errors, self.stderrs, self.n = (np.empty(0) for _ in range(4))
        self._unit, reach = scales(curve.example.model)
        self._octaves = [-4, max(0, int(np.ceil(np.log2(reach / self._unit))))]
        self._limits = -most_octaves, self._octaves[1] + most_octaves
        self._add(*self._octaves)

    def _add(self, first: int, last: int) -> None:
        lams = self._unit * 2 ** (
            np.arange(first * self.per_octave, last * self.per_octave) / self.per_octave
        )
        n = self.curve.samples(_FIRST_SAMPLES)
        new = (lams, *self.curve.measure("grid", lams, n)[:2], np.full(lams.size, float(n)))
        order = np.argsort(np.append(self.lams, lams))
        old = (self.lams, self.errors, self.stderrs, self.n)
        self.lams, self.errors, self.stderrs, self.n = (
            np.append(*pair)[order] for pair in zip(old, new, strict=True)
        )

    def _sides(self, target: float) -> tuple[np.ndarray, np.ndarray]:
        return self.errors - _SIGMAS * self.stderrs > target, self.errors + _SIGMAS * self.stderrs < target

    def _extend(self, target: float) -> bool:
        """Widens the grid until it starts close to chance and ends below the target."""
        first, last = self._octaves
        close = max(target, 0.9 * self.curve.top)
        if self.errors[0] + 2 * self.stderrs[0] < close and first > self._limits[0]:
            self._octaves[0] -= _GROWTH
            self._add(first - _GROWTH, first)
        elif self.errors[-1] > target:
            if last >= self._limits[1]:
                raise OutOfReach(
                    f"an error of {target:g} is out of reach: up to lam = {self.lams[-1]:.3g} the errors span "
                    f"[{self.errors.min():.3g}, {self.curve.top:g}]"
                )
            self._octaves[1] += _GROWTH
            self._add(last, last + _GROWTH)
        return self._octaves != [first, last]

    def _sharpen(self, target: float, stderr: float) -> bool:
        """Draws more for the undecided points before the first that is surely below, unless they are few."""
        above, below = self._sides(target)
        end = below.argmax() if below.any() else below.size
        undecided = np.flatnonzero(~above[:end])
        if below.any() and (undecided >= end - 2).all():
            return False
        undecided = undecided[(self.stderrs[undecided] > stderr) & (self.n[undecided] < self.curve.cap)]
        if not undecided.size:
            return False
        # Past a rare target's crossing every point is undecided, so work from the left, an octave at a time.
        undecided = undecided[: max(4, self.per_octave)]
        n = self.curve.samples(4 * self.n[undecided].min())
        undecided = undecided[self.n[undecided] < n]
        self.errors[undecided], self.stderrs[undecided] = self.curve.measure("grid", self.lams[undecided], n)[
            :2
        ]
        self.n[undecided] = n
        return True

    def first_crossing(self, target: float, stderr: float) -> Crossing:
        """Brackets the first crossing. No point is sampled beyond a standard error of `stderr`."""
        while self._extend(target) or self._sharpen(target, stderr):
            pass
        above, below = self._sides(target)
        first = int((self.errors <= target).argmax())
        before, after = np.flatnonzero(above[:first]), first + np.flatnonzero((above | below)[first:])
        low = self.lams[before[-1]] if before.size else 0.0
        last = after[0] - above[after[0]] if after.size else min(first + 2, self.lams.size - 1)
        lam, error = (self.lams[first - 1], self.errors[first - 1]) if first else (0.0, self.curve.top)
        guess = np.interp(target, [self.errors[first], error], [self.lams[first], lam])
        # The neighbours' errors may be far from the target, so their variance is scaled in proportion to the error.
        near = slice(max(first - 1, 0), first + 1)
        variance = target * ((self.stderrs**2 * self.n)[near] / np.maximum(self.errors[near], target)).max()
        return Crossing(
            Bracket(low, self.lams[last], float(guess)), float(variance), bool(above[first:].any())
        )
