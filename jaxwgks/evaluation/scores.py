"""Scores of predictions against the true posteriors p, gathered batch by batch.

Each is the expectation of the usual score over the label of a row, so the labels' own noise is gone.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.results import frozen
from jaxwgks.evaluation.metrics import ALPHA, Mean, Metric, exactly, metric
from jaxwgks.sampling.intervals import BoundedMean

_BINS = 20


class ErrorScores:
    """`priors` are those of the labels as delivered. A prediction of -1 is wrong for every class."""

    def __init__(self, priors: Floats) -> None:
        self._priors = priors
        self._error, self._floor, self._excess = Mean(), Mean(), Mean()
        self._missed, self._caught = Mean(), Mean()
        self._heaviest = 1 / (len(priors) * priors.min())  # a row's greatest weight in the balanced error
        self._missed_evenly, self._caught_evenly = Mean(self._heaviest), Mean(self._heaviest)
        self._residual_squares = 0.0

    def add(self, p: Floats, predicted: Integers) -> None:
        classes = np.arange(p.shape[1])
        chosen = classes == predicted[:, None]
        missed, caught = p * ~chosen, p * chosen
        # Sums of the other classes keep the digits that 1 - p would lose.
        self._error.add(missed.sum(1))
        self._floor.add((p * (classes != p.argmax(1)[:, None])).sum(1))
        self._excess.add(p.max(1) - caught.sum(1))
        self._missed.add(missed)
        self._caught.add(caught)
        weights = 1 / (len(classes) * self._priors)
        self._missed_evenly.add(missed @ weights)
        self._caught_evenly.add(caught @ weights)
        # The delta method for a mean of ratios, around the ratios so far.
        self._residual_squares += (((missed - self._ratios() * p) @ weights) ** 2).sum()

    def _ratios(self) -> Floats:
        """Over the mass seen and not the prior: then a class that is never predicted has an error of just 1."""
        mass = self._missed.total + self._caught.total
        return np.divide(self._missed.total, mass, out=np.full(len(mass), 0.5), where=mass > 0)

    def _class_errors(self) -> Metric:
        ratios, mass = self._ratios(), self._missed.total + self._caught.total
        spread = np.sqrt((1 - ratios) ** 2 * self._missed.squares + ratios**2 * self._caught.squares)
        stderr = np.maximum(spread, 1) / np.maximum(mass, 2)  # as everywhere, at least what one row could add
        return metric(ratios, stderr, *_from_both_ends(self._missed, self._caught, self._priors))

    def results(self, bayes_error: float | None) -> dict[str, Metric]:
        """With an exact `bayes_error`, the error is that plus the excess, and has no other noise."""
        excess = self._excess.result()
        if bayes_error is None:
            error, floor = self._error.result(), self._floor.result()
        else:
            value, low, high = np.minimum(bayes_error + np.array([excess.value, excess.low, excess.high]), 1)
            error, floor = metric(value, excess.stderr, low, high), exactly(bayes_error)
        stderr = np.sqrt(max(self._residual_squares, self._heaviest**2)) / self._error.n
        ends = _from_both_ends(self._missed_evenly, self._caught_evenly, 1.0)
        return {
            "error": error,
            "bayes_error": floor,
            "excess_error": excess,
            "class_errors": self._class_errors(),
            "balanced_error": metric(self._ratios().mean(), stderr, *ends),
        }


def _from_both_ends(missed: Mean, caught: Mean, whole: Any) -> tuple[Any, Any]:
    """An interval for missed/whole, where missed + caught = whole. The smaller of the two is better known."""
    (low, high), (least, most) = missed.interval(ALPHA / 2), caught.interval(ALPHA / 2)
    return np.maximum(low / whole, 1 - most / whole), np.minimum(high / whole, 1 - least / whole)


@dataclass(frozen=True, eq=False)
class Reliability:
    """The rows in bins of the model's largest probability. Bins with under two rows are left out."""

    confidence: Floats  # the mean of that probability
    accuracy: Metric  # the mean true probability of the same class
    share: Floats  # of all rows


class ProbabilityScores:
    """`lacks_class` says that the model has no probability at all for some class."""

    def __init__(self, lacks_class: bool) -> None:
        self._lacks_class = lacks_class
        limits = {"log_loss": None, "brier": 2.0}
        self._means = {
            f"{kind}{name}": Mean(most) for name, most in limits.items() for kind in ("", "bayes_", "excess_")
        }
        self._means["posterior_distance"] = Mean()
        self._bins = np.zeros((4, _BINS))

    def add(self, p: Floats, log_p: Floats, q: Floats, eps: float) -> None:
        """The model's probabilities q were computed at the precision `eps`."""
        with np.errstate(divide="ignore"):
            log_q = np.log(q)
        # 1 - sigmoid(40) is 0 in float64. Where the truth is negligible too, a zero is rounding, not a claim.
        log_q = np.where((q == 0) & (p < np.sqrt(eps)), np.minimum(log_p, np.log(eps)), log_q)
        log_p, log_q = (np.where(p > 0, logs, 0) for logs in (log_p, log_q))
        entropy, divergence = -(p * log_p).sum(1), np.maximum((p * (log_p - log_q)).sum(1), 0)
        if self._lacks_class:
            divergence = np.full(len(p), np.inf)
        impurity, squared = (p * (1 - p)).sum(1), ((q - p) ** 2).sum(1)
        for name, floor, excess in (("log_loss", entropy, divergence), ("brier", impurity, squared)):
            for kind, values in (("", floor + excess), ("bayes_", floor), ("excess_", excess)):
                self._means[kind + name].add(values)
        self._means["posterior_distance"].add(np.abs(q - p).sum(1) / 2)

        confidence, truth = q.max(1), p[np.arange(len(p)), q.argmax(1)]
        # Shares of votes lie on the bins' edges, and rounding must not split one between two bins.
        bins = np.minimum((confidence * _BINS + 1e-6).astype(int), _BINS - 1)
        self._bins += [np.bincount(bins, w, _BINS) for w in (None, confidence, truth, truth * truth)]

    def results(self) -> dict[str, Any]:
        counts, confidence, totals, squares = self._bins[:, self._bins[0] > 1]
        means = [BoundedMean(a, b, int(n)) for a, b, n in zip(totals, squares, counts, strict=True)]
        columns = np.reshape([(mean.mean, mean.stderr, *mean.interval(ALPHA)) for mean in means], (-1, 4)).T
        bins = Reliability(
            frozen(confidence / counts), metric(*columns), frozen(counts / self._bins[0].sum())
        )
        return {**{name: mean.result() for name, mean in self._means.items()}, "reliability": bins}
