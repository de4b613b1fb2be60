"""Ridge regressions that choose their own penalty, by leaving out each row in turn."""

from typing import NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.twins.disclosure import varies_in_enough_rows

_PENALTIES = np.logspace(-2, 5, 15)  # In rows, for inputs of about unit variance.
# A class gets slopes of its own only with this many rows, in all and for each input. Fewer would be remembered.
_LEAST_CLASS_ROWS, _CLASS_ROWS_AN_INPUT = 40, 3


class Regression(NamedTuple):
    """`slopes` and `classes` are as in `Predictor`. The (outputs, rows) `residuals` leave each row out in turn."""

    slopes: Floats
    classes: Integers
    predictions: Floats
    residuals: Floats


def most_related(x: Floats, targets: Floats, count: int) -> Integers:
    """Returns the places of at most `count` (inputs, rows) that correlate most with the targets, and may be read."""
    variances = np.einsum("ij,ij->i", x, x) - x.sum(1) ** 2 / x.shape[1]
    strengths = ((x @ (targets.T - targets.mean(1))) ** 2).sum(1) / variances.clip(1e-9)
    chosen = np.sort(np.argsort(-strengths, kind="stable")[:count])
    return chosen[varies_in_enough_rows(x[chosen])]


def _ridge(x: Floats, targets: Floats) -> tuple[Floats, Floats] | None:
    """Returns the (outputs, inputs + 1) slopes and the left-out residuals, or None if no slope helps."""
    middle, level = x.mean(1, keepdims=True), targets.mean(1, keepdims=True)
    centred, wanted = (x - middle) * varies_in_enough_rows(x)[:, None], targets - level
    sizes, axes = np.linalg.eigh(centred @ centred.T)
    turned = axes.T @ centred
    weights, moments = 1 / (sizes.clip(0) + _PENALTIES[:, None]), wanted @ turned.T
    fitted = (weights[:, None] * moments) @ turned
    residuals = (wanted - fitted) / (1 - weights @ turned**2)[:, None]
    losses = (residuals**2).sum(1)
    best = int(losses.sum(1).argmin())
    gains = (wanted**2).sum(0) - losses[best]
    if gains.sum() <= gains.std() * np.sqrt(len(gains)):  # The gain is within its own standard error.
        return None
    slopes = weights[best] * moments @ axes.T
    return np.hstack([slopes, level - slopes @ middle]), residuals[best]


def regression(x: Floats, targets: Floats, classes: Integers) -> Regression:
    """Regresses centred (outputs, rows) targets on (inputs, rows), and then what is left within each large class."""
    shared, residuals = _ridge(x, targets) or (np.zeros((len(targets), len(x) + 1)), targets.copy())
    slopes, own_classes, sizes = [shared], [], np.bincount(classes)
    predictions = shared[:, :-1] @ x + shared[:, -1:]
    for c in np.flatnonzero(
        (sizes >= max(_LEAST_CLASS_ROWS, _CLASS_ROWS_AN_INPUT * len(x))) & (sizes < len(classes))
    ):
        own = x[:, classes == c]
        left = (targets - predictions)[:, classes == c]
        if found := _ridge(own, left):
            slopes.append(found[0])
            own_classes.append(c)
            predictions[:, classes == c] += found[0][:, :-1] @ own + found[0][:, -1:]
            # The shared slopes saw each row too, and so the part of its residual that they hid is added again.
            residuals[:, classes == c] += found[1] - left
    return Regression(np.array(slopes), np.array(own_classes, np.int64), predictions, residuals)
