"""Builds the lookup table for a density."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, runtime, seeds
from jaxwgks.base.checks import Floats
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import warn
from jaxwgks.curves.curve import Curve
from jaxwgks.curves.search.passes import Passes
from jaxwgks.curves.search.target import edge_length_curve
from jaxwgks.curves.tables.density.draft import Draft, Span, Tracer
from jaxwgks.curves.tables.density.lookup import Curves
from jaxwgks.curves.tables.density.measure import Measurer
from jaxwgks.curves.tables.density.trace import measured_points
from jaxwgks.densities.builtin import STANDARD_NORMAL
from jaxwgks.densities.density import as_density
from jaxwgks.io.atomic import PathLike
from jaxwgks.models.build import Centers
from jaxwgks.montecarlo.engine.checkpoint import Checkpoint
from jaxwgks.quadrature.memory import Memory

# Round values down to where counting stays cheap.
DEFAULT_ERRORS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
MOST_CURVES, MOST_ERRORS = 1000, 1000  # far more than interpolation needs


def build_curves(
    k: ArrayLike,
    *,
    density: Any,
    errors: ArrayLike | None = None,
    rtol: float = 0.01,
    centers: Centers = None,
    points: str = "sobol",
    max_samples: float | None = None,
    seed: seeds.Seed = 0,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Curves:
    """A table of the edge length over k and the Bayes error, for equally likely classes.

    Classes that `edge_length` serves take no samples, and all their k cost about as much as the largest. Their
    table also gets curves between the given k, wherever look-ups need them.

    Args:
        k: numbers of classes, each of which gets a curve.
        density: a `Density`, or a NumPyro or Distrax distribution, which all the classes share.
        errors: Bayes errors, each of which gets a row for every k whose chance lies above it. The least and
            the greatest bound the table, and more rows are added between them. By default 0.001 to 0.9.
        rtol: each row's error has a 95% interval within this fraction of it; from 1e-4 to 0.2. Without
            sampling the rows aim at 0.001 even if it is wider. A look-up is within twice `rtol`, or is refused.
        centers: "axes", "circle", "grid", or for a single k an array; the simplex by default.
        max_samples: as in `solve_edge_length`.
        points, seed, progress: as in `estimate_error`.
        checkpoint: a file in which the run saves itself every few seconds. The same call continues from it.

    Returns:
        The table. One whose samples ran out before `rtol` also gives an `AccuracyWarning`.

    >>> from jaxwgks.densities import laplace
    >>> curves = build_curves([2, 3], density=laplace(), errors=[0.3, 0.05])
    >>> print(f"{curves.edge_length(0.1, 2):.1f}")
    3.2
    """
    k, seed = checks.classes(checks.distinct("k", k)), seeds.as_integer(seed)
    errors, points = _checked(k, DEFAULT_ERRORS if errors is None else errors), checks.kind_of_points(points)
    if not 1e-4 <= (rtol := checks.positive("rtol", rtol)) <= 0.2:
        raise ValueError(f"rtol must lie in [0.0001, 0.2]; got {checks.show(rtol)}")
    cap = None if max_samples is None else checks.count("max_samples", max_samples, 2)
    if isinstance(density, list | tuple):
        raise ValueError("a table takes one density for all the classes; for a list use solve_edge_length")
    curve = Curve.of(k if k.size > 1 else k[0], density, centers, None)
    span = Span(errors, k)
    with progress_bar(None, "curves", progress, unit="points") as bar:
        # A curve is followed a little past its least error.
        parts = curve.parts(k, span.least(k) / 2)
        sampled = [int(count) for route, own in parts if route is None for count in k[own]]
        if sampled:
            curve.model_for(max(sampled)).check_size()
        saved = None
        if checkpoint is not None:
            model, options = (
                curve.model_for(max(sampled, default=int(k[0]))),
                {"rtol": rtol, "max_samples": cap},
            )
            saved = Checkpoint(checkpoint, "curves", seed, "auto", k, errors, model, options, points=points)
        passes = Passes(seed, points, saved, bar.update)
        measurers = {
            count: Measurer(
                edge_length_curve(curve.model_for(count), "auto", cap, passes),
                float(span.least(count)),
                rtol / 2,
            )
            for count in sorted(sampled)
        }
        table = Draft(span, label(density, centers), rtol, seed)
        try:
            for route, own in parts:
                if route:
                    memory = Memory(saved.sums, saved.save_if_due) if saved else Memory({}, lambda: None)
                    tracer = Tracer(route.for_table(memory, rtol), memory, table, bar.update)
                    tracer.add(k[own])
                    if curve.serves_fewer(k[own].max()):
                        tracer.fill_gaps(k[own], MOST_CURVES)
            bar.unit, bar.n = " samples", 0
            for i, (count, measurer) in enumerate(measurers.items()):
                bar.set_description_str(f"k = {count}, {i + 1} of {len(measurers)}", refresh=False)
                table.add(count, measured_points(measurer, float(span.most(count)), rtol), measurer.used)
        finally:
            if saved:
                saved.save()
    curves = table.finished(runtime.device_name(shared=bool(measurers)))
    if (short := curves.error_stderr > 0.55 * rtol * curves.error).any():
        worst = (curves.error_stderr / curves.error).argmax()
        warn(
            f"the {'samples hit their cap' if measurers else 'quadrature ended'} before rtol = {rtol:g} in "
            f"{short.sum()} of {short.size} rows: at k = {curves.k[worst]} an error of {curves.error[worst]:g} has "
            f"a standard error of {curves.error_stderr[worst]:.2g}"
        )
    return curves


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
    last = np.array(float(k_max))
    every, a_decade = (5, 3) if Curve.of(last, density, centers, None).needs_sampling(last) else (40, 24)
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
