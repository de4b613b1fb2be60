"""Measures errors to a relative precision, in a few sweeps over shared samples."""

from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.base.random.streams import named_stream
from jaxwgks.curves.search.sampled import SampledCurve
from jaxwgks.curves.search.target import COUNTABLE, for_common_errors, tuned
from jaxwgks.montecarlo.sampling.method import LEAST_REPLICAS, rounded_up

_PILOT = 32  # a first sweep has this much fewer samples than a count would need
_TOGETHER = 4  # cells share a sweep if their needs are within this factor


class Measurements(NamedTuple):
    """Points on one curve, in rising λ."""

    lam: Floats
    error: Floats
    stderr: Floats

    def at(self, index: Any) -> "Measurements":
        return Measurements(*np.array(self)[:, index])

    def joined(self, other: "Measurements") -> "Measurements":
        both = Measurements(*np.concatenate([self, other], axis=1))
        return both.at(np.unique(both.lam, return_index=True)[1])


class Measurer:
    """Measures one curve down to the error `least`. It refuses at once a `precision` that is far out of reach."""

    def __init__(self, curve: SampledCurve, least: float, precision: float) -> None:
        self.model, self.least, self.precision = curve.example.model, least, precision
        self.plain = self.rare = for_common_errors(curve)
        if least < COUNTABLE and (rare := tuned(curve, least, least * precision)).chosen.reaches_rare:
            self.rare = rare
        self.used = {self.plain.chosen.name}
        if (needed := self.rare.samples_for(least, precision)) > 8 * self.rare.cap:
            raise ValueError(
                f"an error of {least:.3g} at k = {self.model.k} needs about {needed:.1g} samples of "
                f"{self.rare.chosen.name}, and the cap is {self.rare.cap:.1g}; "
                "raise max_samples, rtol or the least error"
            )

    def measure(self, lam: Floats, guess: Floats, precision: float) -> Measurements:
        """Measures errors that are about `guess`. Sweeps of one precision share their draws, so the curve is smooth."""
        found, guess = (
            Measurements(lam, np.empty(lam.size), np.empty(lam.size)),
            np.maximum(guess, self.least / 2),
        )
        for curve in [self.plain] if self.rare is self.plain else [self.plain, self.rare]:
            mine = (self.rare is self.plain) | ((guess < 10 * COUNTABLE) == (curve is self.rare))
            first = [curve.samples_for(error, precision) / _PILOT for error in guess]
            fewest = max(2**10, 1 / precision**2, LEAST_REPLICAS * curve.chosen.replica)
            self._sweep(curve, found, np.maximum(first, fewest) * mine, precision)
        return found

    def _sweep(self, curve: SampledCurve, found: Measurements, needs: Floats, precision: float) -> None:
        """Fills in the points that need samples. A whole curve costs replicas no more than its last point."""
        method, stream = curve.chosen, named_stream(curve.passes.seed, f"curves {precision:g}")
        while needs.any():
            cells = np.flatnonzero(needs > (needs.max() / _TOGETHER if method.replica == 1 else 0))
            n = curve.samples(rounded_up(int(needs.max())))
            now = curve.measure("refine", found.lam[cells], n, stream)
            self.used.add(method.name)
            found.error[cells], found.stderr[cells] = now.error, now.stderr
            resolved = now.resolved | (now.high < self.least)
            lack = (now.stderr / (precision * np.maximum(now.error, self.least / 2))) ** 2
            if (
                lost := ((~resolved | (lack > 1)) & now.hopeless & (now.high >= self.least))
                | (~resolved & (n == curve.cap))
            ).any():
                raise ValueError(
                    f"{method.name} cannot be trusted for the error at k = {self.model.k} and lam = "
                    f"{found.lam[cells][lost][0]:.4g}; raise the least of the errors"
                )
            done = (resolved & (lack <= 1)) | (n == curve.cap)
            needs[cells] = np.where(done, 0, n * np.clip(1.2 * lack, np.where(resolved, 1.5, 4), 256))
