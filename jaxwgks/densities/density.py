"""The shape that every class shares."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax import Array

from jaxwgks.base import checks
from jaxwgks.densities import foreign


@jax.tree_util.register_pytree_node_class
class Density:
    """A density from two JAX functions. It is a pytree whose leaves are `params`.

    Args:
        sample: `sample(key, shape, **params)` gives an array of `shape`, whose last axis is the features.
        log_prob: `log_prob(x, **params)` reduces the last axis, and is -inf where the density is zero.
            It may lack its constant.
        params: arrays, by name.
        dim: the number of features, if it is fixed.
        spherical: promises that the density depends on |x| alone and never rises with it.
        normalized: promises that `log_prob` has its constant, which a mixture needs.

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
    ) -> None:
        if not (callable(sample) and callable(log_prob)):
            raise ValueError("Density takes two functions: sample(key, shape) and log_prob(x)")
        if not isinstance(params, Mapping | None):
            raise ValueError(f"params must be a dict of arrays by name; got {type(params).__name__}")
        self.functions = (sample, log_prob)
        self.params = dict(params or {})
        self.dim = None if dim is None else checks.count("dim", dim)
        self.spherical, self.normalized = bool(spherical), bool(normalized)

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self.functions[0](key, shape, **self.params)

    def log_prob(self, x: Array) -> Array:
        return self.functions[1](x, **self.params)

    def __repr__(self) -> str:
        name = getattr(self.functions[0], "__name__", "custom").removeprefix("sample_")
        if "distribution" in self.params:
            return f"Density({type(self.params['distribution']).__name__})"
        return f"Density({', '.join([name, *(f'{n}={v}' for n, v in self.params.items() if v is not None)])})"

    def tree_flatten(self) -> tuple[tuple[Any], tuple[Any, ...]]:
        return (self.params,), (self.functions, self.dim, self.spherical, self.normalized)

    @classmethod
    def tree_unflatten(cls, static: tuple[Any, ...], children: tuple[Any]) -> "Density":
        density = object.__new__(cls)
        density.functions, density.dim, density.spherical, density.normalized = static
        (density.params,) = children
        return density


def as_density(value: Any) -> Density:
    """A `Density` as it is, or one around another library's distribution."""
    if isinstance(value, Density):
        return value
    if any(base.__module__.startswith("scipy.stats") for base in type(value).__mro__):
        raise ValueError(
            "a scipy.stats distribution cannot run under JAX; write its sample and log_prob as a "
            "jaxwgks.Density, as the skew-normal in docs/densities.md does"
        )
    if foreign.is_distribution(value):
        dim = foreign.dimension(value)
        return Density(
            foreign.sample, foreign.log_prob, params={"distribution": value}, dim=dim, normalized=True
        )
    hint = f"; call it, as in {value.__name__}()" if hasattr(value, "__name__") else f"; got {value!r:.60}"
    raise ValueError(f"density must be a jaxwgks.Density, or a NumPyro or Distrax distribution{hint}")
