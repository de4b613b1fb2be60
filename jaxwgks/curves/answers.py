"""What a search finds for one target, and what it tells the user."""

from typing import NamedTuple

from jaxwgks.base.results import Status, warn

ERROR_TOLERANCE = 1e-3  # by default, which is less than a test set of 100,000 rows can tell


class Answer(NamedTuple):
    x: float  # the edge length, or any other parameter
    x_stderr: float
    error: float
    error_stderr: float
    status: Status = Status.CONVERGED
    other_crossings: bool = False
    solver: str = ""
    method: str = ""
    remedy: str = ""  # if it did not converge

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED


class Step(NamedTuple):
    """One look at the curve."""

    stage: str  # grid, descent, refine or check
    k: int
    lam: float  # the edge length, or in `solve_parameter` the parameter
    error: float  # smoothed, in the descent
    stderr: float
    n_samples: int


class AboveTop(ValueError):
    """The target is above the error at λ = 0. The arguments are the target, that error and its standard error."""

    def __str__(self) -> str:
        target, top, stderr = self.args
        shown = f"{top:.4g} ± {stderr:.1g}" if stderr else f"{top:.6g}"
        return (
            f"error must lie in (0, {shown}]: the densities differ, so that is their error at lam = 0; "
            f"got {target:g}"
        )


def tolerance_for(target: float, given: float | None = None) -> float:
    """Returns by how much an error may miss its target: what was given, but never over half of the target."""
    return min(given or min(ERROR_TOLERANCE, target / 20), target / 2)


def warn_of_wide_tolerance(tolerance: float | None, target: float) -> None:
    if tolerance and tolerance >= target:
        warn(
            f"error_tol = {tolerance:g} is as wide as the target {target:g}, and is absolute; the search "
            "holds the error to half of the target instead. Leave it out for a twentieth"
        )


def warn_of_other_crossings(target: float, k: float, lam: float) -> None:
    warn(
        f"the curve is not monotone: for an error of {target:g} at k = {k:.0f} there are more edge lengths than "
        f"{lam:.6g}"
    )


def warn_of(answer: Answer, target: float, k: float, name: str = "lam") -> None:
    if not answer.converged:
        warn(
            f"the search for an error of {target:g} at k = {k:.0f} did not converge: {name} = {answer.x:.6g} gives "
            f"{answer.error:.6g} ± {answer.error_stderr:.2g}; {answer.remedy}"
        )
    if answer.other_crossings:
        warn_of_other_crossings(target, k, answer.x)
