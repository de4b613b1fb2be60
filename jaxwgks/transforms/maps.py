"""Invertible maps of rows. They take NumPy arrays as well, so a problem can try them without compiling."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxwgks.base.fusion import unfused
from jaxwgks.base.lazy import namespace, pytree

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

    The last four arrays have shape (layers, features). An amplitude is 0 for a feature that stays put, and
    at most half of the features, rounded up, move in a layer. With `fused`, XLA gets all the layers as one loop.
    That is several times slower and rounds the last bit differently, so it serves only to replay older recipes.
    """

    middle: Any
    spread: Any
    skew: Any
    partner: Any
    amplitude: Any
    frequency: Any
    phase: Any
    n_noise: int = field(default=0, metadata={"static": True})
    fused: bool = field(default=False, metadata={"static": True})

    def _sine(self, z: Any, layer: int, features: Any) -> Any:
        xp = z.__array_namespace__()
        partner, frequency, phase = (
            xp.asarray(each[layer])[features] for each in (self.partner, self.frequency, self.phase)
        )
        return xp.sin(frequency * (_WAVE_REACH * xp.tanh(z[:, partner] / _WAVE_REACH)) + phase)

    def _waved(self, z: Any, layer: int, sign: int) -> Any:
        """Returns z with one layer's waves added, or with a sign of -1 taken away."""
        xp = namespace(z)
        amplitude = xp.asarray(self.amplitude[layer] if sign > 0 else -self.amplitude[layer])
        if self.fused:
            return z + amplitude * self._sine(z, layer, slice(None))
        # Only the moving features need a sine. Any of those will do for the others, as their amplitude is 0.
        moving = xp.argsort(amplitude == 0, stable=True)[: (z.shape[1] + 1) // 2]
        place = xp.maximum(xp.cumsum(amplitude != 0) - 1, 0)

        # Left to itself, XLA computes all the earlier layers again for each partner.
        witness = place[0].astype(np.int32)
        sines = unfused(lambda z: self._sine(z, layer, moving), witness, z)
        return unfused(lambda z, sines: z + amplitude * sines[:, place], witness, z, sines)

    def _skewed(self, z: Any, sign: int) -> Any:
        xp = z.__array_namespace__()
        return xp.sinh(xp.arcsinh(z) + sign * self.skew)

    def apply(self, x: Any, noise: Any) -> Any:
        z = self._skewed((x - self.middle) / self.spread, 1)
        for layer in range(len(self.partner)):
            z = self._waved(z, layer, 1)
        return self.middle + self.spread * z

    def undo(self, x: Any) -> Any:
        z = (x - self.middle) / self.spread
        for layer in reversed(range(len(self.partner))):
            z = self._waved(z, layer, -1)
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
