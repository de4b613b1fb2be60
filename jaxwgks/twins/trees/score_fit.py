"""Fits p(y | x): linear classifiers and boosted trees, stacked by their likelihood on held-out rows."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.extras import import_extra
from jaxwgks.twins.disclosure import varies_in_enough_rows
from jaxwgks.twins.folds import Folds
from jaxwgks.twins.model import log_softmax
from jaxwgks.twins.trees.boosting import fit_booster, held_out_logits
from jaxwgks.twins.trees.model import Scores
from jaxwgks.twins.trees.terms import Terms, read_terms, standardised_numbers
from jaxwgks.twins.trees.tree import ticks_of

_LDA_RIDGE = (
    1e-4  # Far less than what a column without a relation has of its own, and enough to invert a copy.
)
_WEIGHT_PENALTY = 0.1  # This keeps the weights finite where the held-out classes are separable.
_SIGNIFICANCE = 0.005  # Labels that are pure noise get a score no more often than this.

Linear = Callable[[Floats, Integers, Floats], tuple[Floats, Floats]]


def _logistic(x: Floats, labels: Integers, priors: Floats) -> tuple[Floats, Floats]:
    """Returns the (k, terms) slopes and the (k,) intercepts of the logits, from (terms, rows)."""
    with warnings.catch_warnings():  # A score short of its optimum gives an exact posterior all the same.
        warnings.simplefilter("ignore", import_extra("sklearn.exceptions", "study").ConvergenceWarning)
        model = (
            import_extra("sklearn.linear_model", "study").LogisticRegression(max_iter=100).fit(x.T, labels)
        )
    slopes, intercepts = np.zeros((len(priors), len(x))), np.zeros(len(priors))
    slopes[-len(model.coef_) :], intercepts[-len(model.coef_) :] = model.coef_, model.intercept_
    return slopes, intercepts


def _discriminant(x: Floats, labels: Integers, priors: Floats) -> tuple[Floats, Floats]:
    """The same for LDA, which finds the difference of two nearly equal columns where a penalty would shrink it."""
    means = np.array([x[:, labels == c].mean(1) for c in range(len(priors))])
    within, middle = x - means[labels].T, priors @ means
    slopes = np.linalg.solve(
        within @ within.T / len(labels) + _LDA_RIDGE * np.eye(len(x)), (means - middle).T
    ).T
    return slopes, np.log(priors) - (slopes * (means + middle)).sum(1) / 2


# Each linear classifier, and whether it reads numbers as normal scores (0) or standardised (1).
_LINEAR: tuple[tuple[Linear, int], ...] = ((_logistic, 0), (_logistic, 1), (_discriminant, 1))


def _stacked(evidence: Floats, labels: Integers, priors: Floats) -> Floats:
    """Returns non-negative weights for the (classifiers, k, rows) held-out evidence, by its likelihood.

    All are 0 unless a likelihood-ratio test finds the gain over the priors alone to be real.
    """
    from scipy.optimize import minimize
    from scipy.special import chdtri

    count, own = len(evidence), (labels, np.arange(len(labels)))
    # A classifier that is far too sure of itself needs a tiny weight, which the search could not resolve.
    units = 1 / evidence.std(1).mean(1).clip(1)

    def loss(point: Floats) -> tuple[float, Floats]:
        log_p = log_softmax(np.tensordot(point * units, evidence, 1) + np.log(priors)[:, None])
        residuals = np.exp(log_p)
        residuals[own] -= 1
        penalty = _WEIGHT_PENALTY * point * units
        gradient = evidence.reshape(count, -1) @ residuals.ravel() + penalty
        return float(penalty @ (point * units) / 2 - log_p[own].sum()), gradient * units

    found = minimize(loss, np.full(count, 1 / count), jac=True, bounds=[(0, None)] * count, method="L-BFGS-B")
    # The linear classifiers are so alike that they count as one.
    is_real = 2 * (loss(np.zeros(count))[0] - found.fun) > chdtri(2, _SIGNIFICANCE)
    return np.asarray(found.x * units * is_real)


def fit_scores(
    terms: Terms, cells: Floats, folds: Folds, described: Integers, seed: int, advance: Callable[[], Any]
) -> tuple[Scores, Floats]:
    """Returns the scores, and the (k, rows) posteriors of the held-out rows, from the cells of `folds.rows`.

    It calls `advance` three times.
    """
    labels, priors = folds.labels, np.bincount(folds.labels) / len(folds.labels)
    both, is_number = (
        np.array([read_terms(terms, cells)] * 2),
        np.zeros(sum(own.width for own in terms), bool),
    )
    for place, numbers in standardised_numbers(terms, cells):
        both[1, place], is_number[place] = numbers, True
    slopes, intercepts = np.zeros((2, len(priors), len(is_number))), np.zeros(len(priors))
    log_priors, usable = np.log(priors)[:, None], varies_in_enough_rows(both[0])
    ticks, x = ticks_of(both[0]) * usable[:, None], both[:, usable]
    if len(priors) < 2 or not usable.any():
        booster = fit_booster(ticks, labels, priors, 0, 0.0, seed)
        return Scores(described, priors, slopes, intercepts, booster), np.repeat(
            priors[:, None], len(folds.truth), 1
        )

    def linear_logits(fit: Linear, form: int, fold: Any) -> Floats:
        own, offsets = fit(x[form][:, ~fold], labels[~fold], priors)
        return np.asarray(own @ x[form][:, fold] + offsets[:, None])

    logits = [np.hstack([linear_logits(*each, fold) for fold in folds.held_out]) for each in _LINEAR]
    advance()
    rounds, boosted = held_out_logits(ticks, labels, priors, folds.held_out, seed)
    advance()
    evidence = np.array([*logits, boosted]) - log_priors
    weights = _stacked(evidence, folds.truth, priors)
    for weight, (fit, form) in zip(weights, _LINEAR, strict=False):
        if weight:
            own, offsets = fit(x[form], labels, priors)
            slopes[form][:, usable] += weight * own
            intercepts += weight * (offsets - np.log(priors))
    slopes[0] += slopes[1] * ~is_number  # An indicator is the same in both forms.
    slopes[1] *= is_number
    booster = fit_booster(ticks, labels, priors, rounds, weights[-1], seed)
    advance()
    held_out = np.exp(log_softmax(np.tensordot(weights, evidence, 1) + log_priors))
    return Scores(described, priors, slopes, intercepts, booster), held_out
