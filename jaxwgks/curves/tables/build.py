"""Builds the lookup table: for each k, the λ at which the error is 0.5."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, runtime, seeds
from jaxwgks.base.checks import Floats
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.random.streams import named_stream
from jaxwgks.curves.tables.table import Table, slope_for
from jaxwgks.io.atomic import PathLike
from jaxwgks.models.build import as_model
from jaxwgks.models.white_error import edge_length
from jaxwgks.montecarlo.engine.checkpoint import Checkpoint
from jaxwgks.montecarlo.engine.choice import choose_method
from jaxwgks.montecarlo.engine.stopping import Goal
from jaxwgks.montecarlo.engine.tally import Tally
from jaxwgks.montecarlo.methods import METHODS
from jaxwgks.montecarlo.sampling.intervals import Summary
from jaxwgks.montecarlo.sampling.method import Request
from jaxwgks.special.normal import SQRT2, max_median

MAX_ROWS = checks.MAX_CELLS // 3  # each row takes three cells
DEFAULT_SHIFT_STDERR = 0.002  # which moves the error by 0.0004, and takes a second or two
_LEAST_SAMPLES = 10_000  # with fewer, noise could put the crossing outside its three edge lengths
_SPACING = 0.25  # of the λ that the rows share; the parabola through three of them is off by under 1e-6
_CLOSE = 0.01  # in log k; a straight line across this is off by under 1e-6 too
_FIRST_LOOK = 2**16  # samples, which keep the noise in the standard errors themselves small
# A standard error from 16 scramblings is itself uncertain. With this factor, two of them cover the true shift at
# least 95% of the time, also in a run that stopped because they looked small.
_ALLOWANCE = 1.25
_FLATTEST = 0.5 / math.sqrt(2 * math.pi)  # |de/dλ| at e = 0.5 is least for k = 2


def build_table(
    k: ArrayLike,
    *,
    method: str = "auto",
    points: str = "sobol",
    n_samples: float | None = None,
    shift_stderr: float | None = None,
    seed: seeds.Seed = 0,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Table:
    """The table of the erfcinv law, with one row for each distinct value in `k`.

    Args:
        k: numbers of classes.
        method: `exact`, `auto` (which is `extreme`), `orthant`, `tilted`, `confusion`, `posterior` or `paths`.
        n_samples: the number of samples, which all rows share. Give this or `shift_stderr`.
        shift_stderr: the standard error that no shift should exceed; 0.002 by default.
        points, seed, checkpoint, progress: as in `estimate_error`.

    Returns:
        The table.

    >>> build_table(range(2, 101), method="exact")
    Table(99 rows, k=2..100, method='exact')
    """
    k = np.unique(checks.classes(k))
    check_rows(k.size)
    checks.choice("method", method, ["auto", "exact", *table_methods()])
    seed, points = seeds.as_integer(seed), checks.kind_of_points(points)
    if method == "exact":
        if n_samples is not None or shift_stderr is not None or checkpoint is not None:
            raise ValueError(
                "method exact draws no samples; leave out n_samples, shift_stderr and checkpoint"
            )
        with progress_bar(k.size, method, progress, "rows") as bar:
            shift = _exact_shifts(k, bar.update)
        return _table(k, shift, np.zeros(k.size), method, None, None)

    most, wanted = _sample_count(n_samples, shift_stderr)
    model, saved = as_model(int(k[-1]), None, None, None), None
    if checkpoint is not None:
        saved = Checkpoint(checkpoint, "table", seed, method, k, _middle(k), model, points=points)
        method, points = saved.method, saved.points
    counted = _counted_rows(k) if points == "sobol" else k
    request = Request(
        model, (_middle(counted) + _SPACING * np.array([[-1], [0], [1]])).ravel(), np.tile(counted, 3)
    )
    chosen = choose_method(method, request, Goal(most, None, None), 0.5)
    if saved:
        saved.method = chosen.name
    # What Sobol points gain is not known beforehand, so their number doubles until it is enough.
    n = min(most, _FIRST_LOOK) if points == "sobol" and wanted else most
    with progress_bar(n, chosen.name, progress) as bar:
        stream = named_stream(seed, "table")
        tally = Tally([chosen.sampler(request)], stream, most, saved, sobol=points == "sobol", stride=n)
        bar.n = tally.n_samples[0]
        while True:
            if n >= tally.n_samples[0]:
                bar.total = n
                tally.extend(n, bar.update)
                shift, stderr = _shifts(counted, tally.summaries(0)["cells"], saved)
                stderr *= _ALLOWANCE if points == "sobol" else 1
                if n == most or stderr.max() <= wanted:
                    break
            n = min(2 * n, most)
    if counted.size < k.size:
        shift, stderr = (np.interp(_straight(k), _straight(counted), each) for each in (shift, stderr))
    return _table(k, shift, stderr, chosen.name, n, seed)


def _middle(k: Any) -> Floats:
    """The median of the best rival is within 0.06 of the shift, so three grid points around it bracket that."""
    return np.rint(SQRT2 * max_median(k - 1) / _SPACING).clip(1) * _SPACING


def _counted_rows(k: Floats) -> Floats:
    """Returns the first and the last of each run of rows whose k lie within 1%. The others are interpolated.

    Such rows share their samples and so their noise, and counting each for every scrambling would take gigabytes.
    """
    is_new = np.diff(np.floor(np.log(k) / _CLOSE)) > 0
    return k[np.append(True, is_new) | np.append(is_new, True)]


def _straight(k: Floats) -> Floats:
    """Returns a scale on which the shift is nearly straight."""
    return np.sqrt(np.log(k))


def _shifts(k: Floats, errors: Summary, saved: Checkpoint | None) -> tuple[Floats, Floats]:
    """Returns each k's shift and its standard error, from its errors at three edge lengths."""
    if saved and np.abs(errors.mean.reshape(3, -1)[1] - 0.5).max() > 0.12:
        raise saved.refusal("it is damaged, and holds errors that these edge lengths cannot have")
    step, stderr = _crossing(errors.mean.reshape(3, -1), errors.stderr.reshape(3, -1))
    is_pair = k == 2  # whose shift is 0 by symmetry
    return np.where(is_pair, 0, _middle(k) + _SPACING * step), np.where(is_pair, 0, _SPACING * stderr)


def table_methods() -> list[str]:
    """Returns the names of the methods that serve every k of white Gaussians with one sampler."""
    request = Request.at(as_model(3, None, None, None), 1)
    return [
        name for name, method in METHODS.items() if method.supports(request.model) and method.every_k(request)
    ]


def check_rows(rows: int) -> None:
    if not 1 <= rows <= MAX_ROWS:
        raise ValueError(
            f"a table has 1 to {MAX_ROWS:,} rows; got {rows:,}. "
            "A few hundred log-spaced k (--points 300) interpolate to 1e-6"
        )


def _sample_count(n_samples: Any, shift_stderr: Any) -> tuple[int, float]:
    """Returns the samples that independent points need, and the standard error at which a run may end, or 0."""
    if n_samples is not None:
        if shift_stderr is not None:
            raise ValueError("give n_samples or shift_stderr, not both")
        return checks.count("n_samples", n_samples, _LEAST_SAMPLES), 0.0
    target = DEFAULT_SHIFT_STDERR if shift_stderr is None else checks.positive("shift_stderr", shift_stderr)
    if target < 1e-6:
        raise ValueError(f"shift_stderr must be at least 1e-6; got {target:g}. Method exact gives 1e-10")
    return max(_FIRST_LOOK, math.ceil((0.5 / _FLATTEST / target) ** 2)), target


def _exact_shifts(k: Floats, report: Callable[[int], Any]) -> Floats:
    parts = []
    for part in np.array_split(k, -(-k.size // 2**15)):
        parts.append(edge_length(0.5, part))
        report(part.size)
    return np.concatenate(parts)


def _crossing(error: Floats, stderr: Floats) -> tuple[Floats, Floats]:
    """Where errors at steps -1, 0 and 1 cross 0.5, and its standard error, in steps.

    On the probit scale the curve is all but straight. Shared draws move the three errors together, so the
    crossing is at most as uncertain as the middle one.
    """
    from scipy.special import ndtri

    left, middle, right = ndtri(error)
    slope, bend = (right - left) / 2, (right + left) / 2 - middle
    step = -middle / slope
    for _ in range(3):
        step -= (middle + step * (slope + bend * step)) / (slope + 2 * bend * step)
    return step, stderr[1] * math.sqrt(2 * math.pi) / -slope


def _table(k: Floats, shift: Floats, stderr: Floats, method: str, n: int | None, seed: int | None) -> Table:
    slope = slope_for(k, shift)
    slope_stderr = np.abs(slope) * stderr / np.where(k == 2, 1, shift)
    return Table(
        k.astype(np.int64),
        slope,
        shift,
        slope_stderr,
        stderr,
        method,
        n,
        seed,
        runtime.device_name(shared=n is not None),
    )
