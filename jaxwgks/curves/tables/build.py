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
from jaxwgks.montecarlo.sampling.method import Request
from jaxwgks.special.normal import SQRT2, max_median

MAX_ROWS = checks.MAX_CELLS // 3  # each row takes three cells
DEFAULT_SHIFT_STDERR = 0.002  # which moves the error by 0.0004, and takes a second or two
_LEAST_SAMPLES = 10_000  # with fewer, noise could put the crossing outside its three edge lengths
_SPACING = 0.25  # of the λ that the rows share; the parabola through three of them is off by under 1e-6
_FLATTEST = 0.5 / math.sqrt(2 * math.pi)  # |de/dλ| at e = 0.5 is least for k = 2


def build_table(
    k: ArrayLike,
    *,
    method: str = "auto",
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
        seed, checkpoint, progress: as in `estimate_error`.

    Returns:
        The table.

    >>> build_table(range(2, 101), method="exact")
    Table(99 rows, k=2..100, method='exact')
    """
    k = np.unique(checks.classes(k))
    check_rows(k.size)
    checks.choice("method", method, ["auto", "exact", *table_methods()])
    seed = seeds.as_integer(seed)
    if method == "exact":
        if n_samples is not None or shift_stderr is not None or checkpoint is not None:
            raise ValueError(
                "method exact draws no samples; leave out n_samples, shift_stderr and checkpoint"
            )
        with progress_bar(k.size, method, progress, "rows") as bar:
            shift = _exact_shifts(k, bar.update)
        return _table(k, shift, np.zeros(k.size), method, None, None)

    n = _sample_count(n_samples, shift_stderr)
    # The median of the best rival is within 0.06 of the shift, so three grid points around it bracket that.
    middle = np.rint(SQRT2 * max_median(k - 1) / _SPACING).clip(1) * _SPACING
    lam, model = middle + _SPACING * np.array([[-1], [0], [1]]), as_model(int(k[-1]), None, None, None)
    saved = None if checkpoint is None else Checkpoint(checkpoint, "table", seed, method, k, middle, model)
    request = Request(model, lam.ravel(), np.tile(k, 3))
    chosen = choose_method(saved.method if saved else method, request, Goal(n, None, None), 0.5)
    if saved:
        saved.method = chosen.name
    with progress_bar(n, chosen.name, progress) as bar:
        sampler = chosen.sampler(request)
        tally = Tally([sampler], named_stream(seed, "table"), n, saved)
        bar.n = tally.n_samples[0]
        tally.extend(n, bar.update)
    summary = tally.summaries(0)["cells"]
    if saved and np.abs(summary.mean.reshape(3, -1)[1] - 0.5).max() > 0.12:
        raise saved.refusal("it is damaged, and holds errors that these edge lengths cannot have")
    step, stderr = _crossing(summary.mean.reshape(3, -1), summary.stderr.reshape(3, -1))
    # With two classes the shift is 0 by symmetry.
    shift, stderr = (np.where(k == 2, 0, value) for value in (middle + _SPACING * step, _SPACING * stderr))
    return _table(k, shift, stderr, chosen.name, n, seed)


def table_methods() -> list[str]:
    """Returns the names of the methods that serve every k of white Gaussians with one sampler."""
    request = Request.at(as_model(3, None, None, None), 1)
    return [
        name for name, method in METHODS.items() if method.supports(request.model) and method.every_k(request)
    ]


def check_rows(rows: int) -> None:
    if not 1 <= rows <= MAX_ROWS:
        raise ValueError(
            f"a table has 1 to {MAX_ROWS:,} rows, at about 0.5 GB of memory a million; got {rows:,}. "
            "A few hundred log-spaced k (--points) interpolate to 1e-6"
        )


def _sample_count(n_samples: Any, shift_stderr: Any) -> int:
    if n_samples is not None:
        if shift_stderr is not None:
            raise ValueError("give n_samples or shift_stderr, not both")
        return checks.count("n_samples", n_samples, _LEAST_SAMPLES)
    target = DEFAULT_SHIFT_STDERR if shift_stderr is None else checks.positive("shift_stderr", shift_stderr)
    if target < 1e-6:
        raise ValueError(f"shift_stderr must be at least 1e-6; got {target:g}. Method exact gives 1e-10")
    # The floor keeps the noise in the reported standard errors well inside their margin.
    return max(2**16, math.ceil((0.5 / _FLATTEST / target) ** 2))


def _exact_shifts(k: Floats, report: Callable[[int], Any]) -> Floats:
    parts = []
    for part in np.array_split(k, -(-k.size // 2**15)):
        parts.append(edge_length(0.5, part))
        report(part.size)
    return np.concatenate(parts)


def _crossing(error: Floats, stderr: Floats) -> tuple[Floats, Floats]:
    """Where errors at steps -1, 0 and 1 cross 0.5, and its standard error, in steps.

    On the probit scale the curve is all but straight. Shared draws move the three errors together, so the
    crossing is as uncertain as the middle one; that overstates it by at most 3%.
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
