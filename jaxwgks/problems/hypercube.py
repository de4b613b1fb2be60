"""Where `make_classification` puts its clusters. `random_state` has no part in it, so one λ serves all its values."""

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.base.random.host_random import HostRandom

_POWER_STEPS = 8  # The direction need only be rough. Released rows depend on this number.


def _corners(random: HostRandom, count: int, dim: int) -> Floats:
    """Returns distinct random corners of a cube of edge 1 around the origin."""
    distinct = min(dim, count.bit_length() + 1)
    bits = random.permutation(2**distinct)[:count, None] >> np.arange(distinct)
    return (np.hstack([bits, random.keys((count, dim - distinct))]) & 1) - 0.5


def cluster_centers(k: int, m: int, dim: int, hypercube: bool, seed: int | None) -> Floats:
    """Returns the (k, m, dim) centres, on the corners of a cube or of a random polytope, turned so that every
    feature matters.

    The direction in which the class means differ most is laid on the diagonal. Left as it was, the cube would have
    axes along which no two classes differ. A seed may give all the classes one mean, as in XOR; no seed never does.
    """
    random = HostRandom(seed or 0, f"{'clusters' if seed is None else 'geometry'} {k} {m} {dim}")
    while True:
        centers = _corners(random, k * m, dim).reshape(k, m, dim)
        if seed is not None or np.ptp(centers.sum(1), axis=0).any():
            break
    if not hypercube:
        centers = centers * (1 - random.uniform((k, m, 1))) * (1 - random.uniform(dim))
    means = centers.mean(1) - centers.mean((0, 1))
    # Unlike an eigenvector, a few steps of the power method give one answer even where symmetry makes ties.
    direction = random.normal(dim)
    for _ in range(_POWER_STEPS):
        if np.ptp(centers.sum(1), axis=0).any():
            direction = means @ direction @ means
        direction /= np.linalg.norm(direction)
    mirror = direction + np.copysign(dim**-0.5, direction.sum() + 1e-9)
    return centers - 2 * (centers @ mirror)[..., None] * mirror / (mirror @ mirror)
