"""Post-processing that leaves the Bayes error alone (Frasch et al. 2011, section 3.5, and `Warp`).

A transform is a description. A `Problem` applies its transforms in order, and its seed fixes their random parts.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.transforms.covariance import recolored
from jaxwgks.transforms.maps import Affine, Select, Waves
from jaxwgks.transforms.stack import Stack, check_dense

_WARP_LAYERS = 4  # Each half of the features is moved twice. Stored problems depend on this number.


class Transform:
    """The base of all transforms. Their fields hold plain values, which JSON keeps exactly."""

    def _keep(self, **values: Any) -> None:
        """Stores checked values in the fields of a frozen dataclass."""
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def act(self, stack: Stack, random: HostRandom) -> None:
        """Adds this transform to the stack, and draws its random parts from `random`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Translate(Transform):
    """A shift in a uniform direction.

    Args:
        scale: the deviation of a normal length, or the limit of a uniform one.
        length: `normal` or `uniform`.
    """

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
    """Multiplies the features by log-normal factors with median 1.

    Args:
        sigma: the deviation of a factor's logarithm.
        per_axis: each feature has its own factor; otherwise all share one.
    """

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
    """Adds a normal multiple of one feature to another, for some distinct pairs.

    The paper writes all the multiples into one matrix, which can be singular. In turn they never are.

    Args:
        count: the number of pairs; by default one for each feature.
        sigma: the deviation of a multiple.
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
    """Gives the data more features.

    Args:
        n_features: how many they then have.
        noise: append standard normal features; otherwise the data go into a random subspace.
    """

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
    """Sets the whole distribution's covariance, and keeps its centroid.

    Args:
        cov: a matrix of the data's rank; the identity by default.
    """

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
    """Moves the whole distribution's mean.

    Args:
        centroid: one number for each feature, or one for all.
    """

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
    """A random, smooth, invertible map that bends the class boundaries.

    It adapts to each feature's spread, and so to λ and the priors. Data that vary along one direction only, as two
    classes on the simplex do, keep an all but linear boundary: put `Embed(n, noise=True)` first.

    Args:
        strength: how far it bends; 0 leaves the data alone.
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


@dataclass(frozen=True)
class Disguise(Transform):
    """Makes the columns of `make_classification`, as a problem's first transform.

    It standardises the informative columns, and adds the redundant, repeated and noise ones with the same mean
    and variance. Then it shifts, scales and shuffles them all.
    """

    n_features: int
    n_redundant: int
    n_repeated: int
    shift: Any
    scale: Any
    shuffle: bool

    def __post_init__(self) -> None:
        for name in ("shift", "scale"):
            values = checks.numbers(name, getattr(self, name))
            if values.shape not in ((), (1,), (self.n_features,)):
                raise ValueError(f"{name} must be one number or {self.n_features}; got shape {values.shape}")
            checks.require(name, values, np.isfinite(values), "finite")
            checks.require(name, values, (values != 0) | (name == "shift"), "other than 0")
            self._keep(**{name: tuple(values.tolist()) if values.ndim else float(values)})

    def act(self, stack: Stack, random: HostRandom) -> None:
        d, cov = stack.n_features, stack.covariance_of_input()
        factors = np.where(random.uniform(d) < 0.5, -1, 1) / np.sqrt(np.diag(cov))
        stack.shift(-stack.mean())
        stack.multiply(factors)
        if self.n_redundant:
            mixing = 2 * random.uniform((d, self.n_redundant)) - 1
            unscaled = factors[:, None] * mixing
            mixing /= np.sqrt((unscaled * (cov @ unscaled)).sum(0))
            stack.then(Affine(np.hstack([np.eye(d), mixing]), np.eye(d + self.n_redundant, d), None, 0))
        if self.n_repeated:
            own = np.arange(stack.n_features)
            stack.then(Select(np.append(own, random.below(len(own), self.n_repeated)), own))
        stack.add_noise(self.n_features - stack.n_features)
        if np.any(self.shift):
            stack.shift(np.zeros(self.n_features) + self.shift)
        if self.scale != 1:
            stack.multiply(np.ones(self.n_features) * self.scale)
        if self.shuffle:
            order = random.permutation(self.n_features)
            stack.then(Select(order, np.argsort(order)))


@dataclass(frozen=True)
class Mix(Transform):
    """The columns of `Problem.select`, as a problem's only transform: x → (x·matrix)·scale + shift.

    The columns in `pivots` determine all the others, and the posteriors read only those.
    """

    matrix: Any
    pivots: Any
    scale: Any
    shift: Any

    def __post_init__(self) -> None:
        lists = {
            name: tuple(np.asarray(getattr(self, name)).tolist()) for name in ("pivots", "scale", "shift")
        }
        self._keep(**lists, matrix=tuple(map(tuple, np.asarray(self.matrix).tolist())))

    def act(self, stack: Stack, random: HostRandom) -> None:
        matrix, pivots = np.array(self.matrix), list(self.pivots)
        inverse = np.zeros(matrix.shape[::-1])
        inverse[pivots] = np.linalg.inv(matrix[:, pivots])
        stack.then(Affine(matrix, inverse, None, 0))
        stack.multiply(np.array(self.scale))
        stack.shift(np.array(self.shift))


TRANSFORMS = {kind.__name__: kind for kind in Transform.__subclasses__()}
