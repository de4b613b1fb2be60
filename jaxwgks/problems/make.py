"""Data in scikit-learn's manner."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks
from jaxwgks.base.checks import Integers
from jaxwgks.base.seeds import RandomState, from_random_state
from jaxwgks.data.classes import MAX_CLASSES
from jaxwgks.models.geometry import layout
from jaxwgks.problems.problem import Problem
from jaxwgks.transforms.steps import Embed


def make_wgks(
    n_samples: float = 100,
    *,
    n_classes: int = 2,
    bayes_error: float = 0.1,
    n_features: int | None = None,
    weights: ArrayLike | None = None,
    random_state: RandomState = None,
) -> tuple[Any, Integers]:
    """X and y from white Gaussian classes with the given Bayes error.

    The classes sit on a simplex in the first n_classes - 1 features, and any further ones are noise. With
    fewer features they sit on a grid, and the error is met to min(1e-3, 5%).

    Args:
        n_samples: the number of rows.
        n_classes: the number of classes.
        bayes_error: the least possible error, with these weights.
        n_features: the number of columns; n_classes - 1 by default.
        weights: the classes' shares, of which the last may be left out.
        random_state: an integer, a NumPy generator, a JAX key, or None for fresh entropy. It picks the rows,
            never the distribution.

    Returns:
        X of shape (n_samples, n_features), and its labels y.

    >>> make_wgks(100, n_classes=3, n_features=20, random_state=0)[0].shape
    (100, 20)
    """
    k = checks.count("n_classes", n_classes, 2, MAX_CLASSES)
    width = k - 1 if n_features is None else checks.count("n_features", n_features)
    n, seed = checks.count("n_samples", n_samples), from_random_state(random_state)
    if weights is not None:
        weights = checks.numbers("weights", weights)
        if weights.shape == (k - 1,):
            weights = np.append(weights, 1 - weights.sum())
        checks.priors(weights, k, "weights")
    problem = Problem(
        k,
        bayes_error=bayes_error,
        priors=weights,
        centers=layout("grid", k, width) if width < k - 1 else None,
        transforms=[Embed(width, noise=True)] if width > k - 1 else [],
    )
    X, y = problem.sample(n, seed=seed)
    return X, y
