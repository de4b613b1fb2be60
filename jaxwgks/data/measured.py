"""The best error under any label noise, as the mean over rows of what the best prediction misses."""

import functools
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import AccuracyWarning
from jaxwgks.data.dataset import Model
from jaxwgks.data.noise import delivered_shares
from jaxwgks.data.posterior import over_rows
from jaxwgks.data.rows import Draw, rebatched

ModelAt = Callable[[float], tuple[Model, int]]

_PILOT_ROWS, _MOST_ROWS, _BATCH_VALUES = 2**14, 2**27, 2**18
_LADDER = (0.0, *4.0 ** np.arange(8))
_SHARE, _CHECKS = 5, 4  # a measurement has a standard error of a fifth of the tolerance


def _measure(model: Model, width: int, balanced: bool, n: int, seed: int, bar: Any) -> tuple[float, float]:
    """The error and its standard error. For the balanced one, rare classes are drawn more often and weighted."""
    classes, source = model.classes, model._replace(label_noise=None)
    k, priors = classes.k, classes.class_priors
    if balanced:
        worth, often = 1 / (k * delivered_shares(priors, model.label_noise)), (priors + 1 / k) / 2
        source = source._replace(classes=replace(classes, priors=often))
    tiles = Draw(source, width, n, seed, False, np.dtype(float), "measure").tiles()
    total = squares = 0.0
    for (x,) in rebatched((tile[:1] for tile in tiles), max(1, _BATCH_VALUES // max(k, width)), n):
        p = over_rows(model, x, k, np.exp)
        if balanced:
            p *= worth * (over_rows(source, x, k, np.exp) @ (priors / often))[:, None]
        missed = p.sum(1) - p.max(1)
        total, squares = total + missed.sum(), squares + missed @ missed
        bar.update(len(x))
    return float(total / n), math.sqrt(max(squares / n - (total / n) ** 2, 0) / (n - 1))


def _rows_for(pilot_stderr: float, tolerance: float) -> int:
    return int(np.clip(1.2 * _PILOT_ROWS * (pilot_stderr * _SHARE / tolerance) ** 2, _PILOT_ROWS, _MOST_ROWS))


def error_at(
    lam: float, balanced: bool, error_tol: float | None, progress: bool | None, model_at: ModelAt
) -> tuple[float, float]:
    model, width = model_at(lam)
    with progress_bar(None, "estimate", progress, "rows") as bar:
        pilot = _measure(model, width, balanced, _PILOT_ROWS, 0, bar)
        return _measure(model, width, balanced, _rows_for(pilot[1], error_tol or 1e-3), 1, bar)


def search(
    name: str,
    target: float,
    balanced: bool,
    error_tol: float | None,
    progress: bool | None,
    model_at: ModelAt,
) -> tuple[float, float, float]:
    """λ, with the error and its standard error on fresh rows. The root on a few rows is corrected on many."""
    from scipy.optimize import brentq

    with progress_bar(None, "search", progress, "rows") as bar:

        @functools.cache
        def pilot(lam: float) -> tuple[float, float]:
            return _measure(*model_at(lam), balanced, _PILOT_ROWS, 0, bar)

        top, spread = pilot(0.0)
        above = next((i for i, lam in enumerate(_LADDER) if pilot(lam)[0] <= target + 1e-12), None)
        if above is None or not target <= top + 4 * spread + 1e-12:
            low = min(pilot(lam)[0] for lam in _LADDER)
            raise ValueError(
                f"{name} must lie between about {low:.4g} and {top:.4g}, the range that these classes have under "
                f"this label_noise; got {target:g}"
            )
        lam, slope = 0.0, 0.0
        if above:
            lam = brentq(
                lambda lam: pilot(lam)[0] - target - 1e-12, *_LADDER[above - 1 : above + 1], rtol=1e-4
            )
            slope = (pilot(1.1 * lam)[0] - pilot(0.9 * lam)[0]) / (0.2 * lam)
        tolerance = error_tol or min(1e-3, target / 20)
        n = _rows_for(pilot(lam)[1], tolerance)
        for check in range(1, _CHECKS + 1):
            error, stderr = _measure(*model_at(lam), balanced, n, check, bar)
            if abs(error - target) + 2 * stderr <= tolerance:
                return lam, error, stderr
            if slope >= 0 or check == _CHECKS:
                break
            lam = float(np.clip(lam + (target - error) / slope, lam / 2, lam * 2))
    found = f"lam = {lam:.6g} gives {error:.6g} ± {stderr:.2g}"
    message = f"the search for a {name} of {target:g} did not converge: {found}"
    warnings.warn(f"{message}, which is the error that the problem reports", AccuracyWarning, stacklevel=4)
    return lam, error, stderr
