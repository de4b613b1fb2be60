"""A table while it is built, and the curves that it needs between the k that were asked for."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.curves.curve import RTOL
from jaxwgks.curves.routes import Report, Route
from jaxwgks.curves.tables.density.lookup import TOLERANCES, Curves
from jaxwgks.curves.tables.density.measure import Measurements
from jaxwgks.curves.tables.density.rows import rows_of
from jaxwgks.curves.tables.density.scale import error_of, surplus
from jaxwgks.curves.tables.density.trace import unsampled_points
from jaxwgks.quadrature.memory import Memory

# A gap is tested at one k, and must pass there with this much of a look-up's tolerance to spare for the others.
_MARGIN = 0.4
_MOST_TESTS = 128  # edge lengths at which one k is tested


class Span(NamedTuple):
    """The errors that each k's curve must cover.

    A look-up between two k compares their curves at one surplus, so all span the same range of that.
    """

    errors: Floats  # that were asked for, rising
    k: Floats  # likewise

    def most(self, k: Any) -> Floats:
        return error_of(surplus(self.errors[-1], self.k[0]), k)

    def least(self, k: Any) -> Floats:
        return error_of(surplus(self.errors[0], self.k[-1]), k)


class Draft:
    """The rows of each k so far."""

    def __init__(self, span: Span, density: str, rtol: float, seed: int) -> None:
        self.span, self.rtol, self._notes = span, rtol, (density, rtol, seed)
        self.rows: dict[int, Floats] = {}
        self._methods: set[str] = set()

    def add(self, k: int, points: Measurements, methods: Iterable[str]) -> None:
        self.rows[k] = rows_of(
            k, points, self.span.errors, float(self.span.most(k)), float(self.span.least(k)), self.rtol
        )
        self._methods.update(methods)

    def finished(self, device: str = "") -> Curves:
        k, error, lam, error_stderr, lam_stderr = np.concatenate(
            [self.rows[k] for k in sorted(self.rows)], axis=1
        )
        method = "+".join(sorted(self._methods))
        return Curves(k.astype(np.int64), error, lam, error_stderr, lam_stderr, *self._notes, method, device)


class Tracer:
    """Adds curves to a draft without sampling. `memory` is the route's."""

    def __init__(self, route: Route, memory: Memory, draft: Draft, report: Report) -> None:
        self._route, self._memory, self._draft, self._report = route, memory, draft, report
        self._rtol = min(draft.rtol, RTOL)

    def add(self, k: Floats) -> None:
        span = self._draft.span
        found = unsampled_points(self._route, k, span.most(k), span.least(k), self._draft.rtol, self._report)
        for count, points in zip(k, found, strict=True):
            self._draft.add(int(count), points, [self._route.name])

    def fill_gaps(self, k: Floats, most_curves: int) -> None:
        """Tests look-ups in the middle of each gap between these k against the truth, and stores those that fail."""
        truths: dict[float, Measurements] = {}
        while len(self._draft.rows) < most_curves:
            middles = np.setdiff1d(np.rint(np.sqrt(k[1:] * k[:-1])), k)
            curves = self._draft.finished()
            truths |= self._truths(curves, np.setdiff1d(middles, list(truths)))
            misses = np.array([self._miss(curves, count, truths[count]) for count in middles.tolist()])
            failed = np.argsort(-misses)[: (misses > _MARGIN * TOLERANCES * self._draft.rtol).sum()]
            if not failed.size:
                return
            self.add(new := np.sort(middles[failed[: most_curves - len(self._draft.rows)]]))
            k = np.union1d(k, new)

    def _truths(self, curves: Curves, k: Floats) -> dict[float, Measurements]:
        """Returns errors at each k, from edge lengths that the route has already worked out if it keeps any."""
        if not k.size:
            return {}
        low, high = curves.error_range
        known = np.array(sorted(self._memory.precise)) if self._memory.precise else np.unique(curves.lam)
        lams = []
        for count in k.tolist():
            first, last = curves.read(np.array([min(high, (count - 1) / count), low]), np.full(2, count)).lam
            inside = known[max(0, np.searchsorted(known, first) - 1) : np.searchsorted(known, last) + 1]
            lams.append(inside[:: -(-inside.size // _MOST_TESTS) or 1])
        sizes = [each.size for each in lams]
        found = self._route.errors(np.concatenate(lams), np.repeat(k, sizes), self._rtol, self._report, low)
        errors, spreads = (np.split(part, np.cumsum(sizes)[:-1]) for part in found)
        return dict(zip(k.tolist(), map(Measurements, lams, errors, spreads), strict=True))

    def _miss(self, curves: Curves, k: float, truth: Measurements) -> float:
        """Returns the worst share by which look-ups at this k miss the truth, or by which they doubt themselves."""
        low, high = curves.error_range
        high = min(high, (k - 1) / k)
        inside = (truth.error >= low) & (truth.error < high)
        # The table's own doubt is also asked for between those points, since it decides what is refused.
        near = curves.k == curves.k[np.searchsorted(curves.k, k)]
        errors = np.append(truth.error[inside], curves.error[near].clip(low, high))
        read = curves.read(errors, np.full(errors.size, k))
        reached = np.interp(read.lam[: inside.sum()], truth.lam, np.log(np.maximum(truth.error, low / 100)))
        miss = (
            np.abs(np.expm1(reached - np.log(truth.error[inside])))
            - (truth.stderr / truth.error.clip(low))[inside]
        )
        return float(max(miss.max(initial=0), read.gap_error.max()))
