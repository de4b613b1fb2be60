"""The edge length for any classes: exact, by quadrature, or by Monte Carlo with a check on fresh samples."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, runtime, seeds
from jaxwgks.base.results import frozen
from jaxwgks.curves.answers import Answer, Step, warn_of, warn_of_wide_tolerance
from jaxwgks.curves.curve import Curve
from jaxwgks.curves.search.gradient import Searched
from jaxwgks.curves.search.passes import opened_passes
from jaxwgks.curves.search.solution import Solution
from jaxwgks.curves.search.target import search
from jaxwgks.curves.solvers import SOLVERS
from jaxwgks.curves.solvers.descent import check_optimizer
from jaxwgks.io.atomic import PathLike
from jaxwgks.models import ClassModel
from jaxwgks.models.build import Centers
from jaxwgks.montecarlo.engine.checkpoint import Checkpoint
from jaxwgks.montecarlo.methods import METHODS


def solve_edge_length(
    error: ArrayLike,
    k: ArrayLike,
    *,
    density: Any = None,
    solver: str = "auto",
    method: str = "auto",
    points: str = "sobol",
    error_tol: float | None = None,
    optimizer: Any = None,
    max_samples: float | None = None,
    seed: seeds.Seed = 0,
    centers: Centers = None,
    priors: ArrayLike | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Solution:
    """Finds the edge length at which the classes have a given Bayes error.

    Args:
        error: the target, from 0 up to the error at λ = 0.
        k: the number of classes, which broadcasts against `error`.
        solver: `auto` draws no samples where `edge_length` serves the classes and no method is named.
            Otherwise it is `multisection`, which finds the first crossing on a grid of 16 points to each doubling of λ.
            `gradient` descends with optax from a grid of one point to each doubling, and may find a
            later crossing; it does not reach rare errors.
        error_tol: the absolute tolerance on the error; by default min(1e-3, error / 20).
        optimizer: an optax optimiser for the descent, which acts on log λ.
        max_samples: the most samples in one pass; by default about ten minutes' work for one CPU core, times
            the devices or GPU multiprocessors. A long search that would need far more is refused.
        checkpoint: a file in which the search saves itself every few seconds. The same call continues from it.
        density, centers, priors, method, points, seed, progress: as in `estimate_error`.

    Returns:
        The solution. A target that fails its check gives an `AccuracyWarning`, and so does a second crossing.
    """
    checks.choice("solver", solver, ["auto", *SOLVERS])
    checks.choice("method", method, ["auto", *METHODS])
    checks.kind_of_points(points)
    check_optimizer(optimizer)
    if optimizer is not None and solver not in ("auto", "gradient"):
        raise ValueError(f"{solver} takes no optimizer; use solver 'gradient' or 'auto'")
    if (solver == "gradient" or optimizer is not None) and method != "auto" and METHODS[method].reaches_rare:
        raise ValueError(f"the descent cannot use method {method}; leave out solver and optimizer")
    tolerance = None if error_tol is None else checks.positive("error_tol", error_tol)
    cap = None if max_samples is None else checks.count("max_samples", max_samples, 2)
    seed, given = seeds.as_integer(seed), checks.classes(k)
    curve = Curve.of(given, density, centers, priors)
    targets, ks = checks.error_cells(error, given, checks.priors(priors, given))
    if not ks.size:
        raise ValueError("there is no target; give at least one error and one k")
    warn_of_wide_tolerance(tolerance, targets.min())

    history: list[Step] = []
    options: dict[str, Any] = {"solver": solver, "error_tol": tolerance, "max_samples": cap, "method": method}
    options["optimizer"] = optimizer is not None
    saved = None
    if checkpoint is not None:
        saved = Checkpoint(
            checkpoint,
            "search",
            seed,
            method,
            ks,
            targets,
            curve.model_for(int(ks.max())),
            options,
            points=points,
        )
    with opened_passes(seed, points, saved, progress) as passes:

        def sampled(model: ClassModel, left: list[float]) -> list[Answer]:
            return search(model, left, tolerance, passes, history, method, solver, optimizer, cap)

        sample = (solver, method, optimizer) != ("auto", "auto", None)
        answers = curve.solve(targets, ks, tolerance, sampled, history, sample=sample)
    for (target, count), answer in answers.items():
        warn_of(answer, target, count)
    cells = [answers[cell] for cell in zip(targets.flat, ks.flat, strict=True)]

    def field(name: str, kind: type = float) -> Any:
        return frozen(np.array([getattr(cell, name) for cell in cells], kind).reshape(ks.shape))

    def names(name: str) -> str:
        return "+".join(sorted({getattr(cell, name) for cell in cells} - {""})) or "none"

    given_centers: Any = centers
    return Solution(
        lam=field("x"),
        lam_stderr=field("x_stderr"),
        error=field("error"),
        error_stderr=field("error_stderr"),
        converged=field("converged", bool),
        other_crossings=field("other_crossings", bool),
        target=frozen(targets.copy()),
        solver=names("solver"),
        method=names("method"),
        device=runtime.device_name(shared=any(step.n_samples for step in history)),
        history=tuple(history),
        status=field("status", object),
        _searched=Searched(
            curve.model_for,
            ks,
            seed,
            passes.points,
            isinstance(density, list | tuple),
            np.shape(given_centers),
            np.iscomplexobj(given_centers),
        ),
    )
