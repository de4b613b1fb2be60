"""Where `make_classification` puts its clusters. No seed enters, so a λ that was found once serves every seed."""

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.random.host_random import HostRandom


def _corners(random: HostRandom, count: int, dim: int) -> Floats:
    """Distinct ones, of a cube of edge 1 around the origin."""
    distinct = min(dim, count.bit_length() + 1)
    bits = random.permutation(2**distinct)[:count, None] >> np.arange(distinct)
    return (np.hstack([bits, random.keys((count, dim - distinct))]) & 1) - 0.5


def cluster_centers(k: int, m: int, dim: int, hypercube: bool) -> Floats:
    """(k, m, dim), on the corners of a cube or of a random polytope, and turned so that every feature matters.

    The direction in which the class means differ most is laid on the diagonal. Left as it was, the cube would have
    axes along which no two classes differ.
    """
    random = HostRandom(0, f"clusters {k} {m} {dim}")
    while True:
        centers = _corners(random, k * m, dim).reshape(k, m, dim)
        if np.ptp(centers.sum(1), axis=0).any():
            break
    if not hypercube:
        centers = centers * (1 - random.uniform((k, m, 1))) * (1 - random.uniform(dim))
    means = centers.mean(1) - centers.mean((0, 1))
    # Steps of the power method. Unlike an eigenvector they are unique even where a cube's symmetry makes ties.
    direction = random.normal(dim)
    for _ in range(8):
        direction = means @ direction @ means
        direction /= np.linalg.norm(direction)
    mirror = direction + np.copysign(dim**-0.5, direction.sum() + 1e-9)
    return centers - 2 * (centers @ mirror)[..., None] * mirror / (mirror @ mirror)
