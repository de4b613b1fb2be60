"""Data with a chosen boundary length, and twins of real data."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import warn
from jaxwgks.base.seeds import RandomState, from_random_state
from jaxwgks.boundary.inputs import as_classes, tree_points
from jaxwgks.boundary.labeling.draws import Request, cut_count, draw_labels, draw_points
from jaxwgks.boundary.labeling.labelings import LABELINGS
from jaxwgks.boundary.labelled_tree import LabelledTree
from jaxwgks.boundary.measure import measure_boundary
from jaxwgks.boundary.scaling import check_scale, scaled
from jaxwgks.boundary.tree import check_memory, spanning_tree, tree_bar

MAX_ROWS = 2**31 - 1  # The tree holds its row numbers as int32.
_WEIGHT_TOLERANCE = 0.01  # Class proportions are seldom stated more finely than in whole per cent.
_CLASSES_SHOWN = 10
_FEWER = "ask for fewer, as boundary-length data cannot stream"


def make_boundary(
    n_samples: int,
    *,
    n_features: int,
    boundary_length: float,
    n_classes: int = 2,
    weights: ArrayLike | None = None,
    labeling: str = "uniform",
    scale: str | None = None,
    random_state: RandomState = None,
    progress: bool | None = None,
) -> tuple[Floats, Integers]:
    """Uniform points in the unit cube, labelled to the given boundary length.

    Args:
        n_samples, n_features: the shape (n, d) of the points.
        boundary_length: b in [0, 1]. Exactly round(b·(n - 1)) edges of the minimum spanning tree join
            different classes.
        n_classes: the number of classes, each of which occurs.
        weights: class proportions. A search moves the cuts to meet them, and warns if it ends over 0.01 away.
        labeling: "uniform" cuts any set of edges with equal probability; "leaves-first" cuts the outermost,
            as Macià et al. (2008) do.
        scale: None, "minmax" or "standard". The points are scaled first, so the count holds under it.
        random_state: an integer or JAX key, which gives the same result on every machine; a NumPy generator;
            or None for a fresh seed.
        progress: False hides the bar that long work shows on standard error.

    Returns:
        X (n, d), and y (n,) with the classes 0 to n_classes - 1.

    >>> X, y = make_boundary(101, n_features=5, boundary_length=0.3, random_state=0)
    >>> measure_boundary(X, y).cross_edges
    30
    """
    n = checks.count("n_samples", n_samples, 2, MAX_ROWS)
    d = checks.count("n_features", n_features)
    request = _request(n, boundary_length, n_classes, weights, labeling)
    check_scale(scale)
    check_memory(n, d, _FEWER)
    seed = from_random_state(random_state)
    X = draw_points(n, d, scale, seed)
    return X, _label(spanning_tree(X, progress), request, 1, seed, progress)[0]


def label_boundary(
    X: Any,
    *,
    boundary_length: float,
    n_labelings: int = 1,
    n_classes: int = 2,
    weights: ArrayLike | None = None,
    labeling: str = "uniform",
    scale: str | None = None,
    random_state: RandomState = None,
    progress: bool | None = None,
) -> Integers:
    """Labels that give your own points a chosen boundary length.

    Args:
        X: an array or data frame (n, d).
        boundary_length: b in [0, 1]. Each labelling has round(b·(n - 1)) cross edges.
        n_labelings: how many to draw. The tree is built once for all.
        n_classes: the number of classes, each of which occurs.
        weights: class proportions. A search moves the cuts to meet them, and warns if it ends over 0.01 away.
        labeling: "uniform" cuts any set of edges with equal probability; "leaves-first" cuts the outermost,
            as Macià et al. (2008) do.
        scale: None, "minmax" or "standard", applied before the tree is built.
        random_state: an integer or JAX key, which gives the same result on every machine; a NumPy generator;
            or None for a fresh seed.
        progress: False hides the bar that long work shows on standard error.

    Returns:
        Labels (n_labelings, n), from 0 to n_classes - 1.
    """
    points = tree_points(X)
    request = _request(len(points), boundary_length, n_classes, weights, labeling)
    count = checks.count("n_labelings", n_labelings)
    checks.fits_memory(f"{count:,} labellings of {len(points):,} rows", 8 * count * len(points), _FEWER)
    seed = from_random_state(random_state)
    with tree_bar(progress) as bar:
        tree = LabelledTree(scaled(points, scale), np.zeros(len(points), np.int64), bar)
        edges = tree.at_random(0).edges  # This is the tree that `measure_boundary` counts by default.
    if request.cuts and tree.distinct_rows < len(points) > 2:
        warn(
            f"{len(points) - tree.distinct_rows:,} of the points repeat an earlier one, so several trees join the "
            f"copies; the labels cut {request.cuts:,} edges of one, and measure_boundary may count another. Remove "
            "the repeats for an exact count"
        )
    return _label(edges, request, count, seed, progress)


def twin_arguments(
    X: Any,
    y: Any,
    *,
    scale: str | None = "minmax",
    progress: bool | None = None,
    **measuring: Any,
) -> tuple[dict[str, Any], NDArray[Any]]:
    """Returns the keywords, as plain values, with which `make_boundary` makes twins, and each class's label.

    `measuring` holds further keywords of `measure_boundary`.
    """
    real = measure_boundary(X, y, scale=scale, progress=progress, **measuring)
    classes, codes = as_classes(y, real.n_samples)
    if len(classes) < 2:
        raise ValueError(f"every label is {classes[0]}; a twin needs two classes or more")
    arguments = {
        "n_samples": real.n_samples,
        "n_features": real.n_features,
        "boundary_length": real.boundary_length,
        "n_classes": real.n_classes,
        "weights": (np.bincount(codes) / len(codes)).tolist(),
        "labeling": "uniform",
        "scale": scale,
    }
    return arguments, classes


def make_twin(
    X: Any,
    y: Any,
    *,
    scale: str | None = "minmax",
    missing: str = "error",
    categorical: Any = (),
    ties: str = "random",
    random_state: RandomState = None,
    progress: bool | None = None,
) -> tuple[Floats, NDArray[Any]]:
    """Uniform points with the shape, labels, class proportions and boundary length of your data.

    A twin shares little else with them: `Problem.fit` gives data that resemble yours.

    Args:
        X: an array or data frame (n, d).
        y: n labels of any type.
        scale: None, "minmax" or "standard". Both data sets are measured under it.
        missing, categorical, ties: as in `measure_boundary`, with its default seed. The twin
            itself has only numbers, and no gaps.
        random_state: an integer or JAX key, which gives the same result on every machine; a NumPy generator;
            or None for a fresh seed.
        progress: False hides the bar that long work shows on standard error.

    Returns:
        The twin's points (n, d), already scaled, and its labels (n,).
    """
    seed = from_random_state(random_state)
    arguments, classes = twin_arguments(
        X, y, scale=scale, missing=missing, categorical=categorical, ties=ties, progress=progress
    )
    points, codes = make_boundary(**arguments, random_state=seed, progress=progress)
    return points, classes[codes]


def _request(
    n: int, boundary_length: float, n_classes: int, weights: ArrayLike | None, labeling: str
) -> Request:
    length = checks.scalar("boundary_length", boundary_length)
    if not 0 <= length <= 1:
        raise ValueError(f"boundary_length must lie in [0, 1]; got {checks.show(length)}")
    k = checks.count("n_classes", n_classes, 2)
    if k > n:
        raise ValueError(f"{k:,} classes need at least as many rows; got {n:,}")
    cuts = cut_count(length, n)
    if k > 2 and cuts < k - 1:
        raise ValueError(
            f"{k:,} classes need at least {k - 1:,} cross edges, so with {n:,} rows boundary_length must lie "
            f"in [{(k - 1) / (n - 1):.9g}, 1]; got {checks.show(length)}"
        )
    request = Request(
        cuts, k, checks.priors(weights, k, "weights"), checks.choice("labeling", labeling, LABELINGS)
    )
    if cuts == 0 < length:
        warn(
            f"boundary_length {length:g} rounds to no edge of {n - 1:,}, so all the rows share one class; "
            f"the least with two classes is {1 / (n - 1):.3g}"
        )
    return request


def _label(edges: Integers, request: Request, count: int, seed: int, progress: bool | None) -> Integers:
    cuts, weights = request.cuts, request.weights
    labels = np.empty((count, len(edges) + 1), np.int64)
    with progress_bar(count, "labelling", progress if count > 1 else False, "labellings") as bar:
        for i, row in enumerate(draw_labels(edges, request, count, seed)):
            labels[i] = row
            bar.update()
    if weights is not None:
        _warn_if_off(labels, weights, cuts)
    return labels


def _warn_if_off(labels: Integers, weights: Floats, cuts: int) -> None:
    shares = (np.bincount(row, minlength=len(weights)) / len(row) for row in labels)
    worst = max(shares, key=lambda share: np.abs(share - weights).max())
    gaps = np.abs(worst - weights)
    if gaps.max() > _WEIGHT_TOLERANCE + 1e-12:
        shown = np.sort(np.argsort(-gaps, kind="stable")[:_CLASSES_SHOWN])
        reached, asked = (", ".join(f"{v:.3g}" for v in values[shown]) for values in (worst, weights))
        which = f" for classes {', '.join(map(str, shown))}" if len(shown) < len(weights) else ""
        warn(
            f"the class proportions reached{which} are {reached}, not {asked}: the search found none closer "
            f"with {cuts:,} cross edges on this tree; change the boundary length, weights or number of rows"
        )
