"""The Bayes error of some classes as a function of λ.

This is the one place that chooses how it is worked out: by a closed form, or else by the quadrature, or else by
sampling. Sampling is handed in by the caller, so that a small exact call never imports the engine.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.base.results import Status, statuses
from jaxwgks.curves.answers import Answer, Step, tolerance_for
from jaxwgks.curves.inverse import Roots
from jaxwgks.curves.routes import ByQuadrature, Exact, Report, Route
from jaxwgks.densities.families import family
from jaxwgks.models import ClassModel
from jaxwgks.models.build import Centers, as_model, check_setting, unplaced
from jaxwgks.quadrature.classes import SERVED
from jaxwgks.quadrature.errors import Quadrature

RTOL = 1e-3  # of an error without sampling; no wider tolerance costs the quadrature less

# From a model and its falling targets to an answer for each.
Search = Callable[[ClassModel, list[float]], list[Answer]]


class Errors(NamedTuple):
    """Errors without sampling, each with its uncertainty and its status."""

    value: Floats
    spread: Floats
    rtol: float  # that was asked for

    @property
    def status(self) -> Any:
        return statuses(self.spread <= self.rtol * self.value, self.spread < self.value / 2)


def _silent(done: int) -> None:
    """Reports to no one."""


def _route(quadrature: Quadrature | None) -> Route | None:
    if quadrature and quadrature.is_white:
        classes = quadrature.classes
        return Exact.white(classes.density.params["scale"] / classes.edge, classes.priors)
    return ByQuadrature(quadrature) if quadrature else None


class Curve:
    """The curves of one kind of classes, for any number of them. `of` and `of_model` make one.

    Args:
        model_for: gives the model of k classes.
        route_for: gives the route for k classes, or None if they need sampling, and whether it serves fewer too.
    """

    def __init__(
        self, model_for: Callable[[int], ClassModel], route_for: Callable[[int], tuple[Route | None, bool]]
    ) -> None:
        self.model_for, self._route_for = model_for, cache(route_for)

    @classmethod
    def of(
        cls, k: Floats, density: Any, centers: Centers, priors: Any, progress: bool | None = False
    ) -> "Curve":
        """Takes a caller's arguments, of which k has been checked."""
        check_setting(k, density, centers, priors)
        model_for = cache(partial(as_model, density=density, centers=centers, priors=priors))

        def route_for(count: int) -> tuple[Route | None, bool]:
            if density is None and centers is None:
                return Exact.white(1.0, checks.priors(priors, count), progress), True
            densities, points, weights = unplaced(count, density, centers, priors)
            if count == 2 and all(family(each) == "gaussian" for each in densities) and model_for(2).is_exact:
                return Exact.of(model_for(2)), False
            quadrature = Quadrature.of(densities, points, weights, count)
            return _route(quadrature), bool(quadrature and quadrature.serves_every_k)

        return cls(model_for, route_for)

    @classmethod
    def of_model(cls, model: ClassModel) -> "Curve":
        def route_for(count: int) -> tuple[Route | None, bool]:
            if model.is_exact:
                return Exact.of(model), False
            return _route(Quadrature.of(model.densities, model.centers, model.priors, count)), False

        return cls(lambda count: model, route_for)

    def parts(self, k: Floats, rarest: Any = 1.0) -> list[tuple[Route | None, Any]]:
        """Returns each route, or None for sampling, with a mask of its cells. Each cell must reach its `rarest`."""
        found: list[tuple[Route | None, Any]] = []
        left = np.ones(k.shape, bool)
        while left.any():
            count = k[left].max()
            route, serves_fewer = self._route_for(int(count))
            cells = left & (serves_fewer | (k == count))
            reached = cells & (rarest >= route.rarest) if route else cells
            found += [(route, reached), (None, cells & ~reached)]
            left = left & ~cells
        return [(route, cells) for route, cells in found if cells.any()]

    def serves_fewer(self, k: float) -> bool:
        """Tells whether the route for k classes serves every smaller number of them too."""
        return self._route_for(int(k))[1]

    def needs_sampling(self, k: Floats, rarest: Any = 1.0) -> bool:
        return not all(route for route, _ in self.parts(k, rarest))

    def method(self, k: Floats) -> str:
        """Names the routes that serve these k."""
        return "+".join(sorted({route.name for route, _ in self._routes(k)}))

    def _routes(self, k: Floats) -> list[tuple[Route, Any]]:
        parts = self.parts(k)
        if unserved := [cells for route, cells in parts if route is None]:
            raise ValueError(
                f"these {k[unserved[0]][0]:,.0f} classes need sampling: use estimate_error for their error, or "
                f"solve_edge_length for lam ({SERVED})"
            )
        return [(route, cells) for route, cells in parts if route]

    def errors(
        self, lam: Floats, k: Floats, rtol: float = RTOL, report: Report = _silent, least: float = 0.0
    ) -> Errors:
        """Returns the errors of cells without sampling, and refuses classes that need it."""
        value, spread = np.empty(k.shape), np.empty(k.shape)
        for route, cells in self._routes(k):
            value[cells], spread[cells] = route.errors(lam[cells], k[cells], rtol, report, least)
        return Errors(value, spread, rtol)

    def edge_lengths(self, targets: Floats, k: Floats, rtol: float = RTOL, report: Report = _silent) -> Roots:
        """Inverts `errors`."""
        found = Roots(np.empty(k.shape), np.empty(k.shape), np.empty(k.shape), np.empty(k.shape, bool))
        for route, cells in self._routes(k):
            rule = f"at least {route.rarest:g} without sampling (solve_edge_length goes further)"
            checks.require("error", targets[cells], targets[cells] >= route.rarest, rule)
            for field, values in zip(
                found, route.edge_lengths(targets[cells], k[cells], rtol, report), strict=True
            ):
                field[cells] = values
        return found

    def error(
        self, lam: float, k: int, tolerance: float | None, sampled: Callable[[], Any]
    ) -> tuple[float, float]:
        """Returns one error and its standard error: without sampling if that is precise enough, or else `sampled()`."""
        if not self.needs_sampling(count := np.array(float(k))):
            found = self.errors(np.array(lam), count)
            if found.status == Status.CONVERGED and 2 * found.spread <= (tolerance or 1):
                return float(found.value), float(found.spread)
        return sampled()

    def solve(
        self,
        targets: Floats,
        k: Floats,
        tolerance: float | None,
        search: Search,
        history: list[Step],
        *,
        sample: bool = False,
    ) -> dict[tuple[float, float], Answer]:
        """Returns the answer for each target and k. `search` gets all of them if `sample`, and else only those
        that miss their tolerance without sampling.
        """
        answers: dict[tuple[float, float], Answer] = {}
        for route, cells in [] if sample else self.parts(k, targets):
            if route:
                answers |= _solved(route, targets[cells], k[cells], tolerance)
        history += [
            Step("check", int(count), a.x, a.error, a.error_stderr, 0) for (_, count), a in answers.items()
        ]
        for count in np.unique(k).tolist():
            if left := [
                each for each in np.unique(targets[k == count])[::-1].tolist() if (each, count) not in answers
            ]:
                found = search(self.model_for(int(count)), left)
                answers |= {(target, count): answer for target, answer in zip(left, found, strict=True)}
        return answers


def _solved(
    route: Route, targets: Floats, k: Floats, tolerance: float | None
) -> dict[tuple[float, float], Answer]:
    """Returns the answers that meet their tolerance on this route."""
    allowed = np.array([tolerance_for(target, tolerance) for target in targets.tolist()])
    roots = route.edge_lengths(targets, k, min(RTOL, (allowed / targets).min() / 2), _silent)
    cells = zip(*(part.tolist() for part in (targets, k, allowed, *roots)), strict=True)
    return {
        (target, count): Answer(
            lam, spread / -slope, target, spread, Status.CONVERGED, others, route.name, route.name
        )
        for target, count, most, lam, spread, slope, others in cells
        if 2 * spread <= most
    }
