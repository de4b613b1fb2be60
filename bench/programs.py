"""The programs whose GPU plan is checked. Each is a function that gives (traceable function, *arguments).

They are built under the GPU plan, and `bench.plan` and the tests both read them.
"""

from functools import partial

import jax
import numpy as np

import jaxwgks as jw
from bench.engine import KS, LAMS
from jaxwgks.base import plans
from jaxwgks.data.posterior import log_posterior
from jaxwgks.data.rows import row_tile
from jaxwgks.engine import run as engine
from jaxwgks.methods import METHODS
from jaxwgks.models.build import as_model

GPU = plans.Plan(wide=True, on_cpu=False)
D, T, KERNELS = jw.densities, jw.transforms, jw.kernels


def _under_the_gpu_plan(function, tile):
    def program(*operands):
        with plans.using(GPU):
            return function(*operands)

    program.tile = tile
    return program


def sweep(method, lam, k, n=2**30, density=None, centers=None, priors=None):
    lam, k = (part.ravel().astype(float) for part in np.broadcast_arrays(lam, k))
    model = as_model(int(k.max()), density and density(), centers, priors)
    with plans.using(GPU):
        sampler = METHODS[method].sampler(model, lam, k, np.ptp(k) == 0 and k[0] <= 10**6)
        static = sampler.step, sampler.totals, engine.tile_size(sampler, n)
    chunk = _under_the_gpu_plan(partial(engine.chunk, *static), static[2])
    return chunk, np.zeros(2, np.uint32), np.array([0, n]), sampler.grid


def table():
    k = np.arange(2.0, 10**6 + 1)
    middle = np.rint(np.sqrt(2) * np.interp(k, k[:: 10**3], jw.edge_length(0.5, k[:: 10**3])) * 2.8) / 4
    return sweep("extreme", middle + np.array([[0], [0.25], [0.5]]), k)


def kernel(function, *example):
    """Under the caller's jit and vmap, where the plan is chosen only as the program is lowered."""
    return jax.vmap(lambda key: function(key, *example)), jax.random.split(jax.random.key(0), 4)


def gradient(function, k, density, centers=None):
    def value(key, lam, density):
        return jax.tree.leaves(function(key, lam, k, density, 10**6, centers=centers))[0]

    return jax.value_and_grad(value, (1, 2)), jax.random.key(0), np.float32(3), density()


def exact(function, value, k, priors=None):
    return partial(function, priors=priors), np.full(np.shape(k) or 2**10, value), k


def rows(posteriors, k, density=None, **options):
    problem = jw.Problem(k, lam=3, density=density and density(), **options)
    with plans.using(GPU):
        draw = problem._draw(10**8, 0, True, np.dtype(np.float32))
    if posteriors:
        function, arguments = log_posterior, (problem._model, np.zeros((draw.size, problem.n_features)))
    else:
        function, arguments = partial(row_tile, draw.size, np.dtype(np.float32)), (*draw.operands(), 0)
    return _under_the_gpu_plan(function, draw.size), *arguments


def three_gaussians():
    return [D.gaussian(np.eye(2) * scale + 0.1) for scale in (1, 2, 3)]


GRID, FINE = (LAMS, KS[:, None]), np.linspace(0, 8, 10**4)
SWEEPS = {
    "orthant": partial(sweep, "orthant", *GRID),
    "extreme": partial(sweep, "extreme", *GRID),
    "tilted": partial(sweep, "tilted", *GRID),
    "confusion": partial(sweep, "confusion", *GRID),
    "posterior": partial(sweep, "posterior", *GRID),
    "orthant, k = 2": partial(sweep, "orthant", 1, 2),
    "orthant, k = 1e7, 1,000 samples": partial(sweep, "orthant", 8, 10**7, 1000),
    "posterior, k = 1e7, 1,000 samples": partial(sweep, "posterior", 8, 10**7, 1000),
    "extreme, 1e4 values of λ": partial(sweep, "extreme", FINE, 10),
    "posterior, 1e4 values of λ": partial(sweep, "posterior", FINE, 10),
    "table to 1e6": table,
    "extreme, Student t": partial(sweep, "extreme", LAMS, 1000, density=D.student_t),
    "orthant, Student t": partial(sweep, "orthant", LAMS, 100, density=D.student_t),
    "posterior, priors, k = 1e4": partial(
        sweep, "posterior", 4, 10**4, priors=np.arange(1, 10**4 + 1) / 50005000
    ),
    "posterior, Laplace, k = 10": partial(sweep, "posterior", LAMS, 10, density=D.laplace),
    "posterior, Laplace, k = 1e6": partial(sweep, "posterior", 20, 10**6, density=D.laplace),
    "posterior, Laplace on a grid": partial(sweep, "posterior", LAMS, 16, density=D.laplace, centers="grid"),
    "confusion, three covariances": partial(sweep, "confusion", LAMS, 3, density=three_gaussians),
    "halfspace": partial(sweep, "halfspace", LAMS, 16, centers="grid"),
    "annealing": partial(sweep, "annealing", [2.0, 20.0], 16, density=D.laplace, centers="grid"),
}
OTHERS = {
    "kernels.orthant_error": partial(kernel, KERNELS.orthant_error, LAMS, KS[:, None], 10**6),
    "kernels.sample_orthant": partial(kernel, KERNELS.sample_orthant, 2.0, 100, 10**5),
    "kernels.extreme_error": partial(kernel, KERNELS.extreme_error, LAMS, KS[:, None], 10**6),
    "kernels.tilted_error": partial(kernel, KERNELS.tilted_error, LAMS, KS[:, None], 10**6),
    "kernels.smoothed_error, gradient": partial(gradient, KERNELS.smoothed_error, 100, D.laplace),
    "kernels.log_error, gradient": partial(gradient, KERNELS.log_error, 16, D.gaussian, "grid"),
    "kernels.bayes_error": partial(exact, KERNELS.bayes_error, 4.0, np.arange(2.0, 2**14)),
    "kernels.edge_length": partial(exact, KERNELS.edge_length, 0.1, np.arange(2.0, 2**14)),
    "kernels.edge_length, priors": partial(exact, KERNELS.edge_length, 0.1, 4, np.arange(1, 5) / 10),
    "rows, 50 features": partial(rows, False, 10, transforms=[T.Embed(50), T.Rotate()], label_noise=0.1),
    "rows, Student t, warped": partial(rows, False, 10, D.student_t, transforms=[T.Warp()]),
    "rows, three covariances": partial(rows, False, 3, three_gaussians),
    "posteriors of rows, k = 1e4": partial(rows, True, 10**4),
    "posteriors of rows, Laplace": partial(rows, True, 100, D.laplace),
}
