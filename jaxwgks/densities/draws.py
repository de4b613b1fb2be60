"""The built-in densities' functions.

Stored data replay through the maps from bits to values in this file, so they must never change. Value i of a
sample comes from the counter (i, slot) under the sample's key. Gaussians and their mixtures also take
`bits.RowKeys` for a key, and then run in NumPy.
"""

import math
from typing import Any

import numpy as np

from jaxwgks.base import plans
from jaxwgks.base.lazy import Array, jax, jnp, lax, namespace
from jaxwgks.base.random import bits

Shape = tuple[int, ...]

_LOG_SQRT_2PI = math.log(2 * math.pi) / 2
# Each succeeds 95% of the time or more. The GPU plan makes this many always, and runs out once in 1e18 draws.
_GAMMA_ATTEMPTS = 14
_FEW_COMPONENTS = 2  # of a mixture; drawing them all then costs no more than selecting one's parameters

_VALUE, _CHOICE, _COMPONENT, _BOOST, _GAMMA = range(5)  # slots; the gamma's attempts take all from its own on


def _draw(shaped: Any, key: Any, shape: Shape, slot: Any) -> Any:
    if isinstance(key, bits.RowKeys):
        return shaped(bits.threefry(key, np.arange(shape[-1]), slot), float)
    return bits.draw_array(
        shaped, bits.stream_of(key), lax.iota(jnp.uint32, math.prod(shape)).reshape(shape), slot
    )


def _float() -> Any:
    return jax.dtypes.canonicalize_dtype(float)


def _along(parameter: Any, x: Array) -> Array:
    """Returns a scalar or per-feature parameter, in the dtype and shape of x."""
    xp = namespace(x, parameter)
    return xp.broadcast_to(xp.asarray(0 if parameter is None else parameter, x.dtype), x.shape)


def _placed(z: Array, loc: Any, scale: Any) -> Array:
    return _along(loc, z) + _along(scale, z) * z


def _standard(x: Array, loc: Any, scale: Any) -> tuple[Array, Array]:
    """x without its location and scale, and the log of the volume that the scale adds."""
    x = jnp.asarray(x, None if jnp.issubdtype(jnp.result_type(x), jnp.floating) else _float())
    scale = jnp.asarray(scale, x.dtype)
    volume = jnp.log(jnp.broadcast_to(scale, x.shape[-1:])).sum()
    return (x - _along(loc, x)) * _along(1 / scale, x), volume


def _total(terms: Array) -> Array:
    """The sum over features. XLA fuses a short written-out sum, and on a CPU it does not fuse a reduction."""
    if terms.shape[-1] > 128 or plans.current().wide:
        return terms.sum(-1)
    return sum((terms[..., j] for j in range(1, terms.shape[-1])), terms[..., 0])


def sample_gaussian(key: Array, shape: Shape, *, cov: Any, loc: Any, scale: Any) -> Array:
    xp, dtype = (np, float) if isinstance(key, bits.RowKeys) else (jnp, _float())
    root = None if cov is None else xp.linalg.cholesky(xp.asarray(cov, dtype))
    return sample_factored(key, shape, root=root, inverse=None, loc=loc, scale=scale)


def log_gaussian(x: Array, *, cov: Any, loc: Any, scale: Any) -> Array:
    inverse = None
    if cov is not None:
        root = jnp.linalg.cholesky(jnp.asarray(cov, jnp.result_type(x, float)))
        inverse = lax.linalg.triangular_solve(root, jnp.eye(len(root), dtype=root.dtype), lower=True)
    return log_factored(x, root=None, inverse=inverse, loc=loc, scale=scale)


def sample_factored(key: Array, shape: Shape, *, root: Any, inverse: Any, loc: Any, scale: Any) -> Array:
    """Returns a Gaussian, given the Cholesky factor of its covariance and that factor's inverse."""
    z = _draw(bits.normal, key, shape, _VALUE)
    if root is not None and namespace(z) is np:
        z = z @ root.T
    elif root is not None:
        z = jnp.matmul(z, jnp.asarray(root, z.dtype).T, precision="highest")
    return _placed(z, loc, scale)


def log_factored(x: Array, *, root: Any, inverse: Any, loc: Any, scale: Any) -> Array:
    z, volume = _standard(x, loc, scale)
    if inverse is not None:
        inverse = jnp.asarray(inverse, z.dtype)
        z, volume = jnp.matmul(z, inverse.T, precision="highest"), volume - jnp.log(jnp.diag(inverse)).sum()
    return -_total(z * z) / 2 - (volume + z.shape[-1] * _LOG_SQRT_2PI)


def sample_laplace(key: Array, shape: Shape, *, loc: Any, scale: Any) -> Array:
    return _placed(_draw(bits.laplace, key, shape, _VALUE), loc, scale)


def log_laplace(x: Array, *, loc: Any, scale: Any) -> Array:
    z, volume = _standard(x, loc, scale)
    return -_total(jnp.abs(z)) - (volume + z.shape[-1] * math.log(2))


def sample_uniform(key: Array, shape: Shape, *, low: Any, high: Any) -> Array:
    u = _draw(bits.uniform, key, shape, _VALUE)
    return jnp.minimum(_placed(u, low, high - low), _along(high, u))


def log_uniform(x: Array, *, low: Any, high: Any) -> Array:
    z, volume = _standard(x, low, high - low)
    outside = (x < _along(low, z)) | (x > _along(high, z))
    return _total(jnp.where(outside, -jnp.inf, jnp.zeros_like(z))) - volume


def _log_gamma(key: Array, shape: Shape, alpha: Array) -> Array:
    """Marsaglia and Tsang's rejection sampler at α + 1, times U^(1/α), which brings any α down to α."""
    d = alpha + 2 / 3

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        slot, value = state
        z = _draw(bits.normal, key, shape, slot)
        u = _draw(bits.uniform, key, shape, slot + 1)
        v = (1 + z / jnp.sqrt(9 * d)) ** 3
        accepted = (v > 0) & (jnp.log(u) < z * z / 2 + d * (1 - v + jnp.log(jnp.abs(v))))
        return slot + 2, jnp.where((value == 0) & accepted, d * v, value)

    start = (jnp.uint32(_GAMMA), jnp.zeros(shape, alpha.dtype))
    if plans.current().wide:
        _, value = lax.fori_loop(0, _GAMMA_ATTEMPTS, lambda _, state: attempt(state), start)
    else:
        _, value = lax.while_loop(lambda state: (state[1] == 0).any() & (state[0] < 100), attempt, start)
    return jnp.log(value) + jnp.log(_draw(bits.uniform, key, shape, _BOOST)) / alpha


def sample_t_factor(key: Array, shape: Shape, *, df: Any, scale: Any) -> Array:
    """scale·√(df/χ²), which turns a white Gaussian into a t. `smoothed_error` differentiates df by its score."""
    alpha = lax.stop_gradient(jnp.asarray(df, _float())) / 2
    return jnp.asarray(scale, alpha.dtype) * jnp.exp((jnp.log(alpha) - _log_gamma(key, shape, alpha)) / 2)


def log_t_factor(x: Array, *, df: Any, scale: Any) -> Array:
    """The log-density of that factor, without its constant."""
    return _total(-(df + 1) * jnp.log(x) - df / 2 * (scale / x) ** 2)


def sample_student_t(key: Array, shape: Shape, *, df: Any, loc: Any, scale: Any) -> Array:
    z = _draw(bits.normal, key, shape, _VALUE)
    return _placed(z * sample_t_factor(key, (*shape[:-1], 1), df=df, scale=1), loc, scale)


def log_student_t(x: Array, *, df: Any, loc: Any, scale: Any) -> Array:
    z, volume = _standard(x, loc, scale)
    df, d = jnp.asarray(df, z.dtype), z.shape[-1]
    constant = lax.lgamma((df + d) / 2) - lax.lgamma(df / 2) - d / 2 * jnp.log(df * math.pi) - volume
    return constant - (df + d) / 2 * jnp.log1p(_total(z * z) / df)


def _component_key(key: Any, i: Any) -> Any:
    if isinstance(key, bits.RowKeys):
        return bits.RowKeys(*bits.threefry(key, i, _COMPONENT))
    words = jnp.stack(bits.threefry(bits.stream_of(key), i, _COMPONENT))
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def _sample_chosen_gaussian(key: Array, shape: Shape, components: tuple[Any, ...], chosen: Array) -> Array:
    """Gives one row the values that `sample_mixture` would, from one draw in place of one for each component."""
    z = _draw(bits.normal, _component_key(key, chosen), shape, _VALUE).ravel()
    each = [component.params for component in components]
    loc, scale = (jnp.stack([_along(params[name], z) for params in each]) for name in ("loc", "scale"))
    name = "root" if "root" in each[0] else "cov"
    if any(params[name] is not None for params in each):
        unit = jnp.eye(len(z), dtype=z.dtype)
        matrices = jnp.stack([unit if p[name] is None else jnp.asarray(p[name], z.dtype) for p in each])
        z = jnp.matmul(matrices if name == "root" else jnp.linalg.cholesky(matrices), z, precision="highest")
    own = lax.iota(chosen.dtype, len(each))[:, None] == chosen
    return jnp.where(own, loc + scale * jnp.broadcast_to(z, loc.shape), 0).sum(0).reshape(shape)


def sample_mixture(key: Array, shape: Shape, *, components: tuple[Any, ...], weights: Any) -> Array:
    u = _draw(bits.uniform, key, (*shape[:-1], 1), _CHOICE)
    xp = namespace(u)
    edges = xp.cumsum(xp.asarray(weights, u.dtype))
    alike = all(component.functions[0] in (sample_gaussian, sample_factored) for component in components)
    if alike and xp is not np and u.size == 1 and len(components) > _FEW_COMPONENTS:
        return _sample_chosen_gaussian(key, shape, components, (u.ravel() * edges[-1] > edges[:-1]).sum())
    x = xp.zeros(shape, u.dtype)
    for i, component in enumerate(components):
        draw = component.sample(_component_key(key, i), shape).astype(u.dtype)
        x = xp.where(u * edges[-1] > edges[i - 1], draw, x) if i else draw
    return x


def log_mixture(x: Array, *, components: tuple[Any, ...], weights: Any) -> Array:
    terms = [component.log_prob(x) for component in components]
    weights = jnp.asarray(weights, terms[0].dtype)
    log_weights = jnp.log(weights / weights.sum())
    return jax.nn.logsumexp(jnp.stack([term + log_weights[i] for i, term in enumerate(terms)]), axis=0)
