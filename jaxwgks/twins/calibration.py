"""The intercepts that keep the priors at any λ, and the Bayes error and the information that result.

All are means over a *reference sample*: fixed rows of p(x), of which only the scores are kept. Scores and
probabilities have the shape (k, rows) here, since NumPy reduces a short first axis much faster than a short last one.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.base.results import warn
from jaxwgks.curves.answers import ERROR_TOLERANCE, tolerance_for
from jaxwgks.data.difficulty import warn_if_next_to_chance
from jaxwgks.data.source import Measurement
from jaxwgks.special.roots import first_crossing
from jaxwgks.twins.model import TableModel, log_softmax

_BLOCK_ROWS = 2**13  # This many rows hide NumPy's cost for each call, and still stay in the cache.
_FIRST_ROWS = 2**17  # These give a typical error a standard error of 4e-4.
_MOST_SCORES = 2**23  # The sample stops growing here, since a search holds about eight arrays of this size.


_PRIOR_TOLERANCE = 0.02  # The sample grows until a rare class's share has this relative standard error.
_LARGEST_LAM = 4.0**8  # Scores are log odds, so only ties are still in doubt here.
# The intercepts give the priors this closely on the sample, which is far below its own noise.
_BALANCE = 1e-7
_MATCHING_ROWS = 2**14  # These give an error to 0.001, which is finer than held-out real rows do.
_MOST_FACTOR = (
    4.0  # A fit that needs its scores scaled by more than this is simply poor, and its report says so.
)


class Calibration(NamedTuple):
    """The posterior is softmax(lam·score + intercepts).

    Attributes:
        lam: 0 is chance, and 1 is the fit.
        intercepts: (k,).
        priors: (k,), the classes' shares that the intercepts give on the reference sample.
        priors_stderr: (k,), how far the true shares may lie from those.
    """

    lam: float
    intercepts: Floats
    priors: Floats
    priors_stderr: Floats

    def logits(self, scores: Floats) -> Floats:
        return self.lam * scores + self.intercepts[:, None]


class Reference:
    """The scores of the reference sample, which grows on demand and always begins with the same rows."""

    def __init__(self, model: TableModel, progress: bool | None) -> None:
        self._model, self._progress = model, progress
        self._drawn = np.empty((model.k, 0))
        self.most_rows = max(2**15, _MOST_SCORES // model.k)  # Many classes still need rows of each.
        self.first_rows = min(_FIRST_ROWS, self.most_rows)

    def scores(self, n: int) -> Floats:
        """Returns the (k, n) scores of the first n rows."""
        drawn = self._drawn
        if n > drawn.shape[1]:
            checks.fits_memory(f"the scores of {n:,} rows in {len(drawn):,} classes", 64 * n * len(drawn))
            blocks = [drawn]
            with progress_bar(n - drawn.shape[1], "calibrating", self._progress, "rows") as bar:
                for first in range(drawn.shape[1], n, _BLOCK_ROWS):
                    uniforms = HostRandom(first, "reference").uniform((self._model.n_uniforms, _BLOCK_ROWS))
                    blocks.append(self._model.draw(uniforms)[1])
                    bar.update(_BLOCK_ROWS)
            self._drawn = drawn = np.concatenate(blocks, axis=1)
        return drawn[:, :n]

    def scaled(self, model: TableModel, factor: float) -> "Reference":
        """Returns the sample of a model that differs only by this factor on its scores, without drawing it again."""
        result = Reference(model, self._progress)
        result._drawn = factor * self._drawn
        return result

    def rows_needed(self, n: int, excess: float) -> int:
        """Returns the rows for a standard error that is `excess` times too large on n rows, with a fifth to spare."""
        return n if excess <= 1 else min(self.most_rows, math.ceil(1.2 * n * excess**2))


def _calibrated(scores: Floats, lam: float, priors: Floats, near: Calibration | None) -> Calibration:
    """Solves for the intercepts, which minimise a convex function whose gradient is the mean posterior less the
    priors.
    """
    from scipy.optimize import minimize

    n, scaled = scores.shape[1], lam * scores
    latest: dict[str, Floats] = {}

    def posteriors(intercepts: Floats) -> tuple[float, Floats]:
        logits = scaled + intercepts[:, None]
        top = logits.max(0)
        p = np.exp(logits - top, out=logits)
        total = p.sum(0)
        latest.update(intercepts=intercepts.copy(), p=np.divide(p, total, out=p))
        return float((top + np.log(total)).mean()), p

    def posteriors_at(intercepts: Floats) -> Floats:
        return latest["p"] if np.array_equal(intercepts, latest["intercepts"]) else posteriors(intercepts)[1]

    # Adding one number to every intercept changes nothing, so a penalty on their sum picks one solution.
    def objective(intercepts: Floats) -> tuple[float, Floats]:
        normaliser, p = posteriors(intercepts)
        drift = intercepts.sum()
        return float(normaliser - priors @ intercepts + drift**2 / 2), p.mean(1) - priors + drift

    def hessian(intercepts: Floats) -> Floats:
        p = posteriors_at(intercepts)
        return np.asarray(np.diag(p.mean(1)) - p @ p.T / n + 1)

    slope = -scores.mean(1) if near is None or not near.lam else (near.intercepts - np.log(priors)) / near.lam
    start = np.log(priors) + lam * slope
    options = {"gtol": _BALANCE, "initial_trust_radius": 1 + lam / 8, "max_trust_radius": 1000 * (1 + lam)}
    found = minimize(
        objective, start - start.mean(), jac=True, hess=hessian, method="trust-exact", options=options
    )
    p = posteriors_at(found.x)
    # Whatever imbalance the optimiser left counts as uncertainty too.
    stderr = np.hypot(p.std(1) / math.sqrt(n), p.mean(1) - priors)
    return Calibration(float(lam), found.x, priors, stderr)


class LabelModel(NamedTuple):
    """How the delivered labels come about.

    Attributes:
        calibration: of the clean classes in their fitted shares.
        priors: (k,), the shares that the classes are drawn in. Each class keeps its distribution.
        transitions: (k, k), the chance that class c gets the label j.
    """

    calibration: Calibration
    priors: Floats
    transitions: Floats

    @property
    def weights(self) -> Floats:
        """How much more often than in the fit each class is drawn."""
        return self.priors / self.calibration.priors

    def _mean(self, scores: Floats, value_of: Callable[[Floats], Floats]) -> Measurement:
        """Returns the mean of a quantity over rows and their clean classes.

        `value_of` takes the posteriors of the delivered labels, and gives the quantity for each class and row.
        """
        mass = np.exp(log_softmax(self.calibration.logits(scores))) * self.weights[:, None]
        values = value_of(self.transitions.T @ mass / mass.sum(0))
        total, of_class = mass.sum(), (mass * values).sum(1)
        mean, class_means = of_class.sum() / total, of_class / mass.sum(1).clip(np.finfo(float).tiny)
        # The delta method, for independent labels and for exact class counts. The estimate serves both.
        influences = ((mass * (values - centre)).sum(0) for centre in (mean, class_means[:, None]))
        return Measurement(float(mean), max(float(np.linalg.norm(each) / total) for each in influences))

    def error(self, scores: Floats) -> Measurement:
        return self._mean(scores, lambda p: (1 - self.transitions)[:, p.argmax(0)])

    def information(self, scores: Floats) -> Measurement:
        """Estimates I(X; Y) in nats, as the mean of log p(y | x) - log p(y)."""
        tiny, shares = np.finfo(float).tiny, self.priors @ self.transitions
        log_shares = np.log(shares.clip(tiny))[:, None]
        found = self._mean(scores, lambda p: self.transitions @ (np.log(p.clip(tiny)) - log_shares))
        return found._replace(value=max(found.value, 0.0))


def estimated(reference: Reference, statistic: Callable[[Floats], Measurement]) -> Measurement:
    """Returns the statistic on enough of the reference sample for two standard errors to fit the tolerance."""
    n = reference.first_rows
    pilot = statistic(reference.scores(n))
    if not reference.scores(n).any():  # Every row has the same posterior, so only rounding is left.
        return pilot._replace(stderr=0.0)
    needed = reference.rows_needed(n, 2 * pilot.stderr / ERROR_TOLERANCE)
    return pilot if needed == n else statistic(reference.scores(needed))


def _prior_excess(calibration: Calibration) -> float:
    return float((calibration.priors_stderr / calibration.priors).max() / _PRIOR_TOLERANCE)


def calibrate(reference: Reference, lam: float, priors: Floats) -> Calibration:
    n = reference.first_rows
    pilot = _calibrated(reference.scores(n), lam, priors, None)
    needed = reference.rows_needed(n, _prior_excess(pilot))
    return pilot if needed == n else _calibrated(reference.scores(needed), lam, priors, pilot)


def _search(
    scores: Floats, target: float, start: LabelModel, chance: float
) -> tuple[LabelModel, Measurement]:
    """Returns the label model at the λ where these scores give the target, and its error."""
    tried: dict[float, tuple[LabelModel, Measurement]] = {}

    def at(lam: float) -> tuple[LabelModel, Measurement]:
        if lam not in tried:
            nearest = min(tried, key=lambda other: abs(other - lam) / (other + lam), default=None)
            near = (start if nearest is None else tried[nearest][0]).calibration
            label_model = start._replace(calibration=_calibrated(scores, lam, start.priors, near))
            tried[lam] = label_model, label_model.error(scores)
        return tried[lam]

    def gap(lam: Floats) -> float:
        error = at(float(lam))[1].value
        if error > target and lam >= _LARGEST_LAM:
            floor = min(each.value for _, each in tried.values())
            raise ValueError(
                f"bayes_error must lie between about {floor:.3g} and {chance:.6g} for this table; got {target:g}. "
                "Label noise, rows with equal scores, or the size of the reference sample set that floor"
            )
        return error - target

    # A hundredth of the tolerance is far finer than the sample's own noise.
    close = min(tolerance_for(target), chance - target) / 100
    return at(
        float(first_crossing(gap, np.float64(start.calibration.lam), close, gap_at_zero=chance - target))
    )


def factor_towards(reference: Reference, priors: Floats, held_out: Measurement) -> float:
    """Returns the factor on the scores, nearest to 1, that puts the Bayes error within a standard error of `held_out`.

    Made rows fill some of the space between tight clusters of real ones, and so more of them lie in doubt.
    """
    scores, chance = reference.scores(_MATCHING_ROWS), 1 - float(priors.max())

    def at(factor: float) -> LabelModel:
        return LabelModel(_calibrated(scores, factor, priors, None), priors, np.eye(len(priors)))

    error = (fit := at(1.0)).error(scores).value
    target = float(np.clip(error, held_out.value - held_out.stderr, held_out.value + held_out.stderr))
    if target == error or not scores.any():
        return 1.0
    furthest = _MOST_FACTOR if target < error else 1 / _MOST_FACTOR
    if (at(furthest).error(scores).value - target) * (error - target) >= 0:
        return furthest
    return _search(scores, target, fit, chance)[0].calibration.lam


def calibrate_to(reference: Reference, target: float, fit: LabelModel) -> tuple[LabelModel, Measurement]:
    """Returns the label model whose Bayes error is the target, and that error as it was measured. `fit` has λ = 1."""
    chance, n = 1 - float((fit.priors @ fit.transitions).max()), reference.first_rows
    at_chance, most = checks.chance_margins(chance, float(np.finfo(float).eps))
    if not 0 < target <= most:
        raise ValueError(f"bayes_error must lie in (0, {chance:.12g}] for these priors; got {target:g}")
    warn_if_next_to_chance(target, target, chance, chance)
    if target >= at_chance:
        calibration = Calibration(0.0, np.log(fit.priors), fit.priors, np.zeros(len(fit.priors)))
        return fit._replace(calibration=calibration), Measurement(chance, 0.0)
    if not reference.scores(n).any():
        raise ValueError(
            f"bayes_error can only be {chance:.12g}, which is chance: on held-out rows the features say nothing "
            f"about the label, and the fit invents no signal; got {target:g}"
        )
    tolerance = tolerance_for(target)
    found, error = _search(reference.scores(n), target, fit, chance)
    needed = reference.rows_needed(n, max(2 * error.stderr / tolerance, _prior_excess(found.calibration)))
    if needed > n:
        found, error = _search(reference.scores(needed), target, found, chance)
    if needed == reference.most_rows and 2 * error.stderr > tolerance:
        warn(
            f"the Bayes error is known only as {error.value:.3g} ± {error.stderr:.2g}, since the reference sample "
            f"stops at {needed:,} rows"
        )
    return found, error
