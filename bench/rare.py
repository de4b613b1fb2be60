"""Rare errors from `sample` and `log_prob` alone, against closed forms."""

import numpy as np
from scipy import optimize, stats

from bench.harness import measure, target


def _grid(p):
    return 2 * p - p * p


def _bumps(x):
    return sum(w * stats.norm.pdf(x, at, 0.3) for at, w in zip(_PLACES, _WEIGHTS, strict=True))


def _overlap(lam):
    x = np.linspace(-40, 40, 400_001)
    return np.trapezoid(np.minimum(_bumps(x), _bumps(x - lam)), x) / 2


def _two_scales(scale, d=30):
    t = d * scale**2 * np.log(scale**2) / (scale**2 - 1)
    return (stats.chi2.sf(t, d) + stats.chi2.cdf(t / scale**2, d)) / 2


def _student(lam, k=10, df=3):
    import jaxwgks as jw

    u = np.linspace(1e-9, 25, 500)
    return np.trapezoid(
        jw.bayes_error(u, k) * stats.chi2.pdf(df * (u / lam) ** 2, df) * 2 * df * u / lam**2, u
    )


_PLACES, _WEIGHTS = (-30, -13, 0, 7), (0.2, 0.3, 0.3, 0.2)
# The error at x, which is λ but for the two scales, and a span in which it passes every target.
FORMS = {
    "Gaussian grid": (lambda x: _grid(1.5 * stats.norm.sf(x / 2)), 1, 20),
    "Gaussian, a covariance": (lambda x: stats.norm.sf(x / 3**0.5), 1, 20),
    "Laplace grid": (lambda x: _grid(0.75 * np.exp(-x / 2)), 1, 80),
    "Gumbel, k = 5": (lambda x: 1 / (1 + np.exp(x) / 4), 1, 40),
    "Student t, k = 2": (lambda x: stats.t.sf(x / 2, 3), 1, 1e6),
    "Student t, k = 10": (_student, 30, 1e6),
    "box": (lambda x: (2 - x) / 4, 0, 2 - 1e-14),
    "four bumps": (_overlap, 1, 3.49),
    "two scales, 30 features": (_two_scales, 2, 20),
}


def request(name, error):
    """The arguments of `estimate_error` whose answer is `error`, or as near as the form gets, and that answer."""
    import jax
    import jax.numpy as jnp

    import jaxwgks as jw

    form, low, high = FORMS[name]
    x = (
        high
        if form(high) > error
        else optimize.brentq(lambda x: np.log(form(x) / error), low, high, xtol=1e-15)
    )
    d, gumbel = jw.densities, jw.Density(jax.random.gumbel, lambda x: -(x + jnp.exp(-x)).sum(-1))
    k, density, centers = {
        "Gaussian grid": (16, None, "grid"),
        "Gaussian, a covariance": (2, d.gaussian([[1, 0.5], [0.5, 1]]), [[0, 0], [1, 0]]),
        "Laplace grid": (16, d.laplace(), "grid"),
        "Gumbel, k = 5": (5, gumbel, np.eye(5)),
        "Student t, k = 2": (2, d.student_t(3), None),
        "Student t, k = 10": (10, d.student_t(3), None),
        "box": (2, d.uniform(), None),
        "four bumps": (2, d.mixture([d.gaussian(loc=at, scale=0.3) for at in _PLACES], _WEIGHTS), None),
        "two scales, 30 features": (2, [d.gaussian(), d.gaussian(scale=x)], np.zeros((2, 30))),
    }[name]
    return {"lam": x, "k": k, "density": density, "centers": centers, "progress": False}, form(x)


def estimate(name, error, points=1):
    import jaxwgks as jw

    arguments, truth = request(name, error)
    arguments["lam"] = arguments["lam"] * np.arange(1, points + 1) / points

    def run():
        found = jw.estimate_error(**arguments, rtol=0.02)
        assert found.converged.all()
        return abs(found.error[-1] - truth) / found.stderr[-1]

    return run


def search(name, error):
    import jaxwgks as jw

    arguments, _ = request(name, error)
    lam = arguments.pop("lam")

    def run():
        found = jw.solve_edge_length(error, solver="multisection", **arguments)
        assert found.converged
        return abs(found.lam - lam) / found.lam_stderr

    return run


def golay_words():
    """The extended Golay code, from the cyclic one's generator polynomial."""
    rows = np.array([np.roll([1, 0, 1, 0, 1, 1, 1, 0, 0, 0, 1, 1] + [0] * 11, i) for i in range(12)])
    words = (np.arange(4096)[:, None] >> np.arange(12) & 1) @ rows % 2
    return np.c_[words, words.sum(1) % 2].astype(float)


def golay():
    """Its error at this edge length is 3e-5."""
    import jaxwgks as jw

    return lambda: jw.estimate_error(3.77, 4096, centers=golay_words(), rtol=0.05, progress=False)


def main():
    code = measure("3e-5 to 5%: the 4,096 words of the Golay code", golay, repeats=0)
    target(
        f"the Golay code at {code.result.error:.2g} by {code.result.method}, seconds", code.first, at_most=60
    )
    shown = [name for name in FORMS if name not in ("box", "four bumps")]
    timings = [measure(f"1e-9 to 2%: {name}", estimate, name, 1e-9, repeats=0) for name in shown]
    common, rare = (
        measure(f"{e:g} to 2%: Laplace grid", estimate, "Laplace grid", e, repeats=1) for e in (1e-6, 1e-12)
    )
    curve = measure("64 points down to 1e-12: Laplace grid", estimate, "Laplace grid", 1e-12, 64, repeats=1)
    searches = [measure(f"search for 1e-9: {name}", search, name, 1e-9, repeats=0) for name in shown[:3:2]]
    target("the slowest at 1e-9, first call, seconds", max(t.first for t in timings), at_most=35)
    target("1e-12 over 1e-6", rare.warm / common.warm, at_most=5)
    target("the curve over its last point", curve.warm / rare.warm, at_most=2)
    target(
        "the most standard errors off",
        max(t.result for t in (*timings, common, rare, curve, *searches)),
        at_most=4,
    )
