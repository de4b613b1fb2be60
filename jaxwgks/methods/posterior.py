"""Method B of Frasch et al. (2011, section 3.1): the mean of 1 minus the largest posterior."""

from functools import partial
from typing import Any

from jaxwgks.base.lazy import Array
from jaxwgks.models.contest import contest_of
from jaxwgks.models.model import Points
from jaxwgks.random.bits import Rows
from jaxwgks.sampling import scoring
from jaxwgks.sampling.intervals import BoundedMean
from jaxwgks.sampling.method import Method


def _weighted(rows: Rows, grid: Any) -> tuple[Points, Array]:
    model, lam = grid
    points = model.sample(rows, float)
    return points, contest_of(model.log_joint(lam, points)[None], points.cluster).doubt[0]


METHOD = Method(
    "posterior",
    "nothing",
    lambda model: True,
    scoring.cost,
    partial(
        scoring.scoring, lambda contest: contest.doubt, lambda contest: contest.doubt_by_class, BoundedMean
    ),
    weighted=lambda model, lam: (_weighted, (model, lam)),
)
