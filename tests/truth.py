"""Reference values that share no code with the package."""

import mpmath
import numpy as np
from scipy import special, stats

# Tests make thousands of comparisons, and a correct one strays this far once in two million.
SIGMAS = 5


def _integral(integrand, low, high):
    """mpmath's tolerance is absolute, so the integrand is scaled to peak at 1, and cut where it is 1e-16."""
    xs = np.arange(low, high, 0.5).tolist()
    values = [integrand(mpmath.mpf(x)) for x in xs]
    peak = max(values)
    kept = [x for x, value in zip(xs, values, strict=True) if value > peak * 1e-16]
    pieces = np.arange(kept[0] - 1, kept[-1] + 1.5, 1).tolist()
    return peak * mpmath.quad(lambda x: integrand(x) / peak, pieces, method="gauss-legendre")


def _log_cdf(x):
    return mpmath.log1p(-mpmath.ncdf(-x)) if x > 0 else mpmath.log(mpmath.ncdf(x))


def gaussian_error(lam, k):
    a = mpmath.mpf(lam) / mpmath.sqrt(2)
    return _integral(lambda x: -mpmath.npdf(x - a) * mpmath.expm1((k - 1) * _log_cdf(x)), -10, float(a) + 10)


def gaussian_error_with_priors(lam, priors):
    a = mpmath.mpf(lam) / mpmath.sqrt(2)
    values, counts = (v.tolist() for v in np.unique(priors, return_counts=True))

    def class_error(own):
        def integrand(z):
            rivals = zip(values, counts, strict=True)
            log_wins = sum((n - (p == own)) * _log_cdf(z + a + mpmath.log(own / p) / a) for p, n in rivals)
            return -mpmath.npdf(z) * mpmath.expm1(log_wins)

        return _integral(integrand, -45, 10)

    return sum(p * n * class_error(p) for p, n in zip(values, counts, strict=True))


def assert_agrees(value, stderr, truth):
    np.testing.assert_array_less(
        np.abs(np.asarray(value) - truth), SIGMAS * np.asarray(stderr) + 1e-15 * np.abs(truth)
    )


def assert_covers(hits, trials):
    """Fails only where a coverage of 95% is implausible."""
    assert np.min(hits) >= stats.binom.ppf(1e-6, trials, 0.95)


def student_t_error(lam, k, df, gaussian):
    """The Gaussian error averaged over the χ² factor, by the midpoint rule in its logit."""
    u = special.expit(np.linspace(-25, 25, 501))
    return (gaussian(lam * np.sqrt(stats.chi2.ppf(u, df) / df), k) * u * (1 - u)).sum() * 0.1


def overlap_error(pdf, lam):
    """Two classes in one dimension."""
    x = np.linspace(-30, 40, 700_001)
    return np.minimum(pdf(x), pdf(x - lam)).sum() * 1e-4 / 2


def simplex(k):
    steps = [(j, np.sqrt(2 * j * (j + 1))) for j in range(1, k)]
    return np.array([[(1 if c < j else -j * (c == j)) / norm for j, norm in steps] for c in range(k)])


def assert_rate(hits, rate, stderr=0.0):
    assert_agrees(np.mean(hits), np.hypot(np.sqrt(rate * (1 - rate) / len(hits)), stderr), rate)
