"""Problems drawn at random, their true values from NumPy and SciPy alone, and ways to restate them.

A `Form` fixes what would make a new program: the family, the spelling, the shapes and the change. Several
problems of one form share their compilations.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special, stats

TRUTH_SAMPLES = 100_000
FAMILIES = {
    "gaussian": ("built-in", "functions", "numpyro", "distrax", "mixture of one", "list"),
    "correlated": ("built-in", "numpyro", "distrax", "mixture of one", "list"),
    "laplace": ("built-in", "functions", "numpyro", "distrax", "mixture of one", "list"),
    "gumbel": ("functions", "numpyro", "distrax"),
    "t": ("built-in", "mixture of one", "list"),
    "box": ("built-in", "numpyro", "distrax", "list"),
    "bumps": ("built-in",),
    "unlike": ("built-in",),
}
GEOMETRIES = ("simplex", "axes", "grid", "points", "clusters")
# and every problem has its own units
CHANGES = (
    "none",
    "shift",
    "order",
    "far class",
    "noise feature",
    "plan",
)
SCIPY = {
    "gaussian": stats.norm,
    "laplace": stats.laplace,
    "gumbel": stats.gumbel_r,
    "box": stats.uniform(-1, 2),
}


class Form(NamedTuple):
    family: str
    spelling: str
    geometry: str
    k: int
    priors: bool
    change: str

    @classmethod
    def drawn(cls, rng, families=tuple(FAMILIES)):
        family, geometry, change = (str(rng.choice(each)) for each in (families, GEOMETRIES, CHANGES))
        k = 4 if geometry == "grid" else int(rng.integers(2, 6))
        # Another feature of a t, of a mixture or of unlike classes tells something, and so changes the error.
        change = "shift" if change == "noise feature" and family not in SCIPY else change
        return cls(family, str(rng.choice(FAMILIES[family])), geometry, k, bool(rng.random() < 0.4), change)


def _laplace(key, shape, scale):
    import jax

    return scale * jax.random.laplace(key, shape)


def _normal(key, shape, scale):
    import jax

    return scale * jax.random.normal(key, shape)


def _gumbel(key, shape, scale):
    import jax

    return scale * jax.random.gumbel(key, shape)


FUNCTIONS = {
    "gaussian": (_normal, lambda x, scale: -((x / scale) ** 2).sum(-1) / 2),
    "laplace": (_laplace, lambda x, scale: -abs(x / scale).sum(-1)),
    "gumbel": (_gumbel, lambda x, scale: -(x / scale + np.e ** (-x / scale)).sum(-1)),
}


@dataclass
class Case:
    """A problem at the origin and at scale 1, and the same as the package is told it."""

    form: Form
    seed: int

    def __post_init__(self):
        rng, (_, _, geometry, k, priors, _) = np.random.default_rng(self.seed), self.form
        j, c = np.arange(1, k), np.arange(k)[:, None]
        self.centers = {
            "simplex": (np.where(c < j, 1, -j * (c == j)) / np.sqrt(2 * j * (j + 1)))[:, None],
            "axes": np.eye(k)[:, None] / np.sqrt(2),
            "grid": np.array([[[0, 0]], [[1, 0]], [[0, 1]], [[1, 1]]]) - 0.5,
            "points": rng.normal(size=(k, 1, 2)) / 2,
            "clusters": rng.normal(size=(k, 2, 3)) / 2,
        }[geometry]
        self.dim = self.centers.shape[2]
        self.priors = rng.dirichlet(np.full(k, 3)) if priors else np.full(k, 1 / k)
        self.lam = rng.uniform(0.3, 1.2) * (1 if self.form.family == "box" else 3)
        self.cov = np.eye(self.dim) / 2 + np.atleast_2d(np.cov(rng.normal(size=(self.dim, 9)))) / 2
        self.unit, self.order = 10 ** rng.uniform(-9, 12), rng.permutation(k)
        self.unit_in_lam = geometry == "simplex" or rng.random() < 0.5
        self.cost = rng.uniform(0.5, 3, (k, k)) * (1 - np.eye(k))

    def _noise(self, rng, labels):
        family, shape = self.form.family, (len(labels), self.dim)
        if family in SCIPY:
            return SCIPY[family].rvs(size=shape, random_state=rng)
        z, n = rng.normal(size=shape), len(labels)
        return {
            "correlated": z @ np.linalg.cholesky(self.cov).T,
            "t": z / np.sqrt(rng.chisquare(4, (n, 1)) / 4),
            "bumps": np.where(rng.random((n, 1)) < 0.3, 2 + z / 2, z),
            "unlike": z * (1 + labels[:, None] / 2),
        }[family]

    def _log_density(self, x, label):
        family, normal = self.form.family, stats.norm.logpdf
        if family in SCIPY:
            return SCIPY[family].logpdf(x).sum(1)
        if family == "correlated":
            return -(x @ np.linalg.inv(self.cov) * x).sum(1) / 2
        if family == "t":
            return -(4 + self.dim) / 2 * np.log1p((x * x).sum(1) / 4)
        if family == "bumps":
            return np.logaddexp(np.log(0.7) + normal(x).sum(1), np.log(0.3) + normal(x, 2, 0.5).sum(1))
        return normal(x, 0, 1 + label / 2).sum(1)

    @np.errstate(all="ignore")
    def posteriors(self, lam):
        """Of the same samples at every λ."""
        rng, (k, m, _) = np.random.default_rng(self.seed), self.centers.shape
        labels = rng.choice(k, TRUTH_SAMPLES, p=self.priors)
        own, noise = self.centers[labels, rng.integers(m, size=TRUTH_SAMPLES)], self._noise(rng, labels)
        each = [[self._log_density(noise + lam * (own - v), c) for v in self.centers[c]] for c in range(k)]
        return special.softmax(np.logaddexp.reduce(each, axis=1).T + np.log(self.priors), 1)

    @cached_property
    def _posteriors(self):
        return self.posteriors(self.lam)

    @property
    def share(self):
        """Of the classes that are not far away."""
        return 0.8 if self.form.change == "far class" else 1.0

    def true(self, name, lam=None):
        """Returns a statistic of the restated problem, and its standard error."""
        p = self._posteriors if lam is None else self.posteriors(lam)
        if name == "slope":  # in log λ
            values = (
                self.posteriors(0.99 * self.lam).max(1) - self.posteriors(1.01 * self.lam).max(1)
            ) / 0.02
        else:
            values = {
                "error": 1 - p.max(1),
                "cost": (p @ self.cost).min(1),
                "information": special.rel_entr(p, self.priors).sum(1),
            }[name]
        more = stats.entropy([self.share, 1 - self.share]) * (name == "information")
        return self.share * values.mean() + more, stats.sem(values)

    def _density(self, k, dim):
        import jaxwgks as jw

        (family, spelling), unit, built_in = self.form[:2], self.unit, jw.densities
        if spelling == "functions":
            return jw.Density(*FUNCTIONS[family], params={"scale": unit}, independent=True)
        if spelling in ("numpyro", "distrax"):
            return self._foreign(dim)
        if family == "unlike":
            labels = self.order if self.form.change == "order" else range(k)
            return [built_in.gaussian(scale=unit * (1 + label / 2)) for label in labels]
        parts = [built_in.gaussian(scale=unit), built_in.gaussian(loc=2 * unit, scale=unit / 2)]
        one = {
            "gaussian": parts[0],
            "correlated": built_in.gaussian(self.cov, scale=unit),
            "laplace": built_in.laplace(unit),
            "t": built_in.student_t(4, scale=unit),
            "box": built_in.uniform(-unit, unit),
            "bumps": built_in.mixture(parts, [0.7, 0.3]),
        }[family]
        return {"built-in": one, "mixture of one": built_in.mixture([one]), "list": [one] * k}[spelling]

    def _foreign(self, dim):
        import importlib

        (family, spelling), unit = self.form[:2], np.float64(self.unit)
        library = importlib.import_module("numpyro.distributions" if spelling == "numpyro" else spelling)
        if family == "correlated":
            root = unit * np.linalg.cholesky(self.cov)
            make = library.MultivariateNormal if spelling == "numpyro" else library.MultivariateNormalTri
            return make(np.zeros(dim), **{"scale_tril" if spelling == "numpyro" else "scale_tri": root})
        name = {"gaussian": "Normal", "laplace": "Laplace", "gumbel": "Gumbel", "box": "Uniform"}[family]
        return getattr(library, name)(-unit if family == "box" else 0 * unit, unit)

    def restated(self):
        """Returns λ, k, the keywords of the classes, and the matrix of costs."""
        centers, priors, cost, change = self.centers, self.priors, self.cost, self.form.change
        if change == "shift":
            centers = centers + 1e4
        elif change == "order":
            centers, priors, cost = (
                centers[self.order],
                priors[self.order],
                cost[np.ix_(self.order, self.order)],
            )
        elif change == "far class":
            centers, priors = np.concatenate([centers, centers[:1] + 1e4]), np.append(0.8 * priors, 0.2)
            cost = np.pad(cost, (0, 1), constant_values=1) * (1 - np.eye(len(priors)))
        elif change == "noise feature":
            centers = np.pad(centers, ((0, 0), (0, 0), (0, 1)))
        lam, density = self.lam * self.unit**self.unit_in_lam, self._density(*centers.shape[::2])
        if self.unit_in_lam and change in ("none", "plan") and self.form.geometry in GEOMETRIES[:3]:
            centers = None if self.form.geometry == "simplex" else self.form.geometry
        else:
            centers = centers * self.unit ** (not self.unit_in_lam)
        unequal = self.form.priors or change == "far class"
        return (
            lam,
            len(priors),
            {"density": density, "centers": centers, "priors": priors if unequal else None},
            cost,
        )
