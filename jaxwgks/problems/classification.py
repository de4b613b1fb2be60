"""scikit-learn's `make_classification`, with a known Bayes error."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, seeds
from jaxwgks.base.checks import Floats
from jaxwgks.base.extras import import_extra
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.base.results import warn
from jaxwgks.base.seeds import RandomState, from_random_state
from jaxwgks.data.classes import MAX_CLASSES, define
from jaxwgks.data.difficulty import BAYES
from jaxwgks.data.noise import warn_of_empty_class
from jaxwgks.data.rows import MAX_ROWS
from jaxwgks.data.source import Definition, Request
from jaxwgks.problems.hypercube import cluster_centers
from jaxwgks.problems.problem import Problem
from jaxwgks.transforms.steps import Disguise

_LEAST_WEIGHT = 1e-15  # This stands in for a weight of 0, which no prior may be.
_BYTES_A_TRANSITION = 32  # Checking a noise matrix holds up to four copies of it.


class _Default(float):
    """A default value that can be told from the same number given by the caller."""


_CLASS_SEP = _Default(1.0)


def _priors(weights: ArrayLike | None, k: int) -> Floats | None:
    """Returns priors from scikit-learn's `weights`, which may lack the last one and need not sum to 1."""
    if weights is None:
        return None
    given = checks.numbers("weights", weights)
    if given.shape not in ((k,), (k - 1,)):
        raise ValueError(
            f"weights must have {k} values, or {k - 1} without the last; got shape {given.shape}"
        )
    checks.require("weights", given, (given >= 0) & (given < np.inf), "finite and at least 0")
    lacking = max(0, 1 - given.sum())
    shares = np.maximum(np.append(given, lacking) if len(given) < k else given + lacking / k, _LEAST_WEIGHT)
    return shares / shares.sum()


class _Classes(NamedTuple):
    """All that the difficulty depends on, apart from λ."""

    k: int
    clusters: int
    dim: int
    hypercube: bool
    geometry_seed: int | None
    priors: tuple[float, ...] | None
    flip_y: float

    def keywords(self) -> dict[str, Any]:
        """Returns these classes as keywords of a `Problem`. A label that is drawn again stays the same one time in
        k.
        """
        k = self.k
        noise: Any = self.flip_y * (k - 1) / k
        if self.flip_y == 1:  # This rate leaves nothing of the class, so only a matrix can state it.
            remedy = "use a flip_y just below 1, which needs no matrix"
            checks.fits_memory(f"flip_y = 1 for {k:,} classes", _BYTES_A_TRANSITION * k * k, remedy)
            noise = np.broadcast_to(1 / k, (k, k))
        centers = cluster_centers(k, self.clusters, self.dim, self.hypercube, self.geometry_seed)
        return {"k": k, "centers": centers, "priors": self.priors, "label_noise": noise}


@functools.lru_cache(256)
def _solved(bayes_error: float, classes: _Classes) -> Definition:
    """Searches for the λ that gives this Bayes error, once for each set of classes."""
    return define(BAYES, bayes_error, **classes.keywords())


def make_classification(
    n_samples: float = 100,
    n_features: int = 20,
    *,
    n_informative: int = 2,
    n_redundant: int = 2,
    n_repeated: int = 0,
    n_classes: int = 2,
    n_clusters_per_class: int = 2,
    weights: ArrayLike | None = None,
    flip_y: float = 0.01,
    class_sep: float = _CLASS_SEP,
    hypercube: bool = True,
    shift: ArrayLike | None = 0.0,
    scale: ArrayLike | None = 1.0,
    shuffle: bool = True,
    random_state: RandomState = None,
    return_X_y: bool = True,
    bayes_error: float | None = None,
    return_problem: bool = False,
    geometry_seed: seeds.Seed | None = None,
) -> Any:
    """A classification data set from scikit-learn's arguments, whose Bayes error and posteriors are known.

    White Gaussian clusters sit on the corners of a cube, which is turned so that every informative feature
    matters. Before `shift` and `scale`, every feature has mean 0 and variance 1.

    Args:
        n_samples: the number of rows.
        n_features: the number of columns. Those that the next three leave over are noise.
        n_informative: the dimensions of the cube.
        n_redundant: the columns that are random linear combinations of the informative ones.
        n_repeated: the columns that are copies of informative or redundant ones.
        n_classes: the number of classes, at least 2.
        n_clusters_per_class: each class's equally likely clusters.
        weights: the classes' shares before `flip_y`, of which the last may be left out. What they lack of 1 is
            shared out evenly, and a sum above 1 is scaled down.
        flip_y: the chance that a label is drawn again, from all the classes alike.
        class_sep: half of the cube's edge, in standard deviations of a cluster.
        hypercube: False puts the clusters on the corners of a random polytope.
        shift: added to the features: a number, one for each, or None for random ones within ±`class_sep`.
        scale: then multiplies them: a number, one for each, or None for random ones from 1 to 100.
        shuffle: False leaves the rows in order of class, and the columns in the order informative, redundant,
            repeated, noise.
        random_state: an integer, a NumPy generator or a JAX key; None follows `np.random.seed`. It picks the rows
            and the mixing of the columns, and has no effect on the Bayes error.
        return_X_y: False gives scikit-learn's `Bunch`, with the problem under `problem`.
        bayes_error: the least possible error, with `weights` and `flip_y`, in place of `class_sep`. It is exact
            for two classes of one cluster, and otherwise met to min(1e-3, 5%) by a search that is remembered.
        return_problem: also return the `Problem`, which has the truth and `feature_roles`.
        geometry_seed: picks the clusters' corners, and so the shape of the boundary and the Bayes error at a given
            `class_sep`. None gives one fixed choice, which for the default arguments has a linear boundary.

    Returns:
        X of shape (n_samples, n_features), its labels y, and on request the problem.

    >>> X, y, problem = make_classification(n_clusters_per_class=1, bayes_error=0.1, return_problem=True)
    >>> X.shape, problem.bayes_error, problem.feature_roles.count("noise")
    ((100, 20), 0.1, 16)
    """
    parameters = dict(locals())
    n, width = checks.count("n_samples", n_samples, most=MAX_ROWS), checks.count("n_features", n_features)
    k, dim = (
        checks.count("n_classes", n_classes, 2, MAX_CLASSES),
        checks.count("n_informative", n_informative),
    )
    m, flip_y = checks.count("n_clusters_per_class", n_clusters_per_class), checks.scalar("flip_y", flip_y)
    redundant, repeated = (
        checks.count("n_redundant", n_redundant, 0),
        checks.count("n_repeated", n_repeated, 0),
    )
    if dim + redundant + repeated > width:
        raise ValueError(
            f"n_informative, n_redundant and n_repeated add up to {dim + redundant + repeated}, which is more than "
            f"n_features = {width}"
        )
    if (needed := (k * m - 1).bit_length()) > dim:
        raise ValueError(
            f"n_classes × n_clusters_per_class = {k * m} clusters need a corner each, and a cube has "
            f"2**n_informative = {2**dim}; raise n_informative to {needed}"
        )
    if not 0 <= flip_y <= 1:
        raise ValueError(f"flip_y must lie in [0, 1]; got {flip_y:g}")
    if bayes_error is not None and class_sep is not _CLASS_SEP:
        raise ValueError(
            "give bayes_error or class_sep, not both: each sets the distance between the clusters"
        )
    checks.fits_memory(
        f"{n:,} rows of {width:,} features", 16 * n * width + 32 * dim * (k * m + dim + redundant)
    )
    shuffle, as_tuple = checks.flag("shuffle", shuffle), checks.flag("return_X_y", return_X_y)
    with_problem, priors = checks.flag("return_problem", return_problem), _priors(weights, k)
    # np.random.seed sets a generator that has no public name, so its bytes are asked of the module.
    seed = int.from_bytes(np.random.bytes(6)) if random_state is None else from_random_state(random_state)

    classes = _Classes(
        k,
        m,
        dim,
        checks.flag("hypercube", hypercube),
        None if geometry_seed is None else seeds.as_integer(geometry_seed),
        None if priors is None else tuple(priors),
        flip_y,
    )
    solved = None if bayes_error is None else _solved(checks.scalar("bayes_error", bayes_error), classes)
    lam = solved.source.edge_length if solved else 2 * checks.positive("class_sep", class_sep)
    if shift is None:
        shift = lam * (HostRandom(seed, "shift").uniform(width) - 0.5)
    if scale is None:
        scale = 1 + 99 * HostRandom(seed, "scale").uniform(width)
    columns = Disguise(width, redundant, repeated, shift, scale, shuffle)
    made = define("lam", lam, **classes.keywords(), transforms=[columns], seed=seed)
    problem = Problem(replace(made, known=solved.known if solved else {}))

    X, y, clean = made.source.whole(made.labels, Request(n, seed, every_class=False))
    warn_of_empty_class(clean, y, k)
    if (empty := np.setdiff1d(np.flatnonzero(problem.priors > 2 * _LEAST_WEIGHT), clean)).size:
        message = f"{n:,} rows leave none for class {empty[0]}, whose share is {problem.priors[empty[0]]:.3g}"
        warn(f"{message}; ask for more rows")
    if not shuffle:
        order = np.argsort(clean, kind="stable")
        X, y = X[order], y[order]
    if as_tuple:
        return (X, y, problem) if with_problem else (X, y)
    info = ["random" if role == "noise" else role for role in problem.feature_roles]
    fields = {"DESCR": make_classification.__doc__, "parameters": parameters, "feature_info": info}
    return import_extra("sklearn.utils", "study").Bunch(**fields, X=X, y=y, problem=problem)
