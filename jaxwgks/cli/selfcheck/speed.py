"""How fast the plan that is in force runs, without the time to compile."""

import time

import numpy as np

from jaxwgks.base.random.streams import named_stream
from jaxwgks.models.build import as_model
from jaxwgks.montecarlo import methods
from jaxwgks.montecarlo.engine.run import Run
from jaxwgks.montecarlo.sampling.method import Request

TIMED, CLASSES = ("orthant", "extreme"), 100  # the methods of the usual sweep, at a middling k
_SECONDS, _LIMIT = 0.4, 2**44  # long enough to time, and a request that gets the largest tile


def samples_a_second(name: str) -> float:
    """Times a method on white Gaussians at 64 edge lengths."""
    model, lam = as_model(CLASSES, None, None, None), np.linspace(0, 8, 64)
    sampler = methods.METHODS[name].sampler(Request.at(model, lam))
    run, size = Run(sampler, named_stream(0, "check"), _LIMIT, sobol=True), 2**14
    run.extend(size)
    while True:
        began = time.perf_counter()
        run.extend(run.n + size)
        if (seconds := time.perf_counter() - began) >= _SECONDS:
            return size / seconds
        size *= 4 if seconds < _SECONDS / 4 else 2
