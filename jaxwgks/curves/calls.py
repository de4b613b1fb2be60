"""`bayes_error` and `edge_length`, which draw no samples."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import AccuracyWarning
from jaxwgks.models import white_error

if TYPE_CHECKING:
    from jaxwgks.quadrature.errors import Quadrature

_AT_ONCE = 16  # edge lengths between two updates of the progress bar, or a GPU's batch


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

    For white Gaussians it is exact to 1e-10 relative. Any other density must have independent coordinates, or be
    a t or a mixture of centred spherical Gaussians; `estimate_error` serves the rest.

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
    if density is None and centers is None:
        return white_error.bayes_error(lam, k, priors=priors, progress=progress)
    given = checks.classes(k)
    lam, k = checks.cells("lam", checks.edge_lengths(lam), given)
    error, spread = np.empty(k.shape), np.empty(k.shape)
    with progress_bar(None, "quadrature", progress, "edge lengths") as bar:
        for quadrature, cells in required(given, k, density, centers, priors):
            error[cells], spread[cells] = errors_of_cells(quadrature, lam[cells], k[cells], rtol, bar.update)
    _warn_if_short(error, spread, rtol, lam, k)
    return error[()]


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
    if density is None and centers is None:
        return white_error.edge_length(error, k, priors=priors, progress=progress)
    from jaxwgks.curves.inverse import Roots, roots_of_cells

    given = checks.classes(k)
    targets, k = checks.error_cells(error, given, checks.priors(priors, given))
    found = np.zeros((len(Roots._fields), *k.shape))
    with progress_bar(None, "quadrature", progress, "edge lengths") as bar:
        for quadrature, cells in required(given, k, density, centers, priors):
            found[:, cells] = roots_of_cells(quadrature, targets[cells], k[cells], rtol, bar.update)
    lam, spread, _, other_crossings = map(np.asarray, found)
    _warn_if_short(targets, spread, rtol, lam, k)
    if other_crossings.any():
        first = other_crossings.argmax()
        warnings.warn(not_monotone(targets.flat[first], k.flat[first], lam.flat[first]), AccuracyWarning, 2)
    return lam[()]


def not_monotone(target: float, k: float, lam: float) -> str:
    where = f"for an error of {target:g} at k = {k:.0f}"
    return f"the curve is not monotone: {where} there are more edge lengths than {lam:.6g}"


def quadratures(
    given: Floats, k: Floats, density: Any, centers: Any, priors: Any
) -> Iterator[tuple[Any, Any]]:
    """Yields a `Quadrature`, or None where sampling is needed, with a mask of the cells that it is for."""
    from jaxwgks.models.build import check_setting
    from jaxwgks.quadrature.errors import Quadrature

    check_setting(given, density, centers, priors)
    counts = np.unique(k)
    last = Quadrature.of(int(counts[-1]), density, centers, priors) if k.size else None
    if last and (counts.size == 1 or last.serves_every_k):
        yield last, np.ones(k.shape, bool)
        return
    for count in counts[::-1]:
        yield last if count == counts[-1] else Quadrature.of(int(count), density, centers, priors), k == count


def required(
    given: Floats, k: Floats, density: Any, centers: Any, priors: Any
) -> Iterator[tuple["Quadrature", Any]]:
    from jaxwgks.quadrature.classes import SERVED

    for quadrature, cells in quadratures(given, k, density, centers, priors):
        if quadrature is None:
            raise ValueError(
                f"these {k[cells][0]:,.0f} classes need sampling, so use estimate_error or solve_edge_length. "
                f"Without it there must be {SERVED}"
            )
        yield quadrature, cells


def errors_of_cells(quadrature: "Quadrature", lam: Floats, k: Floats, rtol: float, report: Any) -> Floats:
    """Returns the errors of flat cells, and their uncertainties."""
    (lams, row), (counts, column) = (np.unique(part, return_inverse=True) for part in (lam, k))
    found = np.empty((2, lam.size))
    for first in range(0, lams.size, _AT_ONCE):
        cells = np.flatnonzero((row >= first) & (row < first + _AT_ONCE))
        own, place = np.unique(column[cells], return_inverse=True)
        wanted = np.zeros((min(_AT_ONCE, lams.size - first), own.size), bool)
        wanted[row[cells] - first, place] = True
        each = quadrature.errors(lams[first : first + _AT_ONCE], counts[own], rtol, wanted=wanted)
        found[:, cells] = np.array(each)[:, row[cells] - first, place]
        report(len(wanted))
    return found


def _warn_if_short(error: Floats, spread: Floats, rtol: float, lam: Floats, k: Floats) -> None:
    if not (short := spread > rtol * error).any():
        return
    worst = np.where(short, spread / np.maximum(error, spread * 1e-9 + 1e-300), 0).argmax()
    value, uncertainty = error.flat[worst], spread.flat[worst]
    reached = (
        f"{value:.6g} ± {uncertainty:.2g}" if uncertainty < value / 2 else f"below {value + uncertainty:.2g}"
    )
    warnings.warn(
        f"the quadrature fell short of rtol = {rtol:g} in {short.sum()} of {short.size} cells: at lam = "
        f"{lam.flat[worst]:g} and k = {checks.show(k.flat[worst])} the error is only known to be {reached}",
        AccuracyWarning,
        stacklevel=3,
    )
