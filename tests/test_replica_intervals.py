"""The interval of annealing, on replicas that are drawn from known distributions with a mean of 1."""

import numpy as np
import pytest

from jaxwgks.montecarlo.sampling.intervals import ReplicaMean
from tests.truth import SIGMAS

RUNS = 40_000
REPLICAS = {
    "normal": lambda rng, shape: rng.normal(1, 0.1, shape),
    "log-normal": lambda rng, shape: rng.lognormal(-(0.3**2) / 2, 0.3, shape),
    "with an exponential tail": lambda rng, shape: 0.9 + rng.exponential(0.1, shape),
    "now and then large": lambda rng, shape: (
        rng.normal(0.99, 0.07, shape) + 0.4 * (rng.random(shape) < 0.025)
    ),
}


@pytest.mark.parametrize("n", [32, 128])
@pytest.mark.parametrize("kind", REPLICAS)
def test_the_interval_covers_skewed_replicas(kind, n):
    values, error = REPLICAS[kind](np.random.default_rng(0), (n, RUNS)), 1e-9
    sums = np.stack([error * values.sum(0), error**2 * (values**2).sum(0), *np.zeros((2, RUNS))])
    low, high = ReplicaMean(sums, n * 1024, 1024, error).interval(0.05)
    noise = SIGMAS * np.sqrt(0.05 / RUNS)
    assert 0.95 - noise < ((low <= error) & (error <= high)).mean() < 0.98
