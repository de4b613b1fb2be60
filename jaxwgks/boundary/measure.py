"""The boundary length of labelled data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jaxwgks.base import checks, seeds
from jaxwgks.base.results import brief, warn
from jaxwgks.boundary import bounds
from jaxwgks.boundary.doubts import described, dominance, doubts, feature_spreads
from jaxwgks.boundary.inputs import as_classes, as_features
from jaxwgks.boundary.labelled_tree import TIES, LabelledTree
from jaxwgks.boundary.scaling import as_points, check_scale
from jaxwgks.boundary.tree import tree_bar

MISSING = ("error", "mean")

_TIES_THAT_MATTER = 0.01  # Ties that could move the boundary length by less are within its usual noise.


@dataclass(frozen=True)
class Boundary:
    """How much the classes of a data set touch, along its Euclidean minimum spanning tree.

    Attributes:
        boundary_length: cross_edges / (n_samples - 1).
        cross_edges: the edges that join different classes, in the tree that `ties` chose.
        max_cross_edges: the most of any minimum spanning tree.
        n1: the share of rows on a cross edge.
        bayes_error_low, bayes_error_high: the Henze-Penrose bounds, widened by their sampling error to a
            confidence of 95%. Both are None for data on which they may not hold.
        n_samples, n_features, n_classes, scale, ties: what was measured, and how.
        bounds_caveat: why the bounds are None, or None if they are given.
        length_stderr: how much the boundary length would vary between samples of as many independent rows.
    """

    boundary_length: float
    cross_edges: int
    max_cross_edges: int
    n1: float
    bayes_error_low: float | None
    bayes_error_high: float | None
    n_samples: int
    n_features: int
    n_classes: int
    scale: str | None
    ties: str = "random"
    bounds_caveat: str | None = None
    length_stderr: float = 0.0

    def __repr__(self) -> str:
        return (
            f"Boundary(boundary_length={brief(self.boundary_length)}, cross_edges={self.cross_edges}, "
            f"n1={brief(self.n1)})"
        )


def measure_boundary(
    X: Any,
    y: Any,
    *,
    scale: str | None = None,
    missing: str = "error",
    categorical: Any = (),
    ties: str = "random",
    seed: seeds.Seed = 0,
    feature_names: Sequence[str] | None = None,
    progress: bool | None = None,
) -> Boundary:
    """The share of minimum-spanning-tree edges that join different classes (Macià et al. 2008).

    It warns if one column all but decides the distances or gives the label away, or if many rows repeat.

    Args:
        X: an array or data frame (n, d). Columns of text, and pandas' categoricals, are categories: a mismatch
            in one adds 1 to the squared distance.
        y: n labels of any type.
        scale: None, "minmax" or "standard", for each numeric feature.
        missing: a gap is an "error", or takes its column's "mean". In a category it is then one more value.
        categorical: the columns whose numbers are codes of categories, by name or by index from 0.
        ties: where equal distances allow several trees, a "random" one, which the labels do not sway, or the
            one with the "fewest" cross edges, which can make random labels look easy.
        seed: fixes the random tree.
        feature_names: what the warnings call the d columns; by default a data frame's own names.
        progress: False hides the bar that long work shows on standard error.

    Returns:
        A `Boundary`.

    >>> measure_boundary([[0], [1], [3], [7], [9]], ["a", "a", "a", "b", "b"])
    Boundary(boundary_length=0.25, cross_edges=1, n1=0.4)
    """
    ties, seed = checks.choice("ties", ties, TIES), seeds.as_integer(seed)
    missing = checks.choice("missing", missing, MISSING)
    check_scale(scale)
    with tree_bar(progress) as bar:
        features = as_features(X, missing, categorical, feature_names)
        n, d = features.values.shape
        names = described(getattr(X, "columns", None) if feature_names is None else feature_names, d)
        classes, codes = as_classes(y, n)
        k = len(classes)
        points = as_points(features, scale)
        tree = LabelledTree(points.coordinates, codes, bar, points.coded)
        shares = feature_spreads(points, codes)
        notes = [
            *dominance(shares, names, scale is not None),
            *doubts(features, codes, names, tree.distinct_rows),
        ]
        random, fewest, most = tree.at_random(seed), tree.fewest(), tree.max_cross_edges()
    tied = most - fewest.cross_edges > _TIES_THAT_MATTER * (n - 1)
    caveat = bounds.caveat(
        features,
        points,
        names,
        codes,
        random.cross_edges,
        scaled=scale is not None,
        tied=tied,
        doubted=bool(notes),
    )
    if tied and ties == "fewest":
        notes.append(
            f"equal distances or duplicate rows allow trees with {fewest.cross_edges:,} to {most:,} cross edges; the "
            "results are for the fewest, and may understate the difficulty: measuring with "
            f'ties="random" gives {random.cross_edges:,} cross edges and an N1 of {random.rows / n:.3g}'
        )
    for note in notes:
        warn(note)
    # A tree that was chosen by its labels bounds nothing, so the bounds always come from the random one.
    low, high = (None, None) if caveat else bounds.henze_penrose(random, n, k)
    chosen = random if ties == "random" else fewest
    length, stderr = chosen.cross_edges / (n - 1), bounds.share_stderr(chosen, n) * n / (n - 1)
    return Boundary(
        length, chosen.cross_edges, most, chosen.rows / n, low, high, n, d, k, scale, ties, caveat, stderr
    )
