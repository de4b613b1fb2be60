"""Gaussians, or mixtures of them, that resemble the classes of real data.

Features are measured in their spread within the classes. Each covariance leans on the pooled one as if that were
d more rows, and then on the identity by Ledoit and Wolf's share. That share is the same for all the classes: a
feature that never varies would otherwise tell a large class from a small one.
"""

import warnings
from typing import Any

import numpy as np

from jaxwgks.base import checks, seeds
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.extras import import_extra
from jaxwgks.base.progress import progress_bar
from jaxwgks.boundary.labeling.classes import ordered_classes
from jaxwgks.data.columns import Names, column_names
from jaxwgks.densities import gaussian, mixture
from jaxwgks.random.streams import named_stream

_LEAST_SHRINKAGE = 1e-6
_CONSTANT_SPREAD = 1e-3  # of max(1, |value|), for a feature that never varies


def _classes(y: Any, n: int) -> tuple[list[Any], Integers]:
    """Their names, as values that JSON keeps, and each row's class."""
    labels = np.asarray(y)
    if labels.shape not in ((n,), (n, 1)):
        raise ValueError(f"y must have one label for each of X's {n:,} rows; got shape {labels.shape}")
    classes, codes = ordered_classes(labels.ravel())
    names = [name.item() if isinstance(name, np.generic) else name for name in classes.tolist()]
    if any(
        not isinstance(name, str) and str(name) in ("None", "nan", "<NA>", "NaT", "inf") for name in names
    ):
        raise ValueError("y has missing labels; leave out those rows")
    if len(names) < 2:
        raise ValueError(f"y must hold at least two classes; got {len(names)}")
    if 2 * len(names) > n:
        raise ValueError(
            f"y has {len(names):,} different labels in {n:,} rows, so it does not look like classes; a fit needs "
            "two rows a class on average"
        )
    return [name if isinstance(name, str | int | float) else str(name) for name in names], codes


def _spreads(x: Floats, residuals: Floats) -> Floats:
    within, total = residuals.std(0), x.std(0)
    spread = np.where(within > 1e-6 * total, within, total)
    return np.where(np.ptp(x, axis=0) > 0, spread, _CONSTANT_SPREAD * np.maximum(1, np.abs(x[0])))


def _components(z: Floats, count: int, floor: float, seed: int) -> list[tuple[float, Floats, Floats]]:
    """The weight, mean and covariance of each, for one class's rows around their mean."""
    if count == 1 or (count := min(count, len(np.unique(z, axis=0)))) == 1:
        return [(1.0, np.zeros(z.shape[1]), z.T @ z / len(z))]
    model = import_extra("sklearn.mixture", "study").GaussianMixture(
        count, reg_covar=floor, random_state=seed
    )
    with warnings.catch_warnings():  # a mixture short of its optimum is a distribution all the same
        warnings.simplefilter("ignore", import_extra("sklearn.exceptions", "study").ConvergenceWarning)
        model.fit(z)
    return list(
        zip(model.weights_, model.means_, model.covariances_ - floor * np.eye(z.shape[1]), strict=True)
    )


def fitted(
    X: Any, y: Any, n_components: Any, seed: seeds.Seed, progress: bool | None
) -> tuple[dict[str, Any], Names]:
    """The keywords of a `Problem` that at λ = 1 is the fit, and at λ = 0 has every class mean at the overall one."""
    covariance = import_extra("sklearn.covariance", "study")
    columns, x = column_names(X), checks.points("X", X)
    count, state = checks.count("n_components", n_components), named_stream(seeds.as_integer(seed), "fit")[0]
    (n, d), (classes, codes) = x.shape, _classes(y, len(x))
    k, sizes = len(classes), np.bincount(codes)
    checks.fits_memory(f"{k * count:,} covariances of {d:,} features", 200 * k * count * d * d + 32 * n * d)

    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1])
    middle, means = x.mean(0), np.array([x[own].mean(0) for own in members])
    spread = _spreads(x, x - means[codes])
    z = (x - means[codes]) / spread
    shrinkage = max(float(covariance.ledoit_wolf_shrinkage(z, assume_centered=True)), _LEAST_SHRINKAGE)
    with progress_bar(k, "fitting", progress, "classes") as bar:
        parts = []
        for own in members:
            parts.append(_components(z[own], count, shrinkage, int(state)))
            bar.update()
        pooled = sum(
            size / n * w * cov for size, part in zip(sizes, parts, strict=True) for w, _, cov in part
        )

        def component(rows: float, mean: Floats, cov: Floats) -> Any:
            cov = (1 - shrinkage) * (rows * cov + d * pooled) / (rows + d) + shrinkage * np.eye(d)
            return gaussian(cov, loc=middle + spread * mean, scale=spread)

        densities = []
        for size, part in zip(sizes, parts, strict=True):
            each = [component(size * weight, mean, cov) for weight, mean, cov in part]
            densities.append(each[0] if len(each) == 1 else mixture(each, [weight for weight, _, _ in part]))
    label, named = getattr(y, "name", None), columns and all(isinstance(name, str) for name in columns)
    names = Names(columns if named else None, classes, label if isinstance(label, str) else None)
    return {"k": k, "density": densities, "centers": means - middle, "priors": sizes / n}, names
