"""Method B of Frasch et al. (2011, section 3.1): the mean of a statistic of each sample's posteriors.

For the Bayes error that is 1 minus the largest posterior.
"""

from functools import partial
from typing import Any

import numpy as np

from jaxwgks.base.lazy import Array, jax
from jaxwgks.base.random.bits import Rows
from jaxwgks.models import ClassModel
from jaxwgks.models.decision import decision_of
from jaxwgks.models.model import Points
from jaxwgks.montecarlo.sampling import scoring
from jaxwgks.montecarlo.sampling.intervals import UNLIMITED, BoundedMean
from jaxwgks.montecarlo.sampling.method import Method, Request, Sampler
from jaxwgks.montecarlo.sampling.moments import averaging
from jaxwgks.montecarlo.statistics.statistic import Statistic, scored


def _risk(decision: Any) -> Array:
    return decision.risk


def _risk_by_class(decision: Any) -> Array:
    return decision.risk_by_class


def _values(rows: Rows, data: tuple[ClassModel, Statistic]) -> Any:
    model, statistic = data
    points = model.sample(rows, float)

    def at(lam: Array) -> Array:
        return statistic.values(scored(model, lam, points, rows))

    return lambda lam: (at(lam[0])[None] if len(lam) == 1 else jax.vmap(at)(lam), None)


def _sampler(request: Request) -> Sampler:
    model, statistic = request.model, request.statistic
    if statistic.is_error:  # which a model may decide without forming every posterior
        return scoring.scoring(_risk, _risk_by_class, BoundedMean, request)
    model.check_size()
    lam, place = np.unique(request.lam, return_inverse=True)
    read = partial(BoundedMean, **statistic.span(model, request.lam)._asdict(), limits=UNLIMITED)
    held = max(model.values_scored, statistic.values_held(model))
    costs = {"draw_cost": model.draw_cost, "cell_cost": model.score_cost + held}
    return averaging(
        _values, lam, place, (model, statistic), read, held=held, at_once=1, classes=None, **costs
    )


def _weighted(rows: Rows, grid: Any) -> tuple[Points, Array]:
    model, lam = grid
    points = model.sample(rows, float)
    return points, decision_of(model.log_joint(lam, points)[None], points.cluster).risk[0]


METHOD = Method(
    "posterior",
    "nothing",
    lambda model: True,
    scoring.cost,
    _sampler,
    serves=lambda statistic: True,
    every_k=scoring.is_standard_request,
    weighted=lambda model, lam: (_weighted, (model, lam)),
)
