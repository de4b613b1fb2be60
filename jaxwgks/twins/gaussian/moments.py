"""Gaussians, or mixtures of them, that resemble the classes of real data.

A *group* is a class, or one component of its mixture. Its variances and its correlations are estimated apart, and
each is shrunk only as far as sampling noise explains its distance from the target. So a real difference between
the classes, in spread or in correlation, survives, and comes out exactly as the rows grow.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.extras import import_extra
from jaxwgks.densities import gaussian, mixture
from jaxwgks.twins.disclosure import LEAST_ROWS, without_exceptions
from jaxwgks.twins.gaussian.relations import Residuals, residuals

_LEAST_SHRINKAGE = 1e-6  # This keeps a covariance invertible where a column is a copy of another.
# A feature that never varies needs some spread, and gets this share of max(1, |value|).
_CONSTANT_SPREAD = 1e-3
_RIDGE = 1.5e-12  # For each feature. This is just above what `checks.rank` takes for singular.
_ROUNDING = 1e-26  # A variance below this share of the feature's whole variance is rounding, and counts as 0.
# This share of a class's variance keeps a component from collapsing onto repeated values.
_MIXTURE_RIDGE = 1e-3
_LEAST_MEMBERSHIP = 0.01  # Traces of far rows would swamp a component's fourth moments.


class Group(NamedTuple):
    """The moments of a group's rows.

    Attributes:
        size: the number of rows, which for a component need not be whole.
        mean, variance, kurtosis: (d,).
        correlation: (d, d), with zeros for a feature that does not vary in the group.
        noise: the sum of the sampling variances of the correlations off the diagonal.
    """

    size: float
    mean: Floats
    variance: Floats
    kurtosis: Floats
    correlation: Floats
    noise: float


def _group(z: Floats, memberships: Floats) -> Group:
    """Returns a group's moments, from standardised rows and the share of each row that belongs to it."""
    size = float(memberships.sum())
    weights = memberships / size
    offsets = z - (mean := weights @ z)
    variance = weights @ offsets**2
    varies = variance > _ROUNDING
    u = offsets * varies / np.sqrt(np.where(varies, variance, 1))
    squares, correlation = u * u, u.T * weights @ u
    kurtosis = weights @ squares**2
    # The variance of a mean of products, summed over the pairs of different features (Ledoit and Wolf 2004).
    products = weights @ squares.sum(1) ** 2 - kurtosis.sum()
    noise = (products - (correlation**2).sum() + varies.sum()) / size
    return Group(size, mean, variance * varies, kurtosis, correlation, max(float(noise), 0.0))


def _groups(z: Floats, count: int, random_state: int) -> list[Group]:
    """Returns the components of one class's mixture, or the class itself."""
    if count == 1 or (count := min(count, len(np.unique(z, axis=0)), len(z) // LEAST_ROWS)) <= 1:
        return [_group(z, np.ones(len(z)))]
    kind = import_extra("sklearn.mixture", "study").GaussianMixture
    spread = z.std(0)
    own = (z - z.mean(0)) / np.where(spread**2 > _ROUNDING, spread, 1)
    with warnings.catch_warnings():  # A mixture short of its optimum is a distribution all the same.
        warnings.simplefilter("ignore", import_extra("sklearn.exceptions", "study").ConvergenceWarning)
        model = kind(count, reg_covar=_MIXTURE_RIDGE, random_state=random_state).fit(own)
    memberships = model.predict_proba(own)
    # A component around a few rows would give them away, so the mixture is fitted again with one fewer.
    if np.bincount(memberships.argmax(1), minlength=count).min() < LEAST_ROWS:
        return _groups(z, count - 1, random_state)
    memberships[memberships < _LEAST_MEMBERSHIP * memberships.max(1, keepdims=True)] = 0
    memberships /= memberships.sum(1, keepdims=True)
    return [_group(z, share) for share in memberships.T if share.any()]


def _variances(groups: list[Group], steps: Floats) -> Floats:
    """Returns the (groups, d) variances, each shrunk in log scale towards the pooled one by empirical Bayes.

    `steps` holds the least distance between two values of each feature.
    """
    sizes = np.array([[group.size] for group in groups])
    own, kurtosis = np.array([g.variance for g in groups]), np.array([g.kurtosis for g in groups])
    freedom = np.maximum(sizes - 1, 0)
    pooled = (sizes * own).sum(0) / max(freedom.sum(), 1)
    # A feature that varies only between the groups keeps a tenth of its whole spread within them.
    pooled = np.where(pooled > 0, pooled, 0.01)
    # A group without any spread is taken to have one more row, at the pooled distance from its mean.
    own = np.where(own > 0, own * sizes / np.maximum(freedom, 1), pooled / (sizes + 1))
    own = np.maximum(own, np.minimum(steps**2 / 12, pooled))  # Rounding to a grid hides this much variance.
    distance = np.log(own / pooled)
    # This is a log variance's sampling variance.
    noise = np.maximum(kurtosis - 1, 2) / np.maximum(freedom, 1e-9)
    signal = np.maximum((distance**2 / noise - 1).sum(0) / (1 / noise).sum(0), 0)
    return np.asarray(pooled * np.exp(distance * signal / (signal + noise)))


def _correlations(groups: list[Group]) -> tuple[list[Floats], float]:
    """Returns each group's correlations, shrunk towards the pooled ones by d rows and then towards the identity.

    It also returns the identity's share, which is the same for all groups. Otherwise a column that copies another
    would tell a large class from a small one.
    """
    d, n = len(groups[0].mean), sum(group.size for group in groups)
    pooled: Any = sum(group.size / n * group.correlation for group in groups)
    off_diagonal, noise, total, blends = 1 - np.eye(d), 0.0, 0.0, []
    pooled_noise = sum((group.size / n) ** 2 * group.noise for group in groups)
    for group in groups:
        own = group.size / (group.size + d)
        blends.append((own * group.correlation + (1 - own) * pooled) * off_diagonal)
        shared = 2 * own * (1 - own) * group.size / n  # The pooled correlation holds this group's rows too.
        noise += group.size * ((own**2 + shared) * group.noise + (1 - own) ** 2 * pooled_noise)
        total += group.size * (blends[-1] ** 2).sum()
    shrinkage = np.clip(noise / total, max(_LEAST_SHRINKAGE, 1 / n**2), 1) if total else 1
    return [(1 - shrinkage) * blend + np.eye(d) for blend in blends], float(shrinkage)


def _without_relations(z: Floats, labels: Integers, parts: list[Integers]) -> Residuals:
    groups = [_group(z[rows], np.ones(len(rows))) for rows in parts]
    within: Any = sum(
        g.size / len(z) * g.correlation * np.sqrt(np.outer(g.variance, g.variance)) for g in groups
    )
    return residuals(z, labels, within, _correlations(groups)[1])


def _mixed(correlation: Floats, scale: Floats, mixing: Floats) -> tuple[Floats, Floats]:
    """Returns the correlations and the scales of the columns themselves, from those of the residuals."""
    if np.array_equal(mixing, identity := np.eye(len(scale))):
        return correlation, scale
    root = np.linalg.cholesky(correlation).T * scale @ mixing
    root /= (scale := np.linalg.norm(root, axis=0))
    return root.T @ root + _RIDGE * len(scale) * identity, scale


def fit_gaussians(
    x: Floats,
    labels: Integers,
    priors: Floats,
    n_components: int,
    random_state: int,
    advance: Callable[[], Any],
) -> dict[str, Any]:
    """Returns the keywords of a `Problem` that at λ = 1 is the fit, and at λ = 0 has every class mean at the
    overall one.

    A class without rows gets the one Gaussian of all the rows. It calls `advance` once a class.
    """
    seen, labels = np.unique(labels, return_inverse=True)
    (n, d), sizes, x = x.shape, np.bincount(labels), without_exceptions(x, labels)
    count = len(sizes) * n_components
    checks.fits_memory(f"{count:,} covariances of {d:,} features", 200 * count * d * d + 48 * n * d)
    varies = np.ptp(x, axis=0) > 0
    middle = np.where(varies, x.mean(0), x[0])
    with np.errstate(over="ignore"):
        spread = np.where(varies, (x - middle).std(0), 1)
    if (beyond := ~np.isfinite(spread) | (spread == 0)).any():
        raise ValueError(
            f"the variance of feature {beyond.argmax()} is too large or too small for float64; change its unit, "
            'or use model="trees"'
        )
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
    z, mixing, copies, widening = _without_relations((x - middle) / spread, labels, members)
    differences = np.diff(np.sort(z, axis=0), axis=0)
    steps = differences.min(0, where=differences > 0, initial=np.inf)

    classes = []
    for rows in members:
        classes.append(_groups(z[rows], n_components, random_state))
        advance()
    groups = [group for own in classes for group in own]
    constant_spread = _CONSTANT_SPREAD * np.maximum(1, np.abs(middle))
    units = np.where(varies, spread, constant_spread)
    scales = np.where(varies & ~copies, np.sqrt(_variances(groups, steps) * widening), 1)
    shapes = (_mixed(*each, mixing) for each in zip(_correlations(groups)[0], scales, strict=True))

    densities, centers = [], []
    for own in classes:
        weights = np.array([group.size for group in own]) / sum(group.size for group in own)
        mean = weights @ np.array([group.mean for group in own])
        parts = [
            gaussian(correlation, loc=middle + spread * ((group.mean - mean) @ mixing), scale=units * scale)
            for group, (correlation, scale) in zip(own, shapes, strict=False)
        ]
        densities.append(parts[0] if len(parts) == 1 else mixture(parts, weights))
        centers.append(spread * (mean @ mixing))
    all_densities: list[Any] = [None] * len(priors)
    all_centers = np.zeros((len(priors), d))
    if len(seen) < len(priors):
        overall = fit_gaussians(x, np.zeros(n, int), np.ones(1), 1, random_state, advance)
        all_densities = overall["density"] * len(priors)
    for c, density, center in zip(seen, densities, centers, strict=True):
        all_densities[c], all_centers[c] = density, center
    return {"k": len(priors), "density": all_densities, "centers": all_centers, "priors": priors}
