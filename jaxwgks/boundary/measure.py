"""The boundary length of labelled data."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.results import AccuracyWarning, brief
from jaxwgks.boundary.forest import Flags
from jaxwgks.boundary.inputs import as_classes, as_points, scaled
from jaxwgks.boundary.tree import find_sites, site_tree

_TIES_WORTH_A_WARNING = 0.01
_FEW_ROWS = 20


@dataclass(frozen=True)
class Boundary:
    """How much the classes of a data set touch, along its Euclidean minimum spanning tree."""

    boundary_length: float  # cross_edges / (n_samples - 1)
    cross_edges: int  # edges that join different classes; where trees tie, the fewest
    max_cross_edges: int  # where trees tie, the most
    n1: float  # the share of rows on a cross edge
    bayes_error_low: float  # Henze-Penrose: bounds as the rows grow, and estimates before that
    bayes_error_high: float
    n_samples: int
    n_features: int
    n_classes: int
    scale: str | None

    def __repr__(self) -> str:
        return (
            f"Boundary(boundary_length={brief(self.boundary_length)}, cross_edges={self.cross_edges}, "
            f"n1={brief(self.n1)})"
        )


class LabelledTree:
    """The minimum spanning tree with the fewest cross edges, with equal rows gathered into one site."""

    def __init__(self, X: Floats, codes: Integers, progress: bool | None = False) -> None:
        self.sites = find_sites(X)
        self._holds = csr_array((np.ones(len(X), bool), (self.sites.of_row, codes)))
        self.class_counts = np.diff(self._holds.indptr)
        self._a_class = codes[self.sites.first_row]
        self.edges, self.tied = site_tree(self.sites, self._must_cross, progress)
        self.crosses = self._must_cross(*self.edges.T)

    def _mixed(self, first: Integers, second: Integers) -> Flags:
        return (self.class_counts[first] > 1) | (self.class_counts[second] > 1)

    def _may_cross(self, first: Integers, second: Integers) -> Flags:
        return (self._a_class[first] != self._a_class[second]) | self._mixed(first, second)

    def _must_cross(self, first: Integers, second: Integers) -> Flags:
        crosses = self._a_class[first] != self._a_class[second]
        if (mixed := self._mixed(first, second)).any():
            crosses[mixed] = self._holds[first[mixed]].multiply(self._holds[second[mixed]]).sum(axis=1) == 0
        return crosses

    def cross_edges(self) -> int:
        return int(self.crosses.sum() + (self.class_counts - 1).sum())

    def max_cross_edges(self, progress: bool | None) -> int:
        edges = self.edges
        if self.tied:
            edges = site_tree(self.sites, lambda a, b: ~self._may_cross(a, b), progress).edges
        copies = np.bincount(self.sites.of_row) - 1
        return int(self._may_cross(*edges.T).sum() + copies[self.class_counts > 1].sum())

    def boundary_rows(self) -> int:
        """Of the copies of a row in one class, one carries all their edges to other rows."""
        touched = self.class_counts > 1
        touched[self.edges[self.crosses]] = True
        return int(self.class_counts[touched].sum())


def measure_boundary(X: Any, y: Any, *, scale: str | None = None, progress: bool | None = None) -> Boundary:
    """The share of minimum-spanning-tree edges that join different classes (Macià et al. 2008).

    X is an array or data frame (n, d), and y holds n labels of any type. `scale` is None, "minmax" or
    "standard". Where equal distances allow several trees, the one with the fewest cross edges counts.

    >>> measure_boundary([[0], [1], [3], [7], [9]], ["a", "a", "a", "b", "b"])
    Boundary(boundary_length=0.25, cross_edges=1, n1=0.4)
    """
    points = as_points(X)
    n, d = points.shape
    classes, codes = as_classes(y, n)
    k = len(classes)
    points = scaled(points, scale)
    if n >= _FEW_ROWS and 2 * k > n:
        warnings.warn(
            f"the labels make {k:,} classes of {n:,} rows; check that they are not a measurement or an ID",
            AccuracyWarning,
            stacklevel=2,
        )
    tree = LabelledTree(points, codes, progress)
    fewest, most = tree.cross_edges(), tree.max_cross_edges(progress)
    if most - fewest > _TIES_WORTH_A_WARNING * (n - 1):
        warnings.warn(
            f"equal distances or duplicate rows allow trees with {fewest:,} to {most:,} cross edges; the "
            "results are for the fewest, so they and the Bayes-error bounds may understate the difficulty",
            AccuracyWarning,
            stacklevel=2,
        )
    chance = (k - 1) / k
    high = min(fewest / n, chance)
    low = (
        high / (1 + math.sqrt(1 - high / chance)) if high else 0.0
    )  # c·(1 - √(1 - r/c)), without cancellation
    return Boundary(fewest / (n - 1), fewest, most, tree.boundary_rows() / n, low, high, n, d, k, scale)
