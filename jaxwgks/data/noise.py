"""Label noise as a caller gives it: a rate, a transition matrix, or a function from rows to such matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, runtime
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.lazy import Array, jax
from jaxwgks.base.results import frozen, warn
from jaxwgks.base.traces import fingerprint
from jaxwgks.data.dataset import is_distribution

Noise = ArrayLike | Callable[[Array], Array]

NO_PROBABILITIES = (
    "the label_noise function gave a matrix with a negative entry or a row that does not sum to 1"
)


class NoiseFunction:
    """A user's function, as one problem's own: `jit` would give another problem what it computed for the first."""

    def __init__(self, function: Callable[[Array], Array]) -> None:
        self.function, self._fingerprint = function, None

    def __call__(self, x: Array) -> Array:
        with runtime.fixed_settings():
            now = fingerprint(self.function, jax.ShapeDtypeStruct((2, x.shape[1]), float))
        self._fingerprint = self._fingerprint or now
        if now != self._fingerprint:
            raise ValueError(
                "the label_noise function reads a global or an attribute that has changed since this problem was "
                "made; make the problem again"
            )
        return self.function(x)


def checked_noise(label_noise: Any, k: int) -> Any:
    """Returns the noise as a Python float, a read-only matrix, or the function itself."""
    if callable(label_noise):
        return NoiseFunction(label_noise)
    values = checks.numbers("label_noise", label_noise)
    if not values.ndim:
        if not 0 <= values < (k - 1) / k:
            raise ValueError(
                f"label_noise must lie in [0, {(k - 1) / k:.6g}) for {k} classes; got {values:g}"
            )
        return float(values)
    if values.shape != (k, k):
        raise ValueError(
            f"label_noise must be a rate, a ({k}, {k}) matrix, or a function that gives such matrices; "
            f"got shape {values.shape}"
        )
    if not (valid := is_distribution(values)).all():
        hint = ". Its columns do, so pass its transpose" if is_distribution(values.T).all() else ""
        raise ValueError(
            "row c of label_noise holds the chances of each label for a row of class c, so none may be negative "
            f"and they must sum to 1; row {valid.argmin()} is {values[valid.argmin()].tolist()!r:.60}{hint}"
        )
    totals = values.sum(1, keepdims=True)
    return frozen(values / np.where(np.abs(totals - 1) < 1e-14, 1, totals))  # A second pass changes nothing.


def as_operand(noise: Any) -> Any:
    """Returns the noise as an argument for compiled code, or None if there is none."""
    if callable(noise):
        return jax.tree_util.Partial(noise)
    return noise if np.any(noise) else None


def matrices_at(function: Callable[[Array], Array], x: Floats, k: int) -> Floats:
    """Returns the function's (n, k, k) matrices at the rows x, after checking them."""
    wanted = f"label_noise must be a JAX function from rows of shape (n, {x.shape[1]}) to shape (n, {k}, {k})"
    with runtime.pinned():
        try:
            matrices = np.asarray(jax.jit(lambda x: function(x))(x), float)
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise ValueError(f"{wanted}, but it fails with {cause}") from error
    if matrices.shape != (len(x), k, k):
        raise ValueError(
            f"{wanted}; for n = {len(x)} it gave {matrices.shape}. Wrap a function of one row in jax.vmap"
        )
    if not is_distribution(matrices).all():
        transposed = is_distribution(matrices.swapaxes(1, 2)).all()
        raise ValueError(NO_PROBABILITIES + ". Its columns do, so return its transpose" * bool(transposed))
    return matrices


def transition_matrix(noise: Any, k: int) -> Floats:
    """Returns the chance that class c gets the label j, for a rate or a matrix."""
    return np.asarray(noise) if np.ndim(noise) else np.where(np.eye(k), 1 - noise, noise / (k - 1))


def delivered_shares(priors: Floats, noise: Any, *, allow_zero: bool = False) -> Floats:
    """Returns the share of each label after noise that is a rate or a matrix."""
    k = len(priors)
    shares = priors @ noise if np.ndim(noise) else priors * (1 - k * noise / (k - 1)) + noise / (k - 1)
    if not (allow_zero or shares.all()):
        raise ValueError(
            f"label_noise never gives the label {shares.argmin()}, so there is no balanced error"
        )
    return shares


def warn_of_empty_class(clean: Integers, labels: Integers, k: int) -> None:
    lost = np.flatnonzero((np.bincount(labels, minlength=k) == 0) & (np.bincount(clean, minlength=k) > 0))
    if lost.size:
        warn(f"label noise left no row with the label {lost[0]}; draw more rows, or lower the noise")
