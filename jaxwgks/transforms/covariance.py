"""Linear maps that give data a chosen covariance (Frasch et al. 2011, section 3.5.5)."""

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.base.random.host_random import HostRandom


def _deviations(variances: Floats) -> Floats:
    """Returns the standard deviations, with 1 for a feature that does not vary."""
    return np.sqrt(np.where(variances > 0, variances, 1))


def root(cov: Floats, rank: int) -> tuple[Floats, Floats]:
    """Returns R with RᵀR = cov, and an orthonormal basis, in columns, of the correlation matrix's range.

    R is the correlation's symmetric root times the deviations. Unlike eigenvectors that is unique, so it
    replays, and features in very different units do it no harm.
    """
    scale = _deviations(np.diag(cov))
    values, vectors = np.linalg.eigh(cov / scale / scale[:, None])
    values, vectors = values[-rank:], vectors[:, -rank:]
    return (vectors * np.sqrt(values)) @ vectors.T * np.sqrt(np.diag(cov)), vectors


def _nearest_frame(matrix: Floats) -> Floats:
    """Returns the nearest matrix with orthonormal rows, which is the polar factor."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def recolored(mixing: Floats, cov: Floats, random: HostRandom) -> Floats:
    """For data w·mixing with white w, returns the matrix to put in place of `mixing` for the covariance `cov`."""
    rank, n = mixing.shape
    if cov.shape != (n, n):
        raise ValueError(f"cov must have shape ({n}, {n}), as the data have {n} features; got {cov.shape}")
    if (given := checks.rank(cov)) != rank:
        why = (
            "a lower one would change the Bayes error"
            if given < rank
            else "add noise features for a higher one"
        )
        raise ValueError(f"cov must have rank {rank}, as the data have, not {given}; {why}")
    target, basis = root(cov, rank)
    if rank == n:
        return _nearest_frame(mixing / np.linalg.norm(mixing, axis=0)) @ target
    # The old subspace may be at right angles to the new one, so no map between them is the nearest.
    return _nearest_frame(random.normal((rank, n)) @ basis) @ basis.T @ target


def match_covariance(X: ArrayLike, cov: ArrayLike) -> Floats:
    """The rows of X, mapped linearly about their mean so that `np.cov` of this one sample is `cov`.

    This is the paper's form. The map depends on the sample, so a problem's posteriors do not apply to the
    result; `FixCovariance` acts on the distribution instead.

    Args:
        X: (n, d) rows.
        cov: a (d, d) matrix of the same rank as their own covariance.

    Returns:
        The new rows.
    """
    x, target = checks.points("X", X), checks.covariance("cov", cov)
    mean = x.mean(0)
    centered = np.where(np.ptp(x, axis=0) > 0, x - mean, 0)
    rank = checks.rank(centered.T @ centered)
    if not rank:
        raise ValueError("X needs at least two different rows to have a covariance")
    white = np.linalg.svd(centered / _deviations(centered.var(0)), full_matrices=False)[0][:, :rank]
    return mean + np.sqrt(len(x) - 1) * white @ recolored(white.T @ centered, target, HostRandom(0, "match"))
