"""Tells when a warp has left a linear classifier as good as the best."""

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.base.results import warn
from jaxwgks.data.dataset import Model
from jaxwgks.data.posterior import over_rows, scores_in_numpy
from jaxwgks.data.rows import Draw
from jaxwgks.models.model import log_total
from jaxwgks.transforms.maps import Waves

_ROWS = 2048  # This many rows resolve an excess of 1% of the Bayes error.
_MOST_WEIGHTS = 64  # A logistic regression with more weights would noticeably slow the making of a problem.
_STEPS = 12  # Newton's method has converged by then.
_NEGLIGIBLE = 0.01  # An excess below this share of the Bayes error counts as optimal.


def _linear_rule(x: Floats, p: Floats) -> Floats:
    """Returns the scores of a logistic regression on the true posteriors, by Newton's method with halved steps."""
    z = np.column_stack([(x - x.mean(0)) / x.std(0).clip(1e-300), np.ones(len(x))])
    (n, width), k = z.shape, p.shape[1]

    def log_q(weights: Floats) -> Floats:
        scores = np.column_stack([np.zeros(n), z @ weights.T])
        return np.asarray(scores - log_total(scores, 1)[:, None])

    weights = np.zeros((k - 1, width))
    for _ in range(_STEPS):
        now = log_q(weights)
        q = np.exp(now[:, 1:])
        each = (q[:, :, None] * z[:, None]).reshape(n, -1)
        blocks = np.kron(np.eye(k - 1), np.ones((width, width))) * np.tile(each.T @ z, k - 1)
        curvature = blocks - each.T @ each + 1e-6 * np.eye(weights.size)
        step = np.linalg.solve(curvature, ((p[:, 1:] - q).T @ z).ravel()).reshape(weights.shape)
        tries = (weights + step / 2**halvings for halvings in range(8))
        weights = next((w for w in tries if (p * (log_q(w) - now)).sum() >= 0), weights)
    return log_q(weights)


def warn_if_linear(model: Model, width: int) -> None:
    """Warns if a linear rule is about optimal in spite of a warp.

    It fits such a rule where that is instant. Otherwise it warns only of data that vary in one direction.
    """
    warps = [i for i, step in enumerate(model.maps) if isinstance(step, Waves) and step.skew.any()]
    if not warps or not model.lam:
        return
    classes, model = model.classes, model._replace(label_noise=None)
    on_a_curve = classes.dim + sum(step.n_noise for step in model.maps[: warps[-1]]) == 1
    if scores_in_numpy(model) and (classes.k - 1) * (width + 1) <= _MOST_WEIGHTS:
        x = np.empty((_ROWS, width))
        Draw(model, width, _ROWS, 0, False, x.dtype, "bending").fill(x)
        p = over_rows(model, x, classes.k, np.exp)
        excess = p.max(1) - p[np.arange(_ROWS), _linear_rule(x, p).argmax(1)]
        linear = excess.mean() <= _NEGLIGIBLE * (1 - p.max(1)).mean()
    else:
        linear = on_a_curve
    if linear:
        remedy = (
            "the classes vary along one direction only, so add another before it: Embed(n, noise=True)"
            if on_a_curve
            else "raise its strength, put Rotate() before it, or try another seed"
        )
        warn(
            f"Warp leaves the class boundaries all but linear: a linear classifier is still about optimal; {remedy}"
        )
