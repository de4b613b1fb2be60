"""`bayes_error` and `edge_length`, which draw no samples."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import Status, warn
from jaxwgks.curves.answers import warn_of_other_crossings
from jaxwgks.curves.curve import Curve, Errors
from jaxwgks.curves.routes import Report


def bayes_error(
    lam: ArrayLike,
    k: ArrayLike,
    *,
    priors: ArrayLike | None = None,
    density: Any = None,
    centers: Any = None,
    rtol: float = 1e-3,
    progress: bool | None = None,
) -> Any:
    """The Bayes error of k classes at the edge length `lam`, without sampling.

    For white Gaussians, and for two Gaussian classes with one covariance, it is exact to 1e-10 relative. Any other
    density must have independent coordinates, or be a t or a mixture of centred spherical Gaussians;
    `estimate_error` serves the rest.

    Args:
        lam: the edge length, at least 0.
        k: the number of classes, which broadcasts against `lam`.
        priors: class probabilities of shape (k,), which sum to 1; equal by default.
        density: a `Density`, or a NumPyro or Distrax distribution, that all classes share; the white Gaussian by
            default.
        centers: "axes", "grid" for a full square grid, or an array that is one of those; the simplex by default.
        rtol: by how much of itself the error may differ between two resolutions.
        progress: whether long work shows a bar; by default only on a terminal.

    Returns:
        The error, in the broadcast shape; scalars give a scalar. One that falls short of `rtol` gives an
        `AccuracyWarning`. A white Gaussian's below the smallest float is 0, and `kernels.log_bayes_error` goes
        further.

    >>> print(f"{bayes_error(4.218496, 10):.6f}")
    0.100000
    >>> from jaxwgks.densities import laplace
    >>> print(f"{bayes_error(8, 100, density=laplace()):.4f}")
    0.2064
    """
    rtol = checks.positive("rtol", rtol)
    errors, lam, k = errors_of_cells(lam, k, rtol, progress, density, centers, priors)
    warn_if_short(errors, lam, k)
    return errors.value[()]


def errors_of_cells(
    lam: ArrayLike, k: ArrayLike, rtol: float, progress: bool | None, density: Any, centers: Any, priors: Any
) -> tuple[Errors, Floats, Floats]:
    """Checks the arguments of `bayes_error`, and returns the errors with the λ and the k of each."""
    given = checks.classes(k)
    curve = Curve.of(given, density, centers, priors, progress)
    lam, k = checks.cells("lam", checks.edge_lengths(lam), given)
    with _bar(density, centers, progress) as report:
        return curve.errors(lam, k, rtol, report), lam, k


def edge_length(
    error: ArrayLike,
    k: ArrayLike,
    *,
    priors: ArrayLike | None = None,
    density: Any = None,
    centers: Any = None,
    rtol: float = 1e-3,
    progress: bool | None = None,
) -> Any:
    """The least edge length whose Bayes error is `error`, which is the inverse of `bayes_error`.

    Args:
        error: the Bayes error, in (0, chance]. Independent coordinates are followed down to 1e-13.
        k: the number of classes, which broadcasts against `error`.
        rtol: the error at the result lies within this fraction of `error`.
        priors, density, centers, progress: as in `bayes_error`.

    Returns:
        λ, in the broadcast shape; scalars give a scalar. One that falls short of `rtol` gives an
        `AccuracyWarning`, and so does an error that rises above its target again.

    >>> edge_length(0.5, [10, 1000]).round(6).tolist()
    [2.085721, 4.576755]
    """
    rtol = checks.positive("rtol", rtol)
    given = checks.classes(k)
    curve = Curve.of(given, density, centers, priors, progress)
    targets, k = checks.error_cells(error, given, checks.priors(priors, given))
    with _bar(density, centers, progress) as report:
        lam, spread, _, other_crossings = curve.edge_lengths(targets, k, rtol, report)
    warn_if_short(Errors(targets, spread, rtol), lam, k)
    if other_crossings.any():
        warn_of_other_crossings(*(part.flat[other_crossings.argmax()] for part in (targets, k, lam)))
    return lam[()]


@contextmanager
def _bar(density: Any, centers: Any, progress: bool | None) -> Iterator[Report]:
    """White Gaussians on the simplex show a bar of their own, and only for a grid that is large enough."""
    if density is None and centers is None:
        yield lambda done: None
        return
    with progress_bar(None, "quadrature", progress, "edge lengths") as bar:
        yield bar.update


def warn_if_short(errors: Errors, lam: Floats, k: Floats) -> None:
    if not errors.spread.any() or not (short := errors.status != Status.CONVERGED).any():
        return
    error, spread, rtol = errors
    worst = np.where(short, spread / np.maximum(error, spread * 1e-9 + 1e-300), 0).argmax()
    value, uncertainty = error.flat[worst], spread.flat[worst]
    reached = f"{value:.6g} ± {uncertainty:.2g}"
    if errors.status.flat[worst] == Status.UNRESOLVED:
        reached = f"below {value + uncertainty:.2g}"
    warn(
        f"the quadrature fell short of rtol = {rtol:g} in {short.sum()} of {short.size} cells: at lam = "
        f"{lam.flat[worst]:g} and k = {checks.show(k.flat[worst])} the error is only known to be {reached}"
    )
