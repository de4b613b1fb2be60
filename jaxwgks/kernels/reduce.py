"""The mean of a per-sample value and its standard error, in bounded memory."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxwgks.base import checks, plans
from jaxwgks.base.fusion import count_true
from jaxwgks.base.random.bits import Rows, as_sobol, block_key, stream_of
from jaxwgks.kernels.derivatives import slope_only
from jaxwgks.kernels.domain import nan_unless
from jaxwgks.models import ClassModel
from jaxwgks.montecarlo.sampling.intervals import SCRAMBLINGS, dealt_out, scrambled_spread, standard_error
from jaxwgks.special.normal import SQRT2

_TILE = 2**16  # rows; the GPU plan takes four times as many, which leaves room for a caller's vmap


class ErrorEstimate(NamedTuple):
    """A Monte Carlo estimate of a Bayes error.

    Attributes:
        error, stderr: the estimate and its standard error.
    """

    error: Array
    stderr: Array


def sample_count(n_samples: Any) -> int:
    """Returns `n_samples` as the static integer that the kernels need."""
    whole = isinstance(n_samples, float) and n_samples.is_integer()
    n = int(n_samples) if whole else operator.index(n_samples)
    if not 1 <= n < 2**31:
        raise ValueError(f"a kernel takes 1 to 2**31 - 1 samples, not {n}; estimate_error takes more")
    return n


class Sampling(NamedTuple):
    """What a kernel draws, which is static."""

    n: int
    sobol: bool

    @property
    def groups(self) -> int:
        """The groups of rows that a kernel with a standard error totals apart."""
        return SCRAMBLINGS if self.sobol else 1


def sampling(n_samples: Any, points: Any, model: ClassModel | None = None) -> Sampling:
    sobol = checks.kind_of_points(points) == "sobol" and (model is None or model.takes_sobol)
    return Sampling(sample_count(n_samples), sobol)


class Tiles(NamedTuple):
    """The first n rows of a key, in `number` tiles of `size` rows."""

    sampling: Sampling
    groups: int  # each of which is a Sobol sequence of its own
    number: int
    size: int

    @classmethod
    def of(cls, sampling: Sampling, groups: int, width: float, most: int | None = None) -> "Tiles":
        """A row holds `width` values in memory."""
        plan = plans.current()
        room = min(most or _TILE * (4 if plan.wide else 1), max(plan.tile_values, 2**20) / width)
        count = -(-sampling.n // int(max(16, room)))
        return cls(sampling, groups, count, -(-sampling.n // (count * groups)) * groups)

    def rows(self, key: Array, tile: Any) -> tuple[Rows, Array]:
        """Returns a tile's rows, and a (groups, rows) mask that leaves out any past the last."""
        index = (
            jnp.uint32(tile) * np.uint32(self.size)
            + lax.iota(jnp.uint32, self.size).reshape(-1, self.groups).T
        )
        rows = Rows(block_key(stream_of(key), 0), index.ravel())
        live = index < np.uint32(self.sampling.n)
        return as_sobol(rows, self.groups) if self.sampling.sobol else rows, live

    def total(self, f: Callable[[Rows, Array], Any], key: Array) -> Any:
        """Returns the total of f(rows, live) over the tiles."""
        # Summing the tiles' totals together, not one by one, keeps float32 accurate.
        totals = lax.map(
            jax.checkpoint(lambda tile: f(*self.rows(key, tile))), lax.iota(jnp.uint32, self.number)
        )
        return jax.tree.map(lambda each: each.sum(0, dtype=each.dtype), totals)


def mean_and_stderr(totals: Array, n: int) -> tuple[Array, Array]:
    """Takes each group's sum and sum of squares of values in [0, 1], as `moments.sums` gives them."""
    mean, (total, squares) = totals[:, 0].sum() / n, lax.stop_gradient(totals.T)
    stderr = standard_error(squares.sum() / n - (total.sum() / n) ** 2, n, jnp)
    if len(totals) == 1:
        return mean, stderr
    spread, is_plenty = scrambled_spread(total, dealt_out(n, len(totals)), 1.0, jnp)
    return mean, jnp.where(is_plenty, spread, stderr).astype(mean.dtype)


def count_errors(
    draw: Callable[[Rows], tuple[Array, Array]],
    key: Array,
    sampling: Sampling,
    lam: Array,
    valid: Array,
    width: float,
) -> ErrorEstimate:
    """Counts the errors of white Gaussians. `draw` gives each row's own value z_0, and its margin.

    A count has no derivative. It gets that of the same rows with z_0 integrated out, which is unbiased.
    """

    def totals(rows: Rows, live: Array) -> tuple[Array, Array]:
        own, margin = (part.reshape(live.shape) for part in lax.stop_gradient(draw(rows)))
        chance = lax.erfc(((lam - margin) / SQRT2 - own) / SQRT2) / 2
        return count_true((margin > lam) & live), jnp.where(live, chance, 0).sum()

    counts, smooth = Tiles.of(sampling, sampling.groups, width).total(totals, key)
    stderr = mean_and_stderr(jnp.stack([counts, counts], 1).astype(lam.dtype), sampling.n)[1]
    error = (counts.sum().astype(lam.dtype) + slope_only(smooth)) / sampling.n
    return ErrorEstimate(nan_unless(valid, error), nan_unless(valid, stderr))


def over_cells(cell: Callable[[Array, Array], ErrorEstimate], lam: Array, k: Array) -> ErrorEstimate:
    """Broadcasts a kernel for one cell. Whatever depends on k alone is computed once for all λ."""
    with jax.numpy_rank_promotion("allow"):
        return ErrorEstimate(
            *jnp.vectorize(lambda lam, k: tuple(cell(lam, k)), signature="(),()->(),()")(lam, k)
        )
