"""The shape of a class around its centre."""

import copy
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from jaxwgks.base import checks, lazy, plans, runtime
from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.base.random import keys
from jaxwgks.base.traces import fingerprint, reads_key_data, traced
from jaxwgks.densities import draws, foreign
from jaxwgks.densities.families import family, is_mixture


@lazy.pytree
class Density:
    """A density from two JAX functions. It is a pytree whose leaves are `params`.

    Args:
        sample: `sample(key, shape, **params)` gives an array of `shape`, whose last axis is the features.
        log_prob: `log_prob(x, **params)` reduces the last axis, and is -inf where the density is zero.
            It may lack its constant.
        params: arrays, by name.
        dim: the number of features, if it is fixed.
        spherical: promises that the density depends on |x| alone and never rises with it.
        normalized: promises that `log_prob` has its constant, which a mixture or a list of densities needs.
        independent: promises that `log_prob` sums one and the same term over the features, however many the
            last axis has. Outside `jaxwgks.kernels` this and `spherical` are found out unasked.

    >>> Density(jax.random.laplace, lambda x: -abs(x).sum(-1))
    Density(laplace)
    """

    def __init__(
        self,
        sample: Callable[..., Array],
        log_prob: Callable[..., Array],
        *,
        params: Mapping[str, Any] | None = None,
        dim: int | None = None,
        spherical: bool = False,
        normalized: bool = False,
        independent: bool = False,
    ) -> None:
        if not (callable(sample) and callable(log_prob)):
            raise ValueError("Density takes two functions: sample(key, shape) and log_prob(x)")
        if not isinstance(params, Mapping | None):
            raise ValueError(f"params must be a dict of arrays by name; got {type(params).__name__}")
        lazy.load()  # its user may hand it to JAX
        self.functions = (sample, log_prob)
        self.params = dict(params or {})
        self.dim = None if dim is None else checks.count("dim", dim)
        self.spherical, self.normalized, self.independent = map(bool, (spherical, normalized, independent))
        # With this a caller's own `jit` sees a change too. A library's distribution is wrapped anew by every call.
        is_wrapper = self.functions == (foreign.sample, foreign.log_prob)
        self.fingerprint = Fingerprint(0, None) if is_wrapper else _fingerprint(self, self.dim or 2)

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        """Draws from the density.

        Args:
            key: a JAX key.
            shape: of the result, with the features last.

        Returns:
            The samples.
        """
        if isinstance(key, keys.SobolKey) and not _is_ours(self):
            key = keys.as_jax_key(key)
        return self.functions[0](key, shape, **self.params)

    def log_prob(self, x: Array) -> Array:
        """The logarithm of the density.

        Args:
            x: points, with the features last.

        Returns:
            A value for each point.
        """
        return self.functions[1](x, **self.params)

    def __repr__(self) -> str:
        name = getattr(self.functions[0], "__name__", "custom").removeprefix("sample_")
        if "distribution" in self.params:
            return f"Density({type(self.params['distribution']).__name__})"
        return f"Density({', '.join([name, *(f'{n}={v}' for n, v in self.params.items() if v is not None)])})"

    def tree_flatten(self) -> tuple[tuple[Any], tuple[Any, ...]]:
        promises = self.spherical, self.normalized, self.independent
        return (self.params,), (self.functions, self.dim, *promises, self.fingerprint)

    @classmethod
    def tree_unflatten(cls, static: tuple[Any, ...], children: tuple[Any]) -> "Density":
        density = object.__new__(cls)
        density.functions, density.dim, *promises, density.fingerprint = static
        density.spherical, density.normalized, density.independent = promises
        (density.params,) = children
        return density


class Fingerprint(NamedTuple):
    """What a user's two functions compute on this many features, as `traces.fingerprint` gives it."""

    width: int
    digest: Any


def _is_ours(density: Density) -> bool:
    return all(getattr(function, "__module__", None) == draws.__name__ for function in density.functions)


def _abstract(leaf: Any) -> Any:
    kind = getattr(leaf, "dtype", type(leaf))
    return jax.ShapeDtypeStruct(jnp.shape(leaf), float if jnp.issubdtype(kind, jnp.floating) else kind)


def _fingerprint(density: Density, width: int) -> Fingerprint | None:
    """Returns None for our own functions, which read nothing but their parameters.

    It depends on no parameter's value or float type, so densities that differ in those share their programs.
    """
    if _is_ours(density):
        return None
    leaves, structure = jax.tree.flatten(density.params)

    def both(key: Array, x: Array, *leaves: Array) -> tuple[Array, Array]:
        params = jax.tree.unflatten(structure, leaves)
        return density.functions[0](key, x.shape, **params), density.functions[1](x, **params)

    with runtime.fixed_settings(), plans.using(plans.Plan(wide=False, on_cpu=True)):
        try:
            types = list(map(_abstract, leaves))
        except (TypeError, ValueError):  # `as_model` names the parameter that is no array.
            return None
        key, x = jax.eval_shape(lambda: jax.random.key(0)), jax.ShapeDtypeStruct((1, width), float)
        return Fingerprint(width, fingerprint(both, key, x, *types))


def takes_sobol(density: Density, width: int) -> bool:
    """Tells whether its sampler works on our type of key. Some, such as `jax.random.poisson`, insist on JAX's own."""
    if is_mixture(density):
        return all(takes_sobol(part, width) for part in density.params["components"])
    if _is_ours(density):
        return True
    leaves, structure = jax.tree.flatten(density)
    with runtime.fixed_settings():
        return _takes_sobol(structure, tuple(map(_abstract, leaves)), width)


@lru_cache(64)  # as many densities as `facts` remembers
def _takes_sobol(structure: Any, types: tuple[Any, ...], width: int) -> bool:
    def sample(key: Array, *leaves: Array) -> Array:
        return jax.tree.unflatten(structure, leaves).sample(key, (1, width))

    try:
        return not reads_key_data(traced(sample, jax.eval_shape(keys.example_key), *types))
    except Exception:  # A sampler may refuse the key with any error. Other faults show where it is used.
        return False


def refreshed(density: Density, width: int) -> Density:
    """Returns the density with the fingerprint of what it computes now, on the features that it is about to get."""
    if is_mixture(density):
        parts = tuple(refreshed(part, width) for part in density.params["components"])
        return altered(density, params={**density.params, "components": parts})
    return altered(density, fingerprint=_fingerprint(density, width)) if density.fingerprint else density


def require_unchanged(density: Density) -> None:
    """Refuses to compile a density whose functions no longer compute what a problem or a solution was made with."""
    if is_mixture(density):
        for part in density.params["components"]:
            require_unchanged(part)
    elif (
        (old := density.fingerprint)
        and isinstance(old.digest, str)
        and _fingerprint(density, old.width) != old
    ):
        raise ValueError(
            "the density's functions read a global or an attribute that has changed since this problem or "
            "solution was made; put such values in params, or make it again"
        )


def at_width(density: Density, width: int) -> Density:
    """Returns a model's density with its fingerprint for another number of features. It must not have changed."""
    require_unchanged(density)
    return refreshed(density, width)


def altered(density: Density, **attributes: Any) -> Density:
    other = copy.copy(density)
    vars(other).update(attributes)
    return other


def at_origin(density: Density) -> Density:
    """Returns a built-in density without its location. If all classes share it, that only costs digits."""
    name, params = family(density), density.params
    if name in (None, "mixture") or (origin := params["low" if name == "uniform" else "loc"]) is None:
        return density
    moved = {key: params[key] - origin for key in ("loc", "low", "high") if key in params}
    return altered(density, params=params | moved)


def _require_alike_coordinates(density: Density) -> None:
    """Refuses an `independent` density that holds a value for each feature, without computing any number.

    Its log_prob would silently broadcast one coordinate against them all. It shows by failing on other widths.
    """

    def takes(width: int) -> bool:
        try:
            jax.eval_shape(lambda: density.log_prob(jnp.zeros((1, width))))
        except Exception:  # the audit, or the kernel itself, reports any other fault
            return False
        return True

    if takes(1) and not (takes(2) and takes(3)):
        raise ValueError(
            "the density is declared independent, which promises that every coordinate has the same density, but "
            "its log_prob holds a value for each feature; drop the promise, or use a built-in density"
        )


def as_density(value: Any) -> Density:
    """Returns a `Density` as it is, or wraps another library's distribution in one."""
    if isinstance(value, Density):
        if value.independent and not family(value):
            _require_alike_coordinates(value)
        return value
    if any(base.__module__.startswith("scipy.stats") for base in type(value).__mro__):
        raise ValueError(
            "a scipy.stats distribution cannot run under JAX; write its sample and log_prob as a "
            "jaxwgks.Density, as the skew-normal in docs/densities.md does"
        )
    if foreign.is_distribution(value):
        dim = foreign.dimension(value)
        facts: dict[str, Any] = {"dim": dim, "normalized": True, "independent": dim is None}
        return Density(
            foreign.sample, foreign.log_prob, params={"distribution": foreign.unbound(value)}, **facts
        )
    hint = f"; call it, as in {value.__name__}()" if hasattr(value, "__name__") else f"; got {value!r:.60}"
    raise ValueError(f"density must be a jaxwgks.Density, or a NumPyro or Distrax distribution{hint}")


def log_density(density: Density, x: Array) -> Array:
    """Returns the log-density of each column of x."""
    require_unchanged(density)
    with jax.default_matmul_precision("highest"):  # a GPU would give a user's float32 products three digits
        return jax.vmap(lambda point: density.log_prob(point[None])[0], in_axes=1)(x).astype(x.dtype)


def log_terms(density: Density, x: Array) -> Array:
    """Returns each feature's term of an `independent` density, for x of shape (d, n)."""
    if density.dim is None or not family(density):
        return log_density(density, x.reshape(1, -1)).reshape(x.shape)
    each = jax.tree.map(lambda parameter: jnp.broadcast_to(parameter, x.shape[:1]), density)
    return jax.vmap(lambda one, row: log_density(one, row[None]))(each, x)


def bounded(log_f: Callable[[Any, Array], Array], density: Density, x: Array, inside: Array | None) -> Array:
    """Returns log_f(density, x), kept below +inf.

    Where the density is zero its gradient may be NaN, which reverse mode would spread. Given points that are
    `inside` the support, those stand in there, at twice the cost.
    """
    if inside is None:
        value = log_f(density, x)
        return jnp.minimum(value, float(jnp.finfo(x.dtype).max) / 2**24)
    outside = jnp.isneginf(log_f(*lax.stop_gradient((density, x))))
    x = jnp.where(jnp.broadcast_to(outside, x.shape), lax.stop_gradient(inside), x)
    return jnp.where(outside, -jnp.inf, bounded(log_f, density, x, None))
