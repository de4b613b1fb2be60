"""Calls whose results a release promised. `tests/stored/released.npz` holds what release 0.1.0 gave for each."""

import numpy as np

import jaxwgks as jw

D, T = jw.densities, jw.transforms
POINTS = [[0, 0], [1, 0], [0.3, 2]]
BUMPS = D.mixture([D.gaussian(loc=-2, scale=0.5), D.laplace(loc=2)], [0.3, 0.7])
EVERY_TRANSFORM = [
    T.Scale(),
    T.Embed(5, noise=True),
    T.Shear(),
    T.Rotate(),
    T.FixCovariance(),
    T.FixCentroid(1),
    T.Embed(7),
    T.Warp(),
    T.Translate(),
]
PROBLEMS = {
    "white": {"k": 4, "bayes_error": 0.1},
    "priors": {"k": 3, "bayes_error": 0.2, "priors": [0.2, 0.3, 0.5], "label_noise": 0.1},
    "scaled": {
        "k": 3,
        "bayes_error": 0.1,
        "density": D.gaussian(scale=2),
        "transforms": [T.Warp()],
        "seed": 5,
    },
    "transforms": {"k": 3, "lam": 3, "priors": [0.2, 0.3, 0.5], "transforms": EVERY_TRANSFORM, "seed": 1},
    "covariance": {"k": 3, "lam": 2, "density": D.gaussian([[2, 1], [1, 3]], loc=1), "centers": POINTS},
    "grid": {"k": 9, "lam": 3, "centers": "grid", "transforms": [T.FixCovariance(), T.Warp()]},
    "t": {"k": 5, "lam": 4, "density": D.student_t(3), "transforms": [T.Warp()]},
    "laplace": {"k": 6, "lam": 4, "density": D.laplace(), "transforms": [T.FixCovariance()]},
    "uniform": {"k": 3, "lam": 1, "density": D.uniform(), "centers": "circle"},
    "mixture": {"k": 3, "lam": 2, "density": BUMPS, "transforms": [T.FixCentroid(), T.Warp()]},
}


def _rows(name, n, **options):
    problem = jw.Problem(**PROBLEMS[name])
    X, y = problem.sample(n, **options)
    step = -(-n // 40)
    clean = problem.clean_labels(n, **options)
    return X[::step], y[::step], clean[::step], problem.posterior(X[::step]), problem.centers


def _make(n, **options):
    return tuple(part[:: -(-n // 40)] for part in jw.make_wgks(n, **options))


CALLS = {
    **{f"{name} rows": lambda name=name: _rows(name, 300, seed=3) for name in PROBLEMS},
    "independent labels": lambda: _rows("priors", 40, seed=0, stratify=False),
    "few rows": lambda: _rows("white", 7, seed=2**70),
    "many rows": lambda: _rows("transforms", 700_000, seed=0),
    "make_wgks": lambda: _make(100, random_state=0),
    "make_wgks with noise": lambda: _make(999, n_classes=3, n_features=9, weights=[0.2, 0.3], random_state=1),
    "make_wgks from a generator": lambda: _make(50, random_state=np.random.default_rng(0)),
    "make_wgks on a grid": lambda: _make(100, n_classes=4, n_features=2, random_state=0),
    "make_wgks on a line": lambda: _make(100, n_classes=3, n_features=1, weights=[0.2, 0.3], random_state=0),
    "make_boundary": lambda: jw.make_boundary(60, n_features=3, boundary_length=0.3, random_state=0),
    "searched rows": lambda: jw.Problem(3, bayes_error=0.1, density=D.laplace()).sample(40, seed=0),
    "searched t rows": lambda: jw.Problem(3, bayes_error=0.1, density=D.student_t(3)).sample(40, seed=0),
}
