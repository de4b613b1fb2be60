"""Invertible maps of rows. They take NumPy arrays as well, so a problem can try them without compiling."""

from dataclasses import dataclass, field
from typing import Any

from jaxwgks.base.lazy import pytree

_WAVE_REACH = 3.0  # past this many spreads the waves flatten, or heavy tails would amplify rounding


@pytree
@dataclass(frozen=True)
class Affine:
    """x → [x, noise]·matrix + offset, after `n_noise` noise features are appended.

    A vector stands for a diagonal matrix, and None for the identity or for no offset. `inverse` is a right
    inverse: as a rule the pseudo-inverse, so that undoing the map projects a point onto its image.
    """

    matrix: Any
    inverse: Any
    offset: Any
    n_noise: int = field(metadata={"static": True})

    def apply(self, x: Any, noise: Any) -> Any:
        if self.n_noise:
            x = x.__array_namespace__().concatenate([x, noise], axis=1)
        x = times(x, self.matrix)
        return x if self.offset is None else x + self.offset

    def undo(self, x: Any) -> Any:
        x = times(x if self.offset is None else x - self.offset, self.inverse)
        return x[:, : x.shape[1] - self.n_noise]


def times(x: Any, matrix: Any) -> Any:
    return x if matrix is None else x * matrix if matrix.ndim == 1 else x @ matrix


@pytree
@dataclass(frozen=True)
class Waves:
    """Skews each standardised feature and then, layer by layer, moves some by a sine of others that stay put.

    The last four arrays have shape (layers, features). An amplitude is 0 for a feature that stays put.
    """

    middle: Any
    spread: Any
    skew: Any
    partner: Any
    amplitude: Any
    frequency: Any
    phase: Any
    n_noise: int = field(default=0, metadata={"static": True})

    def _wave(self, z: Any, layer: int) -> Any:
        xp = z.__array_namespace__()
        source = _WAVE_REACH * xp.tanh(z[:, self.partner[layer]] / _WAVE_REACH)
        return self.amplitude[layer] * xp.sin(self.frequency[layer] * source + self.phase[layer])

    def _skewed(self, z: Any, sign: int) -> Any:
        xp = z.__array_namespace__()
        return xp.sinh(xp.arcsinh(z) + sign * self.skew)

    def apply(self, x: Any, noise: Any) -> Any:
        z = self._skewed((x - self.middle) / self.spread, 1)
        for layer in range(len(self.partner)):
            z = z + self._wave(z, layer)
        return self.middle + self.spread * z

    def undo(self, x: Any) -> Any:
        z = (x - self.middle) / self.spread
        for layer in reversed(range(len(self.partner))):
            z = z - self._wave(z, layer)
        return self.middle + self.spread * self._skewed(z, -1)


@pytree
@dataclass(frozen=True)
class Select:
    """Reorders and repeats features. `origin` holds a place in the result for each of the input's."""

    index: Any
    origin: Any
    n_noise: int = field(default=0, metadata={"static": True})

    def apply(self, x: Any, noise: Any) -> Any:
        return x[:, self.index]

    def undo(self, x: Any) -> Any:
        return x[:, self.origin]


Map = Affine | Waves | Select


def undo_all(maps: tuple[Map, ...], x: Any) -> Any:
    for step in reversed(maps):
        x = step.undo(x)
    return x
