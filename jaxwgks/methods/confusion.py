"""Method A of Frasch et al. (2011, section 3.1): the share of samples that the Bayes rule gets wrong."""

from functools import partial

from jaxwgks.base.lazy import Array, jnp
from jaxwgks.models.contest import Contest
from jaxwgks.sampling import scoring
from jaxwgks.sampling.intervals import Proportion
from jaxwgks.sampling.method import Method


def _misses(contest: Contest) -> Array:
    return jnp.where(
        jnp.isnan(contest.odds), jnp.nan, (contest.winner != contest.label).astype(contest.odds.dtype)
    )


def _shares(contest: Contest) -> Array:
    return jnp.where(contest.is_class(contest.label), _misses(contest)[:, None], 0)


_sampler = partial(scoring.scoring, _misses, _shares, lambda total, squares, n: Proportion(total, n))
METHOD = Method("confusion", "nothing", lambda model: True, scoring.cost, _sampler)
