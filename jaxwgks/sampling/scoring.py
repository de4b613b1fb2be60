"""What methods A and B share: both score every class of every sample, and differ in what they make of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from jaxwgks.base import checks, plans
from jaxwgks.base.checks import Floats
from jaxwgks.base.lazy import Array
from jaxwgks.models import ClassModel
from jaxwgks.models.contest import Contest
from jaxwgks.models.model import CLASS_COST, COORDINATE_COST, DRAW_COST
from jaxwgks.random.bits import Rows
from jaxwgks.sampling.intervals import BoundedMean
from jaxwgks.sampling.method import Sampler, distinct, rounded_up
from jaxwgks.sampling.moments import Reader, averaging

MAX_COORDINATES = 10**7  # far enough under 2**32 that two rivals rarely share the lowest word
_AT_ONCE = 16


def check_classes(method: str, model: ClassModel, k: Floats) -> None:
    """For a method that draws every class."""
    if not model.any_k:
        return model.check_size()
    rule = f"at most {MAX_COORDINATES:.0e} for {method}, which draws every class (extreme and tilted do not)"
    return checks.require("k", k, k <= MAX_COORDINATES, rule)


def cost(model: ClassModel, lam: Floats, k: Floats) -> float:
    k = distinct(k, lam)[0]
    if model.any_k:
        return float(DRAW_COST + COORDINATE_COST * k[::-1][::_AT_ONCE].sum() + CLASS_COST * k.sum())
    return model.draw_cost + model.score_cost * k.size


@dataclass(frozen=True)
class _Judged:
    value: Callable[[Contest], Array]
    shares: Callable[[Contest], Array] | None

    def __call__(self, rows: Rows, model: ClassModel) -> Any:
        contestants = model.contestants(rows, float)

        def values(cells: tuple[Array, Array]) -> tuple[Array, Array | None]:
            contest = model.contest(contestants, *cells)
            return self.value(contest), self.shares(contest) if self.shares else None

        return values


def scoring(
    value: Callable[[Contest], Array],
    shares: Callable[[Contest], Array],
    read: Reader,
    model: ClassModel,
    lam: Floats,
    k: Floats,
    by_class: bool,
) -> Sampler:
    check_classes("confusion and posterior", model, k)
    k, lam, place = distinct(k, lam)
    options: dict[str, Any] = {"draw_cost": model.draw_cost, "cell_cost": model.score_cost}
    options["held"] = model.values_scored
    if model.any_k:
        most = rounded_up(int(k.max()))
        model = replace(model, k=most if plans.current().wide else 2)
        options = {"draw_cost": COORDINATE_COST * most, "cell_cost": CLASS_COST * most, "at_once": _AT_ONCE}
        options["held"] = min(model.k, 32)
    if by_class := by_class and not model.symmetric:
        options["classes"] = model.k, partial(BoundedMean, scale=1 / model.class_priors)
    return averaging(
        _Judged(value, shares if by_class else None), (lam, np.asarray(k)), place, model, read, **options
    )
