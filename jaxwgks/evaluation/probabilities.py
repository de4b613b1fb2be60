"""Scores of a model's probabilities q against the true posteriors p, gathered batch by batch."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.results import frozen
from jaxwgks.evaluation.metrics import Loss, Mean, Metric, bounded, max_influence, metric
from jaxwgks.evaluation.rows import ScoredRows, Truth

_BINS = 20  # Bins of width 0.05 show a trend, and each still holds many rows.


@dataclass(frozen=True, eq=False)
class Reliability:
    """The rows in bins of the model's largest probability. Bins with under two rows are left out.

    Attributes:
        confidence: for each bin, the mean of that probability.
        accuracy: the mean true probability of the same class.
        share: the bin's share of the population.
    """

    confidence: Floats
    accuracy: Metric
    share: Floats


class Calibration:
    """Accumulates the model's confidence and its true accuracy, in bins of the confidence."""

    def __init__(self, max_weight: float) -> None:
        self._max_weight, self._counts = max_weight, np.zeros(_BINS, np.int64)
        self._accuracy, self._gap = Mean(max_weight, groups=_BINS), Mean(max_weight, least=-1.0, groups=_BINS)

    def add(self, truth: Truth, q: Floats) -> None:
        confidence, accuracy = q.max(1), truth.p[np.arange(len(q)), q.argmax(1)]
        # Shares of votes lie on the bins' edges, and rounding must not split one between two bins.
        bins = np.minimum((confidence * _BINS + 1e-6).astype(int), _BINS - 1)
        self._counts += np.bincount(bins, minlength=_BINS)
        self._accuracy.add(accuracy, truth.weights, bins)
        self._gap.add(confidence - accuracy, truth.weights, bins)

    def reliability(self) -> Reliability:
        kept, found, mass = self._counts > 1, self._accuracy.result(), self._accuracy.mass
        accuracy = metric(*(field[kept] for field in (found.value, found.stderr, found.low, found.high)))
        return Reliability(
            frozen(accuracy.value + self._gap.value[kept]), accuracy, frozen(mass[kept] / mass.sum())
        )

    def error(self) -> Metric:
        """Returns the expected calibration error: the mean gap between confidence and accuracy."""
        gaps, total = self._gap, self._gap.mass.sum()
        value = np.abs(gaps.value) @ gaps.mass / total
        variance = gaps.squares_around(np.copysign(value, gaps.value)).sum() / total**2
        found = bounded(value, variance, 2 * max_influence(self._max_weight, total), gaps.n)
        # Noise in a bin adds to the size of its gap, on average by no more than its standard error.
        bias = np.sqrt(gaps.squares_around(0.0)).sum() / total
        return metric(found.value, found.stderr, max(found.low - bias, 0), found.high)


def checked_clip(clip: Any, k: int) -> float:
    least = checks.scalar("clip", clip)
    if not 0 < least < 1 / k:
        raise ValueError(f"clip must lie in (0, {1 / k:.6g}) for {k} classes, such as 1e-15; got {least:g}")
    return least


class Probabilities:
    """Accumulates the log loss, the Brier score, the distance to the truth and the calibration."""

    def __init__(self, rows: ScoredRows, clip: float | None) -> None:
        max_weight, self._k, self._clip = rows.max_weight.max(), rows.problem.k, clip
        most = None if clip is None else math.log1p(self._k * clip) - math.log(clip)
        self._log_loss, self._brier = Loss("log_loss", max_weight, most), Loss("brier", max_weight, 2.0)
        self._distance, self._calibration = Mean(max_weight), Calibration(max_weight)

    def add(self, truth: Truth, given: NDArray[Any], columns: Integers) -> Floats:
        """Adds a batch, and returns q in the order of the classes. `columns` has the class of each given column."""
        _, p, weights = truth
        q = np.zeros(p.shape)
        q[:, columns] = given
        q /= q.sum(1, keepdims=True)
        eps = float(np.finfo(given.dtype if given.dtype.kind == "f" else float).eps)
        log_p, log_q = (np.where(p > 0, logs, 0) for logs in (truth.log_p, self._logarithm(q, truth, eps)))
        divergence = np.maximum((p * (log_p - log_q)).sum(1), 0)
        if len(columns) < self._k and self._clip is None:
            divergence = np.full(len(p), np.inf)
        self._log_loss.add(-(p * log_p).sum(1), divergence, weights)
        self._brier.add((p * (1 - p)).sum(1), ((q - p) ** 2).sum(1), weights)
        self._distance.add(np.abs(q - p).sum(1) / 2, weights)
        self._calibration.add(truth, q)
        return q

    def _logarithm(self, q: Floats, truth: Truth, eps: float) -> Floats:
        """Returns log q, for probabilities that the model computed at the precision `eps`."""
        if self._clip is not None:
            q = q.clip(self._clip, 1 - self._clip)
            return np.log(q / q.sum(1, keepdims=True))
        with np.errstate(divide="ignore"):
            log_q = np.log(q)
        # 1 - sigmoid(40) is 0 in float64. Where the truth is negligible too, a zero is rounding, not a claim.
        return np.where((q == 0) & (truth.p < math.sqrt(eps)), np.minimum(truth.log_p, math.log(eps)), log_q)

    def results(self) -> dict[str, Any]:
        return {
            **self._log_loss.results(),
            **self._brier.results(),
            "posterior_distance": self._distance.result(),
            "reliability": self._calibration.reliability(),
            "ece": self._calibration.error(),
        }
