"""Method A of Frasch et al. (2011, section 3.1): the share of samples that the Bayes rule gets wrong."""

from functools import partial

from jaxwgks.base.lazy import Array, jnp
from jaxwgks.models.decision import Decision
from jaxwgks.montecarlo.sampling import scoring
from jaxwgks.montecarlo.sampling.intervals import Proportion
from jaxwgks.montecarlo.sampling.method import Method


def _misses(decision: Decision) -> Array:
    return jnp.where(
        jnp.isnan(decision.odds), jnp.nan, (decision.winner != decision.label).astype(decision.odds.dtype)
    )


def _shares(decision: Decision) -> Array:
    return jnp.where(decision.is_class(decision.label), _misses(decision)[:, None], 0)


_sampler = partial(scoring.scoring, _misses, _shares, lambda total, squares, n: Proportion(total, n))
METHOD = Method(
    "confusion", "nothing", lambda model: True, scoring.cost, _sampler, every_k=scoring.is_standard_request
)
