"""The programs whose GPU plan is checked. Each is a function that gives (traceable function, *arguments).

They are built under the GPU plan, and `bench.plan` and the tests both read them.
"""

import re
from functools import partial

import jax
import numpy as np

import jaxwgks as jw
from bench.cases import bent, random_centers
from bench.engine import KS, LAMS
from bench.rare import golay_words
from jaxwgks.base import plans
from jaxwgks.curves.tables.build import _counted_rows
from jaxwgks.data.posterior import _values_a_row, log_posterior
from jaxwgks.data.rows import row_tile, tile_rows
from jaxwgks.data.source import Request as RowRequest
from jaxwgks.models.build import as_model
from jaxwgks.montecarlo.engine import run as engine
from jaxwgks.montecarlo.engine.choice import candidates
from jaxwgks.montecarlo.methods import METHODS
from jaxwgks.montecarlo.sampling.method import Request
from jaxwgks.montecarlo.statistics import Cost, Error, Information
from jaxwgks.quadrature.classes import SIZES
from jaxwgks.quadrature.errors import Quadrature, batch_size, by_step
from jaxwgks.quadrature.recursion import steps_for

GPU = plans.Plan(wide=True, on_cpu=False)
D, T, KERNELS = jw.densities, jw.transforms, jw.kernels


def _under_the_gpu_plan(function, tile):
    def program(*operands):
        with plans.using(GPU):
            return function(*operands)

    program.tile = tile
    return program


def sweep(method, lam, k, n=2**30, density=None, centers=None, priors=None, statistic=None, points="sobol"):
    lam, k = (part.ravel().astype(float) for part in np.broadcast_arrays(lam, k))
    model = as_model(int(k.max()), density and density(), centers, priors)
    with plans.using(GPU):
        by_class = np.ptp(k) == 0 and k[0] <= 10**6 and not statistic
        sampler = METHODS[method].sampler(Request(model, lam, k, statistic or Error(), by_class))
        layout = engine.layout_of(sampler, n, METHODS[method].draws_sobol(points, model))
    chunk = _under_the_gpu_plan(partial(engine.chunk, layout), layout.tile)
    return chunk, np.zeros(2, np.uint32), np.array([0, n]), sampler.grid


def table(points):
    k = np.arange(2.0, 10**6 + 1)
    middle = np.rint(np.sqrt(2) * np.interp(k, k[:: 10**3], jw.edge_length(0.5, k[:: 10**3])) * 2.8) / 4
    rows = np.isin(k, _counted_rows(k)) if points == "sobol" else slice(None)
    return sweep("extreme", middle[rows] + np.array([[0], [0.25], [0.5]]), k[rows], points=points)


def kernel(function, *example):
    """Under the caller's jit and vmap, where the plan is chosen only as the program is lowered."""
    return jax.vmap(lambda key: function(key, *example)), jax.random.split(jax.random.key(0), 4)


def gradient(function, k, density, centers=None):
    def value(key, lam, density):
        return jax.tree.leaves(function(key, lam, k, density, 10**6, centers=centers))[0]

    return jax.value_and_grad(value, (1, 2)), jax.random.key(0), np.float32(3), density()


def sampled_edge_length():
    def value(error, scale, key):
        return KERNELS.edge_length(
            error, 8, density=D.laplace(scale), centers="circle", key=key, n_samples=10**6
        )

    return jax.value_and_grad(value, (0, 1)), np.float32(0.1), np.float32(1), jax.random.key(0)


def drawn_rows():
    problem = jw.Problem(10, lam=3, transforms=[T.Embed(16), T.Warp()], label_noise=0.1)
    return lambda key, lam: problem.draw(key, 2**16, lam=lam), jax.random.key(0), np.float32(2)


def exact(function, value, k, priors=None):
    return partial(function, priors=priors), np.full(np.shape(k) or 2**10, value), k


def rows(posteriors, k, density=None, **options):
    problem = jw.Problem(k, lam=3, density=density and density(), **options)
    source, labels = problem.definition.source, problem.definition.labels
    with plans.using(GPU):
        draw = source.draw(labels, RowRequest(10**8, 0, True, np.dtype(np.float32)))
    if posteriors:
        with plans.using(GPU):
            draw.size = tile_rows(10**8, max(_values_a_row(source.model(labels)), problem.n_features))
        function, arguments = log_posterior, (source.model(labels), np.zeros((draw.size, problem.n_features)))
    else:
        function, arguments = partial(row_tile, draw.size, np.dtype(np.float32)), (*draw.operands(), 0)
    return _under_the_gpu_plan(function, draw.size), *arguments


def quadrature(function, value, k, centers=None):
    def result(value, scale):
        return function(value, k, density=D.laplace(scale), centers=centers)

    return jax.value_and_grad(result, (0, 1)), np.float64(value), np.float64(1)


def recursion(size):
    found = Quadrature.of((D.laplace(),), None, None, 10**6)
    with plans.using(GPU):
        lam, steps = np.ones(batch_size(size, 10**4)), steps_for(1, 10**6, size, True)
    function = _under_the_gpu_plan(partial(by_step, "simplex", size), lam.size)
    return function, found.classes.density, found._edges(2 * size), steps, None, lam


def impulsive():
    return D.mixture([D.laplace(), D.laplace(100)], [1 - 1e-5, 1e-5])


def dense(k, dim):
    return [D.gaussian(np.eye(dim) + (c + 1) / k) for c in range(k)]


def three_gaussians():
    return [D.gaussian(np.eye(2) * scale + 0.1) for scale in (1, 2, 3)]


GRID, FINE = (LAMS, KS[:, None]), np.linspace(0, 8, 10**4)
COST = Cost.of(np.abs(np.arange(64)[:, None] - np.arange(64)), 64)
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
    "table to 1e6": partial(table, "sobol"),
    "table to 1e6, independent points": partial(table, "random"),
    "extreme, independent points": partial(sweep, "extreme", *GRID, points="random"),
    "genz, k = 20": partial(sweep, "genz", LAMS[::8], 20, centers=random_centers(20, 19)),
    "genz, 16 classes in a plane": partial(sweep, "genz", LAMS, 16, centers=random_centers(16, 2)),
    "posterior, a user's sampler": partial(sweep, "posterior", LAMS, 10, density=bent),
    "extreme, Student t": partial(sweep, "extreme", LAMS, 1000, density=D.student_t),
    "orthant, Student t": partial(sweep, "orthant", LAMS, 100, density=D.student_t),
    "posterior, priors, k = 1e4": partial(
        sweep, "posterior", 4, 10**4, priors=np.arange(1, 10**4 + 1) / 50005000
    ),
    "posterior, Laplace, k = 10": partial(sweep, "posterior", LAMS, 10, density=D.laplace),
    "posterior, Laplace, k = 1e6": partial(sweep, "posterior", 20, 10**6, density=D.laplace),
    "posterior, Laplace on a grid": partial(sweep, "posterior", LAMS, 16, density=D.laplace, centers="grid"),
    "confusion, three covariances": partial(sweep, "confusion", LAMS, 3, density=three_gaussians),
    "posterior, 100 dense covariances": partial(
        sweep, "posterior", 3, 100, density=partial(dense, 100, 100), centers=np.eye(100)
    ),
    "posterior, information": partial(sweep, "posterior", LAMS, 64, centers="grid", statistic=Information()),
    "posterior, a cost": partial(sweep, "posterior", LAMS, 64, centers="grid", statistic=COST),
    "paths, every k to 1,000": partial(
        sweep, "paths", LAMS[::4], np.arange(2, 1001)[:, None], density=D.laplace
    ),
    "paths, k = 1e6": partial(sweep, "paths", 20, 10**6, density=D.laplace),
    "halfspace, a cost": partial(sweep, "halfspace", LAMS, 64, centers="grid", statistic=COST),
    "halfspace, the Golay code": partial(sweep, "halfspace", 3.8, 4096, centers=golay_words()),
    "annealing, a rare component": partial(sweep, "annealing", 20.0, 2, density=impulsive),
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
    "kernels.mutual_information, gradient": partial(
        gradient, KERNELS.mutual_information, 16, D.gaussian, "grid"
    ),
    "kernels.smoothed_error, a user's density, gradient": partial(gradient, KERNELS.smoothed_error, 10, bent),
    "kernels.edge_length by sampling, gradient": sampled_edge_length,
    "problem.draw": drawn_rows,
    "kernels.bayes_error, Laplace, gradient": partial(quadrature, KERNELS.bayes_error, 20, 10**6),
    "kernels.edge_length, Laplace, gradient": partial(quadrature, KERNELS.edge_length, 0.1, 1000),
    "kernels.bayes_error, a grid, gradient": partial(quadrature, KERNELS.bayes_error, 5, 64, "grid"),
    "recursion, usual resolution": partial(recursion, SIZES[1]),
    "recursion, finest resolution": partial(recursion, SIZES[-1]),
    "kernels.bayes_error": partial(exact, KERNELS.bayes_error, 4.0, np.arange(2.0, 2**14)),
    "kernels.edge_length": partial(exact, KERNELS.edge_length, 0.1, np.arange(2.0, 2**14)),
    "kernels.edge_length, priors": partial(exact, KERNELS.edge_length, 0.1, 4, np.arange(1, 5) / 10),
    "rows, 50 features": partial(rows, False, 10, transforms=[T.Embed(50), T.Rotate()], label_noise=0.1),
    "rows, Student t, warped": partial(rows, False, 10, D.student_t, transforms=[T.Warp()]),
    "rows, three covariances": partial(rows, False, 3, three_gaussians),
    "posteriors of rows, k = 1e4": partial(rows, True, 10**4),
    "posteriors of rows, Laplace": partial(rows, True, 100, D.laplace),
}


# These search for a root or for the step of a difference, and may wait for the host after each pass over their samples
# or their recursion. A wait takes microseconds, and running every pass that they might need would take seconds.
SEARCHING = {
    name for name in OTHERS if "gradient" in name and re.search("user|edge_length|bayes_error", name)
}


def _own_t(key, shape):
    return jax.random.normal(key, shape) / abs(
        jax.random.normal(jax.random.fold_in(key, 1), (*shape[:-1], 1))
    )


# For each kind of model, a function from k and the number of features to its density.
KINDS = {
    "white": lambda k, dim: None,
    "t": lambda k, dim: D.student_t(),
    "Laplace": lambda k, dim: D.laplace(),
    "one covariance": lambda k, dim: dense(1, dim)[0],
    "a covariance each": dense,
    "mixtures": lambda k, dim: [
        D.mixture(dense(8, dim), np.arange(c + 1, c + 9) / (8 * c + 36)) for c in range(k)
    ],
    "mixed families": lambda k, dim: D.mixture([D.laplace(), D.student_t(), dense(1, dim)[0]]),
    "Laplace each": lambda k, dim: [D.laplace(1 + c / k) for c in range(k)],
    "own functions": lambda k, dim: jw.Density(
        _own_t, lambda x: -(1 + x.shape[-1]) / 2 * jax.numpy.log1p((x * x).sum(-1))
    ),
}
ANNEALED = 12  # the most classes and features, since making its program runs its pilot on the CPU


def drawn(number):
    """Returns the name and the maker of a program whose model, method and shapes are drawn at random."""
    rng, kind = np.random.default_rng(number), list(KINDS)[number % len(KINDS)]
    k, dim, m, cells = (
        int(np.exp(rng.uniform(np.log(least), np.log(most))))
        for least, most in ((2, 150), (1, 120), (1, 4), (1, 500))
    )
    on_simplex = rng.random() < 0.5

    def classes(k, dim):
        dim = k - 1 if on_simplex else dim
        return partial(KINDS[kind], k, dim), None if on_simplex else rng.normal(size=(k, m, dim))

    density, centers = classes(k, dim)
    request = Request.at(as_model(k, density(), centers, None), 1)
    what = str(
        rng.choice([*(method.name for method in candidates(request)), "information", "rows", "posteriors"])
    )
    if what == "annealing":
        k, dim, cells = min(k, ANNEALED), min(dim, ANNEALED), min(cells, 3)
        density, centers = classes(k, dim)
    shape = f"k {k}, " + ("simplex" if on_simplex else f"{m} × {dim}")
    if what in ("rows", "posteriors"):
        return f"{what}, {kind}, {shape}", partial(rows, what == "posteriors", k, density, centers=centers)
    method, statistic = ("posterior", Information()) if what == "information" else (what, None)
    lam, options = np.linspace(1, 4, cells), {"density": density, "centers": centers, "statistic": statistic}
    return f"{what}, {kind}, {shape}, {cells} λ", partial(sweep, method, lam, k, **options)
