"""Post-processing that leaves the Bayes error alone (Frasch et al. 2011, section 3.5, and `Warp`).

A transform is a description. A `Problem` applies its transforms in order, and its seed fixes their random parts.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxwgks.base import checks
from jaxwgks.frozen.covariance import recolored
from jaxwgks.frozen.host_random import HostRandom
from jaxwgks.frozen.maps import Waves
from jaxwgks.frozen.stack import Stack, check_dense

_WARP_LAYERS = 4


class Transform:
    """The base of all transforms. Their fields hold plain values, which JSON keeps exactly."""

    def _keep(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def act(self, stack: Stack, random: HostRandom) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class Translate(Transform):
    """A shift in a uniform direction. Its `length` is `normal` with deviation `scale`, or `uniform` up to it."""

    scale: float = 1.0
    length: str = "normal"

    def __post_init__(self) -> None:
        checks.choice("length", self.length, ("normal", "uniform"))
        self._keep(scale=checks.non_negative("scale", self.scale))

    def act(self, stack: Stack, random: HostRandom) -> None:
        length = random.normal(1) if self.length == "normal" else random.uniform(1)
        stack.shift(self.scale * length * random.frame(1, stack.n_features)[0])


@dataclass(frozen=True)
class Rotate(Transform):
    """A uniformly random rotation, with determinant +1."""

    def act(self, stack: Stack, random: HostRandom) -> None:
        check_dense(stack.n_features, stack.n_features)
        rotation = random.frame(stack.n_features, stack.n_features)
        rotation[0] *= np.linalg.slogdet(rotation)[0]
        stack.multiply(rotation)


@dataclass(frozen=True)
class Scale(Transform):
    """Multiplies each feature, or all alike, by a log-normal factor with median 1."""

    sigma: float = 0.5
    per_axis: bool = True

    def __post_init__(self) -> None:
        self._keep(
            sigma=checks.non_negative("sigma", self.sigma), per_axis=checks.flag("per_axis", self.per_axis)
        )

    def act(self, stack: Stack, random: HostRandom) -> None:
        exponents = random.normal(stack.n_features if self.per_axis else 1)
        stack.multiply(np.exp(self.sigma * exponents) * np.ones(stack.n_features))


@dataclass(frozen=True)
class Shear(Transform):
    """Adds a normal multiple of one feature to another, for `count` distinct pairs (default: one a feature).

    The paper writes all the multiples into one matrix, which can be singular. In turn they never are.
    """

    count: int | None = None
    sigma: float = 0.5

    def __post_init__(self) -> None:
        count = None if self.count is None else checks.count("count", self.count, 0)
        self._keep(count=count, sigma=checks.non_negative("sigma", self.sigma))

    def act(self, stack: Stack, random: HostRandom) -> None:
        n = stack.n_features
        count = min(n, n * (n - 1)) if self.count is None else self.count
        if count > n * (n - 1):
            raise ValueError(f"count must be at most {n * (n - 1)}, the ordered pairs of {n} features")
        check_dense(n, n)
        matrix = np.eye(n)
        for pair, multiple in zip(random.permutation(n * (n - 1))[:count], random.normal(count), strict=True):
            source, step = divmod(pair, n - 1)
            matrix[:, (source + 1 + step) % n] += self.sigma * multiple * matrix[:, source]
        stack.multiply(matrix)


@dataclass(frozen=True)
class Embed(Transform):
    """Gives the data `n_features`: in a random subspace, or with `noise` by appending standard normal ones."""

    n_features: int
    noise: bool = False

    def __post_init__(self) -> None:
        self._keep(
            n_features=checks.count("n_features", self.n_features), noise=checks.flag("noise", self.noise)
        )

    def act(self, stack: Stack, random: HostRandom) -> None:
        if self.n_features < stack.n_features:
            raise ValueError(
                f"the data have {stack.n_features} features here, and fewer would change the Bayes error; ask "
                f"for at least {stack.n_features}, or choose centres that need fewer, such as 'circle' or 'grid'"
            )
        if self.noise:
            stack.add_noise(self.n_features - stack.n_features)
        else:
            check_dense(stack.n_features, self.n_features)
            stack.multiply(random.frame(stack.n_features, self.n_features))


@dataclass(frozen=True)
class FixCovariance(Transform):
    """Gives the whole distribution the covariance `cov` (default: the identity), and keeps its centroid."""

    cov: Any = None

    def __post_init__(self) -> None:
        if self.cov is not None:
            self._keep(cov=tuple(map(tuple, checks.covariance("cov", self.cov).tolist())))

    def act(self, stack: Stack, random: HostRandom) -> None:
        check_dense(stack.n_features, stack.n_features)
        cov = np.eye(stack.n_features) if self.cov is None else np.array(self.cov)
        stack.remix(lambda mixing: recolored(mixing, cov, random))


@dataclass(frozen=True)
class FixCentroid(Transform):
    """Moves the whole distribution's mean to `centroid`: one number for each feature, or one for all."""

    centroid: Any = 0.0

    def __post_init__(self) -> None:
        centroid = checks.numbers("centroid", self.centroid)
        checks.require("centroid", centroid, np.isfinite(centroid), "finite")
        self._keep(centroid=tuple(centroid.tolist()) if centroid.ndim else float(centroid))

    def act(self, stack: Stack, random: HostRandom) -> None:
        if np.shape(self.centroid) not in ((), (stack.n_features,)):
            raise ValueError(
                f"centroid must have {stack.n_features} values; got shape {np.shape(self.centroid)}"
            )
        stack.shift(np.array(self.centroid) - stack.mean())


@dataclass(frozen=True)
class Warp(Transform):
    """A random, smooth, invertible map that bends the class boundaries. `strength` 0 leaves them alone.

    It adapts to each feature's spread. A single feature can only be skewed, so its boundaries stay points.
    """

    strength: float = 1.0

    def __post_init__(self) -> None:
        self._keep(strength=checks.non_negative("strength", self.strength))

    def act(self, stack: Stack, random: HostRandom) -> None:
        lower, middle, upper = np.quantile(stack.probe(), [0.16, 0.5, 0.84], axis=0)
        n = stack.n_features
        partner, moves = np.zeros((_WARP_LAYERS, n), int), np.zeros((_WARP_LAYERS, n))
        for layer in range(0, _WARP_LAYERS if n > 1 else 0, 2):
            halves = np.array_split(random.permutation(n), 2)
            for side in (0, 1):
                partner[layer + side, halves[side]] = np.resize(halves[1 - side], halves[side].size)
                moves[layer + side, halves[side]] = 1
        spread = np.where(upper > lower, (upper - lower) / 2, 1)
        skew = self.strength * (random.uniform(n) - 0.5)
        frequency, phase = 1 + random.uniform(moves.shape), 2 * np.pi * random.uniform(moves.shape)
        stack.then(Waves(middle, spread, skew, partner, 1.1 * self.strength * moves, frequency, phase))


TRANSFORMS = {kind.__name__: kind for kind in Transform.__subclasses__()}
