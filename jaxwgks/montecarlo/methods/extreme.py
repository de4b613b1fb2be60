"""Draws the best rival directly, at a cost that does not depend on k.

For the maximum M of m normal values, -m·log Φ(M) is a standard exponential value E.
"""

from typing import Any

import numpy as np

from jaxwgks.base.fusion import stored
from jaxwgks.base.lazy import Array, jnp
from jaxwgks.base.random.bits import Rows, normal, uniform
from jaxwgks.densities.density import Density
from jaxwgks.densities.noise import noise
from jaxwgks.models.model import DRAW_COST
from jaxwgks.models.student import T_FACTOR_COST
from jaxwgks.montecarlo.sampling.counting import GROUP_COST, counting
from jaxwgks.montecarlo.sampling.method import Method, Request, Sampler
from jaxwgks.montecarlo.sampling.scoring import is_standard_request
from jaxwgks.special.normal import SQRT2, log_cdf, max_quantile

_FEW_CLASSES = 16  # values of k, up to which a margin for each is as cheap as swapping the roles of λ and k


def draws(rows: Rows, dtype: Any) -> tuple[Array, Array]:
    """Returns z_0 and E. The small values of E make the errors, so they get the most precision."""
    own, best = stored((rows.words(0, dimension=0), rows.words(1, dimension=1)))
    return stored((normal(own, dtype), -jnp.log1p(-uniform(best, dtype))))


def margin(own: Array, exponential: Array, k: Array) -> Array:
    """Returns the λ below which each sample is an error."""
    return SQRT2 * (max_quantile(exponential, k - 1) - own)


def _margins(rows: Rows, k: Array, factors: Density | None) -> Any:
    own, exponential = draws(rows, k.dtype)
    if factors is None:
        return None, lambda _, line: (None, margin(own, exponential, k[line]))
    other = rows._replace(key=jnp.stack([rows.key[1], ~rows.key[0]]))  # whose slots are still free
    factor = stored(noise(factors, other, 1, k.dtype, dimension=2)[:, 0])
    return None, lambda _, line: (None, factor * margin(own, exponential, k[line]))


def _rivals_withstood(rows: Rows, lam: Array, _: None) -> Any:
    """Swaps the roles of λ and k in `margin`, and gives minus the k - 1 above which each sample is an error."""
    own, exponential = draws(rows, lam.dtype)
    return None, lambda _, line: (None, exponential / log_cdf(own + lam[line] / SQRT2))


def _sampler(request: Request) -> Sampler:
    factor, lam, k = request.model.gaussian_factor, request.lam, request.k
    if isinstance(factor, Density):
        return counting(_margins, k, lam, draw_cost=DRAW_COST + T_FACTOR_COST, data=lambda _: (factor, 2))
    with np.errstate(over="ignore"):
        lam = np.minimum(lam / factor, 1e300)
    n_classes = np.unique(k).size
    if n_classes > _FEW_CLASSES and 2 * np.unique(lam).size < n_classes:  # one line then serves a million k
        return counting(_rivals_withstood, lam, 1 - k, draw_cost=DRAW_COST)
    return counting(_margins, k, lam, draw_cost=DRAW_COST)


def _cost(request: Request) -> float:
    draw = DRAW_COST + T_FACTOR_COST * isinstance(request.model.gaussian_factor, Density)
    return draw + GROUP_COST * min(np.unique(request.k).size, np.unique(request.lam).size)


METHOD = Method(
    "extreme",
    "a built-in spherical Gaussian or t, equal priors and the simplex",
    lambda model: model.symmetric and model.gaussian_factor is not None,
    _cost,
    _sampler,
    every_k=is_standard_request,
)
