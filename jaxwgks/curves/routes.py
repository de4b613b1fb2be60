"""The two ways to an error without sampling, behind one interface: a closed form, and the quadrature."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.curves.answers import AboveTop
from jaxwgks.curves.inverse import Roots, edge_lengths
from jaxwgks.models import ClassModel, white_error
from jaxwgks.quadrature.classes import chance
from jaxwgks.quadrature.errors import Bounded, Quadrature
from jaxwgks.quadrature.memory import Memory

Report = Callable[[int], Any]  # is told how many more edge lengths have been worked out

_AT_ONCE = 16  # edge lengths between two reports, or a GPU's batch
# The inverse looks at about this many edge lengths for one target, and at no more than the second for any number.
_LEAST_LOOKS, _MOST_LOOKS = 8, 32
# From this tolerance on, a table's rows are solved ten times as closely as it needs, which covers their sharp bends.
_LOOSE_TABLE = 0.01
# Such a table can start from coarser resolutions, and go by how far the finer of two is off, which is under a quarter
# of their difference. It reports the whole difference all the same.
_LOOSE_SIZES, _LOOSE_SLACK = (64, 128, 256, 512), 4.0


class Route(ABC):
    """Works on flat arrays of cells.

    Attributes:
        name: as results give it.
        rarest: the least error that it can tell from 0.
    """

    name: str
    rarest: float

    @abstractmethod
    def errors(self, lam: Floats, k: Floats, rtol: float, report: Report, least: float = 0.0) -> Bounded:
        """Returns the errors, to `rtol` if it can. One below `least` need only be that close to `least`."""

    @abstractmethod
    def edge_lengths(self, targets: Floats, k: Floats, rtol: float, report: Report) -> Roots:
        """Returns the first λ at which each error falls to its target, from `rarest` up to chance."""

    def for_table(self, memory: Memory, rtol: float) -> "Route":
        """Returns the route as a table with this tolerance uses it, with its work kept in `memory`."""
        return self


class Exact(Route):
    name, rarest = "exact", 0.0

    def __init__(
        self, error: Callable[[Floats, Any], Floats], edge_length: Callable[[Floats, Any], Floats]
    ) -> None:
        self._error, self._edge_length = error, edge_length

    @classmethod
    def white(cls, unit: Any, priors: Floats | None, progress: bool | None = False) -> "Exact":
        """Serves white Gaussians that are all equally far apart: one standard deviation at an edge length of `unit`."""

        def by(formula: Any, values: Floats, k: Floats) -> Floats:
            return formula(values, k if priors is None else priors.size, priors=priors, progress=progress)

        return cls(
            lambda lam, k: by(white_error.bayes_error, np.minimum(lam, 1e300 * min(1, unit)) / unit, k),
            lambda targets, k: unit * by(white_error.edge_length, targets, k),
        )

    @classmethod
    def of(cls, model: ClassModel) -> "Exact":
        """Serves a model that has its own formula."""

        def edge_length(targets: Floats, k: Floats) -> Floats:
            model.check_targets(targets)
            if not model.shared and targets.max() > (top := float(model.exact_error(0.0, model.k))) * (
                1 + 1e-12
            ):
                raise AboveTop(targets.max(), top, 0)
            return model.exact_edge_length(targets, model.k)

        return cls(lambda lam, k: model.exact_error(lam, model.k), edge_length)

    def errors(self, lam: Floats, k: Floats, rtol: float, report: Report, least: float = 0.0) -> Bounded:
        return Bounded(self._error(lam, k), np.zeros(lam.size))

    def edge_lengths(self, targets: Floats, k: Floats, rtol: float, report: Report) -> Roots:
        none = np.zeros(targets.size)
        return Roots(self._edge_length(targets, k), none, -targets, none > 0)


class ByQuadrature(Route):
    name = "quadrature"

    def __init__(self, quadrature: Quadrature, everywhere: bool = True) -> None:
        self._quadrature, self._everywhere, self.rarest = quadrature, everywhere, quadrature.rarest

    def for_table(self, memory: Memory, rtol: float) -> Route:
        quadrature, is_loose = (
            replace(self._quadrature, memory=memory, expected=_MOST_LOOKS),
            rtol >= _LOOSE_TABLE,
        )
        if is_loose and quadrature.is_recursion and not quadrature.has_corners:
            quadrature = replace(quadrature, sizes=_LOOSE_SIZES, slack=_LOOSE_SLACK)
        return ByQuadrature(quadrature, not is_loose)

    def _expecting(self, looks: int) -> Quadrature:
        return replace(self._quadrature, expected=max(looks, self._quadrature.expected))

    def errors(self, lam: Floats, k: Floats, rtol: float, report: Report, least: float = 0.0) -> Bounded:
        (lams, row), (counts, column) = (np.unique(part, return_inverse=True) for part in (lam, k))
        quadrature, found = self._expecting(lams.size), np.empty((2, lam.size))
        for first in range(0, lams.size, _AT_ONCE):
            cells = np.flatnonzero((row >= first) & (row < first + _AT_ONCE))
            own, place = np.unique(column[cells], return_inverse=True)
            wanted = np.zeros((min(_AT_ONCE, lams.size - first), own.size), bool)
            wanted[row[cells] - first, place] = True
            each = quadrature.errors(lams[first : first + _AT_ONCE], counts[own], rtol, least, wanted)
            found[:, cells] = np.array(each)[:, row[cells] - first, place]
            report(len(wanted))
        return Bounded(*found)

    def edge_lengths(self, targets: Floats, k: Floats, rtol: float, report: Report) -> Roots:
        quadrature = self._expecting(min(_LEAST_LOOKS + targets.size, _MOST_LOOKS))
        found = Roots(np.zeros(k.size), np.zeros(k.size), np.full(k.size, -1.0), np.zeros(k.size, bool))
        if (below := ~checks.is_at(targets, chance(quadrature.classes, k))).any():
            for field, values in zip(
                found,
                edge_lengths(quadrature, targets[below], k[below], rtol, report, self._everywhere),
                strict=True,
            ):
                field[below] = values
        return found
