"""Measures errors to a relative precision, in a few sweeps over shared samples."""

from typing import Any, NamedTuple

import numpy as np

from jaxwgks import methods
from jaxwgks.base.checks import Floats
from jaxwgks.models import ClassModel
from jaxwgks.random.streams import named_stream
from jaxwgks.sampling.intervals import is_resolved
from jaxwgks.sampling.method import rounded_up
from jaxwgks.search.curve import Curve, Passes
from jaxwgks.search.rare import COUNTABLE

_SHORT_WORK = 6e10  # a count of about a minute on one core, which is not worth a method with a pilot
_PILOT = 32  # a first sweep has this much fewer samples than a count would need
_TOGETHER = 4  # cells share a sweep if their needs are within this factor


class Points(NamedTuple):
    """On one curve, in rising λ."""

    lam: Floats
    error: Floats
    stderr: Floats

    def at(self, index: Any) -> "Points":
        return Points(*np.array(self)[:, index])

    def joined(self, other: "Points") -> "Points":
        both = Points(*np.concatenate([self, other], axis=1))
        return both.at(np.unique(both.lam, return_index=True)[1])


class Gauge:
    """For errors down to `least`. It refuses at once a `precision` that is far out of reach there."""

    def __init__(self, model: ClassModel, passes: Passes, least: float, precision: float) -> None:
        plain, *others = methods.supporting(model)
        self.plain = self.rare = Curve(model, plain, None, passes)
        self.least, self.precision, self.used, self._passes = least, precision, {plain.name}, passes
        rare = [Curve(model, method, None, passes) for method in others if method.reaches_rare][:1]
        for curve in rare if least < COUNTABLE else []:
            counted, weighted = (self._samples(c, least, precision) * c.cost() for c in (self.plain, curve))
            if counted > max(weighted, _SHORT_WORK * (curve.method.replica > 1)):
                self.rare = curve
        if (needed := self._samples(self.rare, least, precision)) > 8 * self.rare.cap:
            raise ValueError(
                f"an error of {least:.3g} at k = {model.k} needs about {needed:.1g} samples of "
                f"{self.rare.method.name}, and the cap is {self.rare.cap:.1g}; raise rtol or the least error"
            )

    @staticmethod
    def _samples(curve: Curve, error: float, precision: float) -> float:
        return curve.method.samples(error) / 5 / precision**2

    def measure(self, lam: Floats, guess: Floats, precision: float) -> Points:
        """The errors, which are about `guess`. Sweeps of one precision share their draws, so the curve is smooth."""
        found, guess = Points(lam, np.empty(lam.size), np.empty(lam.size)), np.maximum(guess, self.least / 2)
        for curve in dict.fromkeys([self.plain, self.rare]):
            mine = (self.rare is self.plain) | ((guess < 10 * COUNTABLE) == (curve is self.rare))
            first = [self._samples(curve, error, precision) / _PILOT for error in guess]
            fewest = max(2**10, 1 / precision**2, 32 * curve.method.replica)
            self._sweep(curve, found, np.maximum(first, fewest) * mine, precision)
        return found

    def _sweep(self, curve: Curve, found: Points, needs: Floats, precision: float) -> None:
        """Fills in the points that need samples. A whole curve costs replicas no more than its last point."""
        method, stream = curve.method, named_stream(self._passes.seed, f"curves {precision:g}")
        while needs.any():
            cells = np.flatnonzero(needs > (needs.max() / _TOGETHER if method.replica == 1 else 0))
            n = curve.samples(rounded_up(int(needs.max())))
            summary = self._passes.run(method, curve.model, found.lam[cells], n, stream, curve.cap)
            self.used.add(method.name)
            found.error[cells], found.stderr[cells] = summary.mean, summary.stderr
            high = summary.interval(0.05)[1]
            vouched = is_resolved(summary.mean, high) | (high < self.least)
            lack = (summary.stderr / (precision * np.maximum(summary.mean, self.least / 2))) ** 2
            if (~vouched & (summary.hopeless | (n == curve.cap))).any():
                raise ValueError(
                    f"{method.name} cannot vouch for the error at k = {curve.model.k} and lam = "
                    f"{found.lam[cells][~vouched][0]:.4g}; raise the least of the errors"
                )
            done = (vouched & (lack <= 1)) | (n == curve.cap)
            needs[cells] = np.where(done, 0, n * np.clip(1.2 * lack, np.where(vouched, 1.5, 4), 256))
