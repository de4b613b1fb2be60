"""Holds the methods, the kernels and a recipe to known values, under the plan that is in force."""

import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxwgks import kernels
from jaxwgks.base.lazy import jax
from jaxwgks.base.results import AccuracyWarning
from jaxwgks.cli.selfcheck.cases import CASES, GRID, INDEPENDENT, LIST, Case, list_on_a_grid
from jaxwgks.curves.calls import bayes_error
from jaxwgks.models import ClassModel
from jaxwgks.models.build import as_model
from jaxwgks.montecarlo import methods
from jaxwgks.montecarlo.engine.choice import choose_method
from jaxwgks.montecarlo.engine.estimate import estimate_error
from jaxwgks.montecarlo.engine.grid import estimate_statistic
from jaxwgks.montecarlo.engine.stopping import Goal
from jaxwgks.montecarlo.sampling.method import Method, Request
from jaxwgks.montecarlo.statistics import STATISTICS, Cost, Statistic
from jaxwgks.recipes.replay import replay

SIGMAS = 6.0  # a right device strays this far in fewer than one report in 100,000
RECIPE = Path(__file__).with_name("rows.recipe.json")
# Relative standard errors. Under the first, float32 rounding counts; a wrong value could hide behind the second.
_NARROWEST, _WIDEST = 1e-4, 0.05
# Each trial samples for under a second, and gets standard errors of about 1% or less.
_WORK, _LEAST_REPLICAS, _KERNEL_SAMPLES = 2e8, 64, 2**18


class Finding(NamedTuple):
    """Of several values, the one that is furthest off."""

    ok: bool
    value: float | None = None
    exact: float | None = None
    sigmas: float | None = None
    note: str = ""


class Trial(NamedTuple):
    subject: str
    case: str
    work: Callable[[], Finding]

    def run(self) -> Finding:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", AccuracyWarning)  # the value is judged instead
                return self.work()
        except Exception as error:  # whatever a device does belongs in the report
            return Finding(False, note=f"{type(error).__name__}: {' '.join(str(error).split()):.300}")


def trials() -> Iterator[Trial]:
    """Each is about one program, as compiling is most of the time. So a method gets the first case that it can."""
    models = [as_model(case.k, case.density, case.centers, None) for case in CASES]
    for method in methods.METHODS.values():
        fits = [pair for pair in zip(CASES, models, strict=True) if method.supports(pair[1])]
        if fits:
            yield Trial(method.name, fits[0][0].name, partial(_estimated, method, *fits[0]))
        else:
            yield Trial(method.name, "none", partial(Finding, False, note="no case has the classes it needs"))
    for case, model in zip(CASES, models, strict=True):
        if case is INDEPENDENT or case is LIST:
            method = choose_method(
                "auto", Request.at(model, 1)._replace(by_class=True), Goal(2, None, None), 1e9
            )
            yield Trial(method.name, case.name, partial(_estimated, method, case, model))
    for statistic in (*STATISTICS.values(), Cost.of([[0, 1], [3, 0]], 2)):
        if not statistic.is_error:
            yield Trial(statistic.name, LIST.name, partial(_statistic, statistic))
    yield Trial("quadrature", INDEPENDENT.name, _unsampled)
    yield Trial("kernels.log_error", GRID.name, _logarithm)
    yield Trial("kernels.smoothed_error", GRID.name, _smoothed)
    yield Trial("replay", "stored recipe", _replayed)


def _judged(value: Any, stderr: Any, exact: Any) -> Finding:
    value, stderr, exact = (np.atleast_1d(np.asarray(each, float)) for each in (value, stderr, exact))
    if not np.isfinite([value, stderr]).all():
        return Finding(False, exact=float(exact[0]), note="not a number")
    sigmas = (value - exact) / np.clip(stderr, _NARROWEST * exact, _WIDEST * exact)
    worst = np.array([value, exact, sigmas])[:, np.abs(sigmas).argmax()].tolist()
    return Finding(abs(worst[2]) <= SIGMAS, *worst)


def _estimated(method: Method, case: Case, model: ClassModel) -> Finding:
    lam = np.array(case.common + case.rare * method.reaches_rare)
    cost = method.cost(Request.at(model, lam))
    n = max(2 ** int(np.log2(np.clip(_WORK / cost, 2**16, 2**22))), _LEAST_REPLICAS * method.replica)
    setting = {"density": case.density, "centers": case.centers, "progress": False}
    found = estimate_error(lam, case.k, method=method.name, n_samples=n, **setting)
    return _judged(found.error, found.stderr, list(map(case.exact, lam)))


def _statistic(statistic: Statistic) -> Finding:
    """The statistic's own formula, summed over a fine grid in NumPy, is the truth for its mean over samples."""
    lam, setting = LIST.common[-1], {"density": LIST.density, "centers": LIST.centers}
    sample, weights = list_on_a_grid(lam)
    offset, scale = statistic.span(as_model(LIST.k, **setting, priors=None), np.array(lam))
    found = estimate_statistic(statistic, lam, LIST.k, n_samples=_KERNEL_SAMPLES, progress=False, **setting)
    return _judged(found.value, found.stderr, offset + scale * (statistic.values(sample) @ weights))


def _unsampled() -> Finding:
    """Under the GPU plan this is the compiled recursion, which the kernels run too."""
    found = bayes_error(INDEPENDENT.common, INDEPENDENT.k, density=INDEPENDENT.density, progress=False)
    return _judged(found, 0 * found, list(map(INDEPENDENT.exact, INDEPENDENT.common)))


def _on_grid(kernel: Callable[..., Any], lam: float) -> Any:
    return kernel(jax.random.key(0), lam, GRID.k, GRID.density, _KERNEL_SAMPLES, centers=GRID.centers)


def _logarithm() -> Finding:
    log_error, stderr = map(float, _on_grid(kernels.log_error, GRID.rare[0]))
    return _judged(math.exp(log_error), math.exp(log_error) * stderr, GRID.exact(GRID.rare[0]))


def _smoothed() -> Finding:
    """The kernel gives no standard error, and that of a count bounds it."""
    exact = GRID.exact(GRID.common[0])
    stderr = math.sqrt(exact * (1 - exact) / _KERNEL_SAMPLES)
    return _judged(_on_grid(kernels.smoothed_error, GRID.common[0]), stderr, exact)


def _replayed() -> Finding:
    found = replay(RECIPE, progress=False)
    labels = "same labels" if found.same_labels else "other labels"
    note = "identical" if found.identical else f"{labels}, features within {found.deviation:.1g}"
    return Finding(found.reproduced, note=note)
