"""Checks a root on samples that the search never saw, and corrects it if it fails."""

import math

from jaxwgks.base.results import statuses
from jaxwgks.curves.answers import Answer, tolerance_for
from jaxwgks.curves.search.sampled import Measured, SampledCurve
from jaxwgks.curves.solvers.solver import Root, Target, corrected, needed_samples

# The root has a standard error of a fifth of the tolerance. A check passes once its distance from the target plus
# two standard errors is within the tolerance. It starts with 40% of the root's samples, which is enough two times
# in three, and draws more until it passes or has as many.
SHARE = 5
_LOOKS = (0.4, 0.6, 1.0)
_ATTEMPTS = 3  # a right root fails one in thirty
_LEAST_SAMPLES, _LEAST_REPLICAS = 2**12, 48  # that a check's own standard error needs


def target_for(error: float, tolerance: float | None, top: float) -> Target:
    """Close to either end of the curve, a tolerance that reaches past the end would leave the root adrift."""
    tolerance = tolerance_for(error, tolerance)
    return Target(error, min(tolerance, max(top - error, tolerance) / 4) / SHARE, tolerance)


def _passes(found: Measured, target: Target) -> bool:
    return bool(
        found.resolved[0] and abs(found.error[0] - target.error) + 2 * found.stderr[0] <= target.tolerance
    )


def _measured(curve: SampledCurve, target: Target, x: float, most: int) -> tuple[Measured, int]:
    found, done = None, 0
    least = max(_LEAST_SAMPLES, _LEAST_REPLICAS * curve.chosen.replica)
    for n in sorted({curve.samples(max(least, share * most)) for share in _LOOKS}):
        more = curve.measure("check", [x], max(2, n - done))
        found, done = found.plus(more) if found else more, n
        if _passes(found, target) or found.hopeless[0]:
            break
    assert found is not None
    return found, done


def checked(curve: SampledCurve, target: Target, root: Root) -> Answer:
    n, trouble = curve.samples(needed_samples(root, target)), root.trouble
    for attempt in range(_ATTEMPTS):
        found, n = _measured(curve, target, root.x, n)
        error, stderr, converged = float(found.error[0]), float(found.stderr[0]), _passes(found, target)
        stuck = found.hopeless[0] or (2 * stderr > target.tolerance and n == curve.cap)
        if converged or trouble or stuck or attempt == _ATTEMPTS - 1:
            break
        root = corrected(curve, root, target, error, stderr, n)
        n = curve.samples(n * max(2, min(1.2 * (stderr / target.stderr) ** 2, 64)))
    spread = root.stderr if converged and not trouble else math.hypot(error - target.error, stderr)
    if not (converged or trouble):
        trouble = "try another seed"
        if n == curve.cap:
            trouble = f"raise max_samples to about {n * max(2, (stderr / target.stderr) ** 2):.1g}"
        elif found.hopeless[0] or not found.resolved[0]:
            trouble = f"{curve.chosen.name} cannot be trusted at that error"
    status = statuses(converged, found.resolved[0], not found.hopeless[0])[()]
    return Answer(
        root.x, spread / -root.slope, error, stderr, status, method=curve.chosen.name, remedy=trouble
    )
