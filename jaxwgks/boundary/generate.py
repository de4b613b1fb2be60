"""Data with a chosen boundary length, and twins of real data."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.random_state import RandomState, from_random_state
from jaxwgks.base.results import AccuracyWarning
from jaxwgks.boundary.balance import Balancer, class_sizes
from jaxwgks.boundary.inputs import as_classes, as_points, check_scale, scaled
from jaxwgks.boundary.labelings import LABELINGS, RootedTree, label
from jaxwgks.boundary.measure import measure_boundary
from jaxwgks.boundary.tree import spanning_tree
from jaxwgks.frozen.host_random import HostRandom

MAX_ROWS = 2**31 - 1
_BYTES_A_ROW, _BYTES_A_CELL = 400, 48
_WEIGHT_TOLERANCE = 0.01
_CLASSES_SHOWN = 10
_FEWER = "ask for fewer, as boundary-length data cannot stream"


class _Request(NamedTuple):
    cuts: int
    k: int
    weights: Floats | None
    labeling: str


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
    """Uniform points X (n, d) in the unit cube, and labels y (n,) with the given boundary length.

    Exactly round(boundary_length·(n - 1)) edges of the minimum spanning tree join different classes; see
    `label_boundary`. With `scale` the points are scaled first, so that the count holds under that scaling.
    An integer `random_state` gives the same data on every machine.

    >>> X, y = make_boundary(101, n_features=5, boundary_length=0.3, random_state=0)
    >>> measure_boundary(X, y).cross_edges
    30
    """
    n = checks.count("n_samples", n_samples, 2, MAX_ROWS)
    d = checks.count("n_features", n_features)
    request = _request(n, boundary_length, n_classes, weights, labeling)
    check_scale(scale)
    checks.fits_memory(
        f"a tree on {n:,} rows of {d:,} features", n * (_BYTES_A_ROW + _BYTES_A_CELL * d), _FEWER
    )
    seed = from_random_state(random_state)
    X = scaled(HostRandom(seed, "boundary points").uniform((n, d)), scale)
    return X, _label(X, request, 1, seed, progress)[0]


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
    """Labels (n_labelings, n) for the points X (n, d), each row with round(b·(n - 1)) cross edges.

    The "uniform" labelling cuts any set of edges with equal probability; "leaves-first" cuts the outermost,
    as Macià et al. (2008) do. `weights` are class proportions: a search then moves the cuts to meet them,
    and warns if it ends more than 0.01 away. The tree is built once, on the points under `scale`.
    """
    points = as_points(X)
    request = _request(len(points), boundary_length, n_classes, weights, labeling)
    count = checks.count("n_labelings", n_labelings)
    checks.fits_memory(f"{count:,} labellings of {len(points):,} rows", 8 * count * len(points), _FEWER)
    return _label(scaled(points, scale), request, count, from_random_state(random_state), progress)


def twin_arguments(
    X: Any, y: Any, *, scale: str | None = "minmax", progress: bool | None = None
) -> tuple[dict[str, Any], NDArray[Any]]:
    """The keywords, fit for JSON, with which `make_boundary` makes twins, and the label of each class."""
    points = as_points(X)
    classes, codes = as_classes(y, len(points))
    if len(classes) < 2:
        raise ValueError(f"every label is {classes[0]}; a twin needs two classes or more")
    real = measure_boundary(points, codes, scale=scale, progress=progress)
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
    random_state: RandomState = None,
    progress: bool | None = None,
) -> tuple[Floats, NDArray[Any]]:
    """Uniform points with the shape, labels, class proportions and boundary length of X (n, d) and y (n,).

    Both data sets are measured under `scale`, and the twin comes already scaled.
    """
    seed = from_random_state(random_state)
    arguments, classes = twin_arguments(X, y, scale=scale, progress=progress)
    points, codes = make_boundary(**arguments, random_state=seed, progress=progress)
    return points, classes[codes]


def _request(
    n: int, boundary_length: float, n_classes: int, weights: ArrayLike | None, labeling: str
) -> _Request:
    length = checks.scalar("boundary_length", boundary_length)
    if not 0 <= length <= 1:
        raise ValueError(f"boundary_length must lie in [0, 1]; got {checks.show(length)}")
    k = checks.count("n_classes", n_classes, 2)
    if k > n:
        raise ValueError(f"{k:,} classes need at least as many rows; got {n:,}")
    cuts = round(length * (n - 1))
    if k > 2 and cuts < k - 1:
        raise ValueError(
            f"{k:,} classes need at least {k - 1:,} cross edges, so with {n:,} rows boundary_length must lie "
            f"in [{(k - 1) / (n - 1):.9g}, 1]; got {checks.show(length)}"
        )
    request = _Request(
        cuts, k, checks.priors(weights, k, "weights"), checks.choice("labeling", labeling, LABELINGS)
    )
    if cuts == 0 < length:
        warnings.warn(
            f"boundary_length {length:g} rounds to no edge of {n - 1:,}, so all the rows share one class; "
            f"the least with two classes is {1 / (n - 1):.3g}",
            AccuracyWarning,
            stacklevel=3,
        )
    return request


def _label(X: Floats, request: _Request, count: int, seed: int, progress: bool | None) -> Integers:
    cuts, k, weights, labeling = request
    edges, unique = spanning_tree(X, progress)
    if cuts and not unique:
        warnings.warn(
            "equal distances or duplicate rows give these points several minimum spanning trees; the labels "
            f"cut {cuts:,} edges of one, and measure_boundary, which takes the fewest, may find fewer. Add a "
            "little noise to the points for an exact count",
            AccuracyWarning,
            stacklevel=3,
        )
    tree = RootedTree(edges)
    balancer = None if weights is None else Balancer(tree, cuts, class_sizes(weights, len(X)))
    labels = np.empty((count, len(X)), np.int64)
    with progress_bar(count, "labelling", progress if count > 1 else False, "labellings") as bar:
        for i in range(count):
            random = HostRandom(seed, f"boundary labels {i}")
            start = partial(label, tree, cuts, k, labeling, random)
            labels[i] = (balancer.balanced(start, random) if balancer else start())[tree.node_of_row]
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
        warnings.warn(
            f"the class proportions reached{which} are {reached}, not {asked}: the search found none closer "
            f"with {cuts:,} cross edges on this tree; change the boundary length, weights or number of rows",
            AccuracyWarning,
            stacklevel=4,
        )
