"""Builds the lookup table for a density."""

import math
import re
import warnings
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, runtime, seeds
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import AccuracyWarning
from jaxwgks.curves.calls import quadratures
from jaxwgks.curves.search.passes import Passes
from jaxwgks.curves.search.target import edge_length_curve
from jaxwgks.curves.tables.density.lookup import Curves
from jaxwgks.curves.tables.density.measure import Measurements, Measurer
from jaxwgks.curves.tables.density.scale import Line, error_of, surplus
from jaxwgks.curves.tables.density.trace import exact_points, measured_points, unsampled_points
from jaxwgks.densities.builtin import STANDARD_NORMAL
from jaxwgks.densities.density import as_density
from jaxwgks.io.atomic import PathLike
from jaxwgks.models.build import Centers, as_model
from jaxwgks.montecarlo.engine.checkpoint import Checkpoint

# Round values down to where counting stays cheap.
DEFAULT_ERRORS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
MOST_CURVES, MOST_ERRORS = 1000, 1000  # far more than interpolation needs
_UNSAMPLED_RTOL = 1e-3  # costs the quadrature no more than any wider one
_DIGITS = 8  # of a stored number, so that a spreadsheet keeps them all
_ROUNDING = 1e-4  # the share of an error by which rounding its λ may move it, which is the tightest rtol


def build_curves(
    k: ArrayLike,
    *,
    density: Any,
    errors: ArrayLike | None = None,
    rtol: float = 0.01,
    centers: Centers = None,
    max_samples: float | None = None,
    seed: seeds.Seed = 0,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Curves:
    """A table of the edge length over k and the Bayes error, for equally likely classes.

    Classes that `edge_length` serves take no samples, and all their k cost as much as the largest.

    Args:
        k: numbers of classes, each of which gets a curve.
        density: a `Density`, or a NumPyro or Distrax distribution, which all the classes share.
        errors: Bayes errors, each of which gets a row for every k whose chance lies above it. The least and
            the greatest bound the table, and more rows are added between them. By default 0.001 to 0.9.
        rtol: each row's error has a 95% interval within this fraction of it; from 1e-4 to 0.2. Without
            sampling the rows are within 0.001 even if it is wider. A look-up warns if it may be twice `rtol` off.
        centers: "axes", "circle", "grid", or for a single k an array; the simplex by default.
        max_samples: as in `solve_edge_length`.
        seed, progress: as in `estimate_error`.
        checkpoint: a file in which the run saves itself every few seconds. The same call continues from it.

    Returns:
        The table. One whose samples ran out before `rtol` also gives an `AccuracyWarning`.

    >>> from jaxwgks.densities import laplace
    >>> curves = build_curves([2, 3], density=laplace(), errors=[0.3, 0.05])
    >>> print(f"{curves.edge_length(0.1, 2):.1f}")
    3.2
    """
    k, seed = checks.classes(checks.distinct("k", k)), seeds.as_integer(seed)
    errors = _checked(k, DEFAULT_ERRORS if errors is None else errors)
    if not 1e-4 <= (rtol := checks.positive("rtol", rtol)) <= 0.2:
        raise ValueError(f"rtol must lie in [0.0001, 0.2]; got {checks.show(rtol)}")
    cap = None if max_samples is None else checks.count("max_samples", max_samples, 2)
    if isinstance(density, list | tuple):
        raise ValueError("a table takes one density for all the classes; for a list use solve_edge_length")
    # Look-up between two k compares their curves at one surplus, so all span the same range of it.
    most, least = error_of(surplus(errors[-1], k[0]), k), error_of(surplus(errors[0], k[-1]), k)

    with progress_bar(None, "curves", progress, unit="points") as bar:
        groups = list(quadratures(k if k.size > 1 else k[0], k, density, centers, None))
        unsampled = [(each, own) for each, own in groups if each and least[own].min() > 2 * each.rarest]
        sampled = np.flatnonzero(~sum((own for _, own in unsampled), np.zeros(k.size, bool)))
        model_for = cache(partial(as_model, density=density, centers=centers, priors=None))
        saved = None
        if checkpoint is not None and sampled.size:
            options = {"rtol": rtol, "max_samples": cap}
            saved = Checkpoint(
                checkpoint, "curves", seed, "auto", k, errors, model_for(int(k[sampled[-1]])), options
            )
        passes, models = Passes(seed, saved, bar.update), {i: model_for(int(k[i])) for i in sampled}
        measurers = {
            i: Measurer(edge_length_curve(model, "auto", cap, passes), least[i], rtol / 2)
            for i, model in models.items()
            if not model.is_exact
        }
        points: dict[Any, Measurements] = {}
        used = set()
        for quadrature, own in unsampled:
            found = unsampled_points(
                quadrature, k[own], most[own], least[own], min(rtol, _UNSAMPLED_RTOL), bar.update
            )
            points |= dict(zip(np.flatnonzero(own), found, strict=True))
            used.add("exact" if quadrature.is_white else "quadrature")
        bar.unit, bar.n = " samples", 0
        for i, model in models.items():
            bar.set_description_str(f"k = {model.k}, {i + 1} of {k.size}", refresh=False)
            points[i] = (
                measured_points(measurers[i], most[i], rtol)
                if i in measurers
                else exact_points(model, most[i], least[i], rtol)
            )
            used |= measurers[i].used if i in measurers else {"exact"}
            if saved:
                saved.save()

    parts = [_rows(int(k[i]), points[i], errors, most[i], least[i]) for i in range(k.size)]
    counts, error, lam, error_stderr, lam_stderr = np.concatenate(parts, axis=1)
    run = "+".join(sorted(used)), runtime.device_name(shared=bool(measurers))
    if (short := error_stderr > 0.55 * rtol * error).any():
        worst = (error_stderr / error).argmax()
        warnings.warn(
            f"the {'samples hit their cap' if measurers else 'quadrature ended'} before rtol = {rtol:g} in "
            f"{short.sum()} of {short.size} rows: at k = "
            f"{counts[worst]:.0f} an error of {error[worst]:g} has a standard error of {error_stderr[worst]:.2g}",
            AccuracyWarning,
            stacklevel=2,
        )
    columns = counts.astype(np.int64), error, lam, error_stderr, lam_stderr
    return Curves(*columns, label(density, centers), rtol, seed, *run)


def label(density: Any, centers: Centers = None) -> str:
    """Names the classes on one line, without the marks at which a spreadsheet would split it."""
    text = repr(STANDARD_NORMAL if density is None else as_density(density))
    where = "" if centers is None else f" at centers={centers if isinstance(centers, str) else 'given'}"
    return re.sub(r"""[\s,;"']+""", " ", text.removeprefix("Density(").removesuffix(")")) + where


def classes_up_to(k_max: int, density: Any, centers: Centers) -> Floats:
    """Returns the k that a table needs for look-ups at every k up to `k_max`.

    Without sampling more k cost nothing, and these hold a look-up within 0.2% for the built-in densities. With
    it each k is a job of its own, so they are as few as a tolerance of 2% allows.
    """
    if isinstance(centers, str) and centers == "grid":
        return np.arange(2.0, math.isqrt(k_max) + 1) ** 2
    ((quadrature, _),) = quadratures(np.array(float(k_max)), np.array([k_max]), density, centers, None)
    every, a_decade = (40, 24) if quadrature else (5, 3)
    if k_max <= 40:
        return np.arange(2.0, k_max + 1)
    rest = np.geomspace(every, k_max, math.ceil(a_decade * math.log10(k_max / every)) + 1)
    return np.union1d(np.arange(2.0, every), np.rint(rest))


def _checked(k: Floats, errors: ArrayLike) -> Floats:
    values = np.array(checks.distinct("errors", errors))
    checks.require("errors", values, (values >= 1e-250) & (values < 1), "from 1e-250 to under 1")
    if k.size > MOST_CURVES or values.size > MOST_ERRORS:
        raise ValueError(
            f"a table takes at most {MOST_CURVES:,} values of k and {MOST_ERRORS:,} errors, and interpolates "
            f"between them; got {k.size:,} and {values.size:,}"
        )
    if values.size < 2 or values[-1] < 1.001 * values[0]:
        raise ValueError("errors must span a range, such as [0.3, 0.01]; for one use solve_edge_length")
    if values[0] > 0.95 * (chance := checks.chance(k[0], None)):
        raise ValueError(
            f"the least of the errors must be at most {0.95 * chance:.4g}, a little under chance for k = "
            f"{checks.show(k[0])}; got {checks.show(values[0])}"
        )
    return values


def _rounded(values: Floats, digits: Any) -> Floats:
    return np.array([float(f"{value:.{kept}g}") for value, kept in np.broadcast(values, digits)])


def _digits(lam: Floats, slope: Floats) -> Integers:
    """Returns how many digits each λ needs. Near the end of a bounded density's overlap its last ones set the error."""
    needed = np.log10(np.maximum(5 * lam / np.maximum(_ROUNDING * slope, 1e-300), 1))
    return np.ceil(needed).clip(_DIGITS, 17).astype(int)


def _rows(k: int, points: Measurements, errors: Floats, most: float, least: float) -> Floats:
    """Returns one k's columns at its ends, at the errors asked for, and at the measured points between those."""
    asked = errors[(errors <= most * (1 + 1e-12)) & (errors >= least * (1 - 1e-12))]
    chosen = asked[asked < (1 - 1e-9) * checks.chance(k, None)]
    measured = points.error[(points.error < most) & (points.error > least)]
    for more, apart in (([most, least], 1e-9), (measured, 1e-3)):
        near = (np.abs(np.log(np.divide.outer(more, chosen))) < apart).any(1)
        chosen = np.append(chosen, np.array(more)[~near])
    error = np.sort(chosen)[::-1]
    at_chance = surplus(error, k) == 0
    # Chance is rounded up, so that it stays chance.
    error = np.where(np.isin(error, asked), _rounded(error, 15), _rounded(error + 5e-9 * at_chance, _DIGITS))
    distinct = np.append(True, np.diff(error) != 0)
    error, at_chance = error[distinct], at_chance[distinct]
    line = Line(k, points.error, points.lam, points.stderr)
    inside = np.where(at_chance, least, error)
    lam, spread = line.lam(inside) * ~at_chance, line.spread(inside) * ~at_chance
    slope = line.slope(inside)
    stderrs = _rounded(spread * error, 3), _rounded(spread * slope, 3)
    return np.stack([np.full(error.size, float(k)), error, _rounded(lam, _digits(lam, slope)), *stderrs])
