"""What methods A and B share: both score every class of every sample, and differ in what they make of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from jaxwgks.base import checks, plans
from jaxwgks.base.checks import Floats
from jaxwgks.base.lazy import Array
from jaxwgks.base.random.bits import Rows
from jaxwgks.models import ClassModel
from jaxwgks.models.decision import Decision
from jaxwgks.models.model import CLASS_COST, COORDINATE_COST, DRAW_COST
from jaxwgks.montecarlo.sampling.intervals import BoundedMean
from jaxwgks.montecarlo.sampling.method import Request, Sampler, distinct, rounded_up
from jaxwgks.montecarlo.sampling.moments import Reader, averaging

MAX_COORDINATES = 10**7  # far enough under 2**32 that two rivals rarely share the lowest word
_AT_ONCE = 16  # cells that share one pass over the coordinates, and still fit in a CPU's cache


def check_classes(method: str, model: ClassModel, k: Floats) -> None:
    """Refuses more classes than a method that draws every class can take."""
    if not model.is_standard:
        return model.check_size()
    rule = f"at most {MAX_COORDINATES:.0e} for {method}, which draws every class (extreme and tilted do not)"
    return checks.require("k", k, k <= MAX_COORDINATES, rule)


def is_standard_request(request: Request) -> bool:
    """Tells whether the request is for the Bayes error of the paper's own classes, where k is one more number."""
    return request.model.is_standard and request.statistic.is_error


def cost(request: Request) -> float:
    model, k = request.model, distinct(request.k, request.lam)[0]
    if is_standard_request(request):
        return float(DRAW_COST + COORDINATE_COST * k[::-1][::_AT_ONCE].sum() + CLASS_COST * k.sum())
    return model.draw_cost + model.score_cost * k.size


@dataclass(frozen=True)
class _Decided:
    value: Callable[[Decision], Array]
    shares: Callable[[Decision], Array] | None

    def __call__(self, rows: Rows, model: ClassModel) -> Any:
        inputs = model.decision_inputs(rows, float)

        def values(cells: tuple[Array, Array]) -> tuple[Array, Array | None]:
            decision = model.decide(inputs, *cells)
            return self.value(decision), self.shares(decision) if self.shares else None

        return values


def scoring(
    value: Callable[[Decision], Array], shares: Callable[[Decision], Array], read: Reader, request: Request
) -> Sampler:
    """Returns a sampler of the Bayes error that averages `value`, and `shares` for the errors by class."""
    model = request.model
    check_classes("confusion and posterior", model, request.k)
    k, lam, place = distinct(request.k, request.lam)
    options: dict[str, Any] = {"draw_cost": model.draw_cost, "cell_cost": model.score_cost}
    options["held"] = model.values_scored
    if model.is_standard:
        most = rounded_up(int(k.max()))
        model = replace(model, k=most if plans.current().wide else 2)
        options = {"draw_cost": COORDINATE_COST * most, "cell_cost": CLASS_COST * most, "at_once": _AT_ONCE}
        options["held"] = min(model.k, 32)
    if by_class := request.by_class and not model.symmetric:
        options["classes"] = model.k, partial(BoundedMean, scale=1 / model.class_priors)
    values = _Decided(value, shares if by_class else None)
    return averaging(values, (lam, np.asarray(k)), place, model, read, **options)
