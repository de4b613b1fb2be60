"""The built-in densities' functions.

Stored data replay through the maps from bits to values in this file, so they must never change. Value i of a
sample comes from the counter (i, slot) under the sample's key. Gaussians and their mixtures also take
`bits.RowKeys` for a key, and then run in NumPy. All take a `keys.SobolKey`, whose draws must not share dimensions.
"""

import math
from typing import Any

import numpy as np

from jaxwgks.base.lazy import Array, jax, jnp, lax, namespace
from jaxwgks.base.loops import loop_while
from jaxwgks.base.operations import matmul, short_sum
from jaxwgks.base.random import bits, keys, sobol
from jaxwgks.base.spellings import Operation

Shape = tuple[int, ...]

_LOG_SQRT_2PI = math.log(2 * math.pi) / 2
# Each succeeds 95% of the time or more. So this many all fail once in 1e18 draws.
_GAMMA_ATTEMPTS = 14
_MOST_WRITTEN_OUT = 128  # features; with more, compiling their sum costs more than it saves
_FEW_COMPONENTS = 2  # of a mixture; drawing them all then costs no more than selecting one's parameters

_VALUE, _CHOICE, _COMPONENT, _BOOST, _GAMMA = range(5)  # slots; the gamma's attempts take all from its own on


@Operation
def _draw(shaped: Any, key: Any, shape: Shape, slot: Any) -> Any:
    return shaped(bits.threefry(key, np.arange(shape[-1]), slot), float)


@_draw.in_jax
def _(shaped: Any, key: Any, shape: Shape, slot: Any) -> Array:
    if isinstance(key, keys.SobolKey):
        return keys.draw(shaped, key, math.prod(shape), slot).reshape(shape)
    index = lax.iota(jnp.uint32, math.prod(shape)).reshape(shape)
    return bits.draw_array(shaped, bits.stream_of(key), index, slot)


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
    """Returns the sum over the features."""
    return short_sum(terms, -1, _MOST_WRITTEN_OUT)


def sample_gaussian(key: Array, shape: Shape, *, cov: Any, loc: Any, scale: Any) -> Array:
    xp = namespace(key)
    root = None if cov is None else xp.linalg.cholesky(xp.asarray(cov, float))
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
    if root is not None:
        z = matmul(z, namespace(z).asarray(root, z.dtype).T)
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


def _independent(key: Any) -> Any:
    is_sobol = isinstance(key, keys.SobolKey)
    return jax.random.wrap_key_data(key.words, impl="threefry2x32") if is_sobol else key


def _log_gamma(key: Array, shape: Shape, alpha: Array) -> Array:
    """Marsaglia and Tsang's rejection sampler at α + 1, times U^(1/α), which brings any α down to α.

    U and the first attempt take two dimensions of a Sobol point.
    """
    d = alpha + 2 / 3

    def attempt(i: Array, value: Array) -> Array:
        slot = _GAMMA + 2 * jnp.uint32(i)
        z = _draw(bits.normal, keys.skipping(key, 1 + jnp.uint32(i) * sobol.DIMENSIONS), shape, slot)
        u = _draw(bits.uniform, _independent(key), shape, slot + 1)
        v = (1 + z / jnp.sqrt(9 * d)) ** 3
        accepted = (v > 0) & (jnp.log(u) < z * z / 2 + d * (1 - v + jnp.log(jnp.abs(v))))
        return jnp.where((value == 0) & accepted, d * v, value)

    value = loop_while(lambda value: value == 0, _GAMMA_ATTEMPTS, attempt, jnp.zeros(shape, alpha.dtype))
    return jnp.log(value) + jnp.log(_draw(bits.uniform, key, shape, _BOOST)) / alpha


def sample_t_factor(key: Array, shape: Shape, *, df: Any, scale: Any) -> Array:
    """scale·√(df/χ²), which turns a white Gaussian into a t. `smoothed_error` differentiates df by its score."""
    alpha = lax.stop_gradient(jnp.asarray(df, _float())) / 2
    return jnp.asarray(scale, alpha.dtype) * jnp.exp((jnp.log(alpha) - _log_gamma(key, shape, alpha)) / 2)


def log_t_factor(x: Array, *, df: Any, scale: Any) -> Array:
    """The log-density of that factor, without its constant."""
    return _total(-(df + 1) * jnp.log(x) - df / 2 * (scale / x) ** 2)


def sample_student_t(key: Array, shape: Shape, *, df: Any, loc: Any, scale: Any) -> Array:
    z = _draw(bits.normal, keys.skipping(key, 2), shape, _VALUE)
    return _placed(z * sample_t_factor(key, (*shape[:-1], 1), df=df, scale=1), loc, scale)


def log_student_t(x: Array, *, df: Any, loc: Any, scale: Any) -> Array:
    z, volume = _standard(x, loc, scale)
    df, d = jnp.asarray(df, z.dtype), z.shape[-1]
    constant = lax.lgamma((df + d) / 2) - lax.lgamma(df / 2) - d / 2 * jnp.log(df * math.pi) - volume
    return constant - (df + d) / 2 * jnp.log1p(_total(z * z) / df)


@Operation
def _component_key(key: Any, i: Any) -> Any:
    return bits.RowKeys(*bits.threefry(key, i, _COMPONENT))


@_component_key.in_jax
def _(key: Any, i: Any) -> Any:
    """A row keeps one component's values, so all of them may read the same dimensions of a Sobol point."""
    if isinstance(key, keys.SobolKey):
        return keys.skipping(key._replace(words=jnp.stack(bits.threefry(key.words, i, _COMPONENT))), 1)
    words = jnp.stack(bits.threefry(bits.stream_of(key), i, _COMPONENT))
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def _sample_chosen_gaussian(key: Array, shape: Shape, components: tuple[Any, ...], chosen: Array) -> Array:
    """Gives one row the values that `sample_mixture` would, from one draw in place of one for each component."""
    z = _draw(bits.normal, _component_key(key, chosen), shape, _VALUE).ravel()
    xp = namespace(z)
    each = [component.params for component in components]
    loc, scale = (xp.stack([_along(params[name], z) for params in each]) for name in ("loc", "scale"))
    name = "root" if "root" in each[0] else "cov"
    if any(params[name] is not None for params in each):
        unit = xp.eye(len(z), dtype=z.dtype)
        matrices = xp.stack([unit if p[name] is None else xp.asarray(p[name], z.dtype) for p in each])
        z = matmul(matrices if name == "root" else xp.linalg.cholesky(matrices), z)
    own = xp.arange(len(each), dtype=chosen.dtype)[:, None] == chosen
    return xp.where(own, loc + scale * xp.broadcast_to(z, loc.shape), 0).sum(0).reshape(shape)


def sample_mixture(key: Array, shape: Shape, *, components: tuple[Any, ...], weights: Any) -> Array:
    u = _draw(bits.uniform, key, (*shape[:-1], 1), _CHOICE)
    xp = namespace(u)
    edges = xp.cumsum(xp.asarray(weights, u.dtype))
    alike = all(component.functions[0] in (sample_gaussian, sample_factored) for component in components)
    if alike and u.size == 1 and len(components) > _FEW_COMPONENTS:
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
