"""What a seed draws: the points, and the labellings of their tree."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.boundary.labeling.balance import Balancer, class_sizes
from jaxwgks.boundary.labeling.labelings import RootedTree, label
from jaxwgks.boundary.scaling import scaled


class Request(NamedTuple):
    """The number of cross edges and of classes, any class proportions, and the name of the labelling."""

    cuts: int
    k: int
    weights: Floats | None
    labeling: str


def cut_count(boundary_length: float, n: int) -> int:
    return round(boundary_length * (n - 1))


def draw_points(n: int, d: int, scale: str | None, seed: int) -> Floats:
    return scaled(HostRandom(seed, "boundary points").uniform((n, d)), scale)


def draw_labels(edges: Integers, request: Request, count: int, seed: int) -> Iterator[Integers]:
    """Yields labels (n,) for the rows that the `edges` (n - 1, 2) join, `count` times."""
    cuts, k, weights, labeling = request
    tree = RootedTree(edges)
    balancer = None if weights is None else Balancer(tree, cuts, class_sizes(weights, tree.n))
    for i in range(count):
        random = HostRandom(seed, f"boundary labels {i}")
        start = partial(label, tree, cuts, k, labeling, random)
        yield (balancer.balanced(start, random) if balancer else start())[tree.node_of_row]
