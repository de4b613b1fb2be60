"""Errors of other densities without sampling, and every k from one pass."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import BUMPS, EXPONENTIAL, GUMBEL, NORMAL, D, bumps_pdf
from scipy import optimize, stats
from truth import assert_agrees, gaussian_error_with_priors, overlap_error, student_t_error

import jaxwgks as jw
from jaxwgks import kernels as K
from jaxwgks.curves import inverse
from jaxwgks.quadrature import errors

slow = pytest.mark.slow
LAPLACE = D.laplace()
CAUCHY = jw.Density(jax.random.cauchy, lambda x: -jnp.log1p(x * x).sum(-1))
# Each coordinate has two bumps of its own, which a mixture of vectors would share.
EACH_BUMPS = jw.Density(
    lambda key, shape: BUMPS.sample(key, (*shape, 1))[..., 0], lambda x: BUMPS.log_prob(x[..., None]).sum(-1)
)


def close(found, truth, rtol=1e-3):
    np.testing.assert_allclose(found, truth, rtol=rtol)


@pytest.mark.parametrize("most", [300, pytest.param(10**6, marks=slow)])
def test_a_gaussian_in_disguise_has_the_exact_errors(most):
    lam, k = np.array([0, 0.01, 3, 7, 13.5])[:, None], np.array([2, 3, 10, 77, most])
    close(jw.bayes_error(lam, k, density=D.gaussian(loc=5)), jw.bayes_error(lam, k))


@slow
def test_plain_functions_are_served_past_the_audited_number_of_features():
    close(jw.bayes_error(5, 100, density=NORMAL), jw.bayes_error(5, 100))


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_closed_forms_in_any_units(unit):
    lam = np.array([0.1, 3, 54])
    close(jw.bayes_error(lam * unit, 2, density=D.laplace(unit, loc=1e4 * unit)), np.exp(-lam / 2) / 2)
    box, lam = D.uniform(-unit, unit), np.array([1, 2 - 1e-9, 3])
    close(jw.bayes_error(lam * unit, 2, density=box), np.maximum(2 - lam, 0) / 4)
    p = 0.75 * np.exp(-15)
    close(jw.bayes_error(30 * unit, 16, density=D.laplace(unit), centers="grid"), 2 * p - p * p)


@slow
def test_the_axes():
    lam, k = np.array([1, 8, 45])[:, None], np.array([2, 5, 500])
    odds = (k - 1) * np.exp(-lam / np.sqrt(2))
    close(jw.bayes_error(lam[:2], k, density=GUMBEL, centers="axes"), (odds / (1 + odds))[:2])
    close(jw.bayes_error(45, 500, density=GUMBEL, centers="axes"), odds[2, 2])
    close(jw.bayes_error(2.0, 5, density=GUMBEL, centers=3 * np.eye(5) + 7), 1 - 1 / (1 + 4 * np.exp(-6)))
    close(jw.bayes_error(4, 10**12, centers="axes"), jw.bayes_error(4, 10**12), 1e-9)
    # A box's own class stands out unless its noise leaves it among the others, where all k then tie.
    close(jw.bayes_error(1, k, density=D.uniform(), centers="axes"), box_on_axes(1, k))


def box_on_axes(lam, k):
    p = 1 - lam / np.sqrt(2) / 2
    return p - (1 - (1 - p) ** k) / k


@slow
def test_priors():
    priors = np.array([0.05, 0.6, 0.15, 0.2])
    for lam in (0.5, 4, 12):
        truth = jw.bayes_error(lam, 4, priors=priors)
        close(
            [
                jw.bayes_error(lam, 4, density=D.gaussian(loc=1), priors=priors, centers=c)
                for c in (None, "axes")
            ],
            truth,
        )
    close(
        jw.bayes_error(3, 2, density=NORMAL, priors=[0.1, 0.9]),
        float(gaussian_error_with_priors(3, [0.1, 0.9])),
    )
    # Skew and priors together tell left from right.
    close(jw.bayes_error(1, 2, density=EXPONENTIAL, priors=[0.1, 0.9]), 0.1)
    close(jw.bayes_error(1, 2, density=EXPONENTIAL, priors=[0.1, 0.9], centers=[[0], [1]]), 0.1 / np.e)


@slow
def test_a_thousand_priors():
    priors = np.arange(1, 1001) / 500500
    close(jw.bayes_error(6, 1000, density=NORMAL, priors=priors), jw.bayes_error(6, 1000, priors=priors))


def test_spherical_mixtures():
    lam = np.array([0.5, 30, 1e4])
    for df in (0.5, 3, 200):
        close(jw.bayes_error(lam, 2, density=D.student_t(df)), stats.t.sf(lam / 2, df))
    close(jw.bayes_error(20, 10**6, density=D.student_t(3)), student_t_error(20, 10**6, 3, jw.bayes_error))
    noise = D.mixture([D.gaussian(), D.gaussian(scale=100)], [1 - 1e-5, 1e-5])
    close(
        jw.bayes_error(10, 7, density=noise),
        (1 - 1e-5) * jw.bayes_error(10, 7) + 1e-5 * jw.bayes_error(0.1, 7),
    )


@slow
@pytest.mark.parametrize(
    ("density", "lam", "k", "options"),
    [
        (LAPLACE, 9, 300, {}),
        (D.uniform(), 1, 100, {}),
        (EXPONENTIAL, 3, 50, {}),
        (CAUCHY, 60, 60, {}),
        (EACH_BUMPS, 5, 12, {}),
        (EACH_BUMPS, 1.9, 25, {"centers": "grid"}),
        (D.laplace([1, 0.1, 5], loc=[0, 1, 2]), 3, 4, {}),
        (D.uniform(), 1, 5, {"priors": [0.1, 0.3, 0.2, 0.15, 0.25]}),
        (LAPLACE, 3, 5, {"priors": [0.1, 0.3, 0.2, 0.15, 0.25], "centers": "axes"}),
    ],
    ids=["laplace", "box", "one-sided", "cauchy", "bumps", "grid", "unlike", "priors", "axes"],
)
def test_it_agrees_with_every_sampling_method(density, lam, k, options):
    truth = jw.bayes_error(lam, k, density=density, **options)
    for method in ("posterior", "paths")[: 1 + (options.get("centers") != "grid")]:
        found = jw.estimate_error(lam, k, density=density, method=method, n_samples=10**5, **options)
        assert_agrees(found.error, np.hypot(found.stderr, 2e-4 * truth), truth)


def _with_a_far_bump(x):
    bump = jnp.log(1e-9) - ((x - 3000.5) / 0.01) ** 2 / 2 - np.log(0.01)
    return jnp.logaddexp(-x * x / 2, bump).sum(-1)


def _with_a_far_box(x):
    return jnp.logaddexp(-jnp.abs(x), jnp.where(jnp.abs(x - 7e7) < 0.5, np.log(2e-10), -jnp.inf)).sum(-1)


@slow
def test_bumps_that_no_sample_shows_and_a_pole():
    close(jw.bayes_error(3000.5, 2, density=jw.Density(jax.random.normal, _with_a_far_bump)), 0.5e-9)
    close(jw.bayes_error(7e7, 2, density=jw.Density(jax.random.laplace, _with_a_far_box)), 0.5e-10)
    gamma = pytest.importorskip("numpyro.distributions").Gamma(0.2, 1.0)
    close(jw.bayes_error([0.01, 20], 2, density=gamma), stats.gamma.sf([0.01, 20], 0.2) / 2)


def _beta(a, b):
    return jw.Density(
        lambda key, shape: jax.random.beta(key, a, b, shape),
        lambda x: jax.scipy.stats.beta.logpdf(x, a, b).sum(-1),
        independent=True,
    )


@slow
def test_a_log_prob_that_is_infinite_at_its_poles():
    cdf = stats.beta(0.5, 0.5).cdf  # the two densities cross half-way along their overlap
    close(jw.bayes_error(0.4, 2, density=_beta(0.5, 0.5)), cdf(0.7) - cdf(0.4))


@slow
def test_such_poles_in_a_kernel_and_for_more_classes():
    close(K.bayes_error(0.4, 2, density=_beta(0.5, 2.0)), stats.beta(0.5, 2).sf(0.4) / 2, 1e-2)

    found = jw.bayes_error(0.4, 3, density=_beta(0.5, 2.0))
    sampled = jw.estimate_error(0.4, 3, density=_beta(0.5, 2.0), n_samples=2**17)
    assert abs(found - sampled.error) < 4 * sampled.stderr


@slow
def test_coordinates_that_differ_only_far_along_are_not_taken_for_alike():
    def scales(x):
        return jnp.where(jnp.arange(x.shape[-1]) < 70, 1.0, 3.0)

    def sample(key, shape):
        x = jax.random.laplace(key, shape)
        return x * scales(x)

    with pytest.raises(ValueError, match="need sampling"):
        jw.bayes_error(8, 100, density=jw.Density(sample, lambda x: -abs(x / scales(x)).sum(-1)))


def test_a_kernel_refuses_a_false_promise_of_alike_coordinates():
    scale = np.array([1, 3], np.float32)
    density = jw.Density(
        lambda key, shape: scale * jax.random.laplace(key, shape),
        lambda x: -abs(x / scale).sum(-1),
        independent=True,
    )
    with pytest.raises(ValueError, match="a value for each feature"):
        K.bayes_error(3.0, 3, density=density)
    with pytest.raises(ValueError, match="a value for each feature"):
        K.smoothed_error(jax.random.key(0), 3.0, 3, density, 64)


@slow
def test_the_inverse_takes_the_first_crossing():
    targets = np.array([0.5, 0.4999, 0.1, 1e-12])
    close(np.exp(-jw.edge_length(targets, 2, density=LAPLACE) / 2) / 2, targets)
    lam = jw.edge_length([[0.3], [1e-10]], [3, 50], density=D.gaussian(loc=1))
    close(jw.bayes_error(lam, [3, 50]), np.array([[0.3] * 2, [1e-10] * 2]))
    close(2 - jw.edge_length(1e-9, 2, density=D.uniform()), 4e-9)
    with pytest.warns(jw.AccuracyWarning, match="not monotone"):
        lam = jw.edge_length(0.1, 2, density=BUMPS)
    close(lam, optimize.brentq(lambda lam: overlap_error(bumps_pdf, lam) - 0.1, 1, 2))


@slow
@pytest.mark.filterwarnings("ignore:.*not monotone")
def test_the_inverse_finds_a_dip_that_lies_between_two_scanned_points():
    density = D.mixture([D.gaussian(loc=-2.0, scale=0.5), D.gaussian(loc=2.0, scale=0.5)])

    def pdf(x):
        return (stats.norm.pdf(x, -2, 0.5) + stats.norm.pdf(x, 2, 0.5)) / 2

    for target in (0.031974, 0.0319):
        first = optimize.brentq(lambda lam, e: overlap_error(pdf, lam) - e, 2, 2.17, (target,))
        close(jw.edge_length(target, 2, density=density), first, 3e-3)


TAILS = [
    stats.norm.sf,
    stats.laplace.sf,
    stats.t(0.7).sf,
    stats.uniform(-1, 2).sf,
    lambda x: 0.99 * stats.norm.sf(x) + 0.01 * stats.norm.sf(x / 10),
]


class UnevenGrid:
    """Stands in for the quadrature with a closed form, whose curve bends where each axis stops mattering."""

    one_bump, memory, sizes = True, None, (None,)

    def __init__(self, tail, sides, steps):
        self.tail, self.sides, self.steps = tail, sides, steps
        self.has_corners = tail(np.array(1.0)) == 0
        self.classes, self.scales = None, (1 / steps.max(), 2 / steps.min())

    def at(self, size, lam, k):
        wrong = 2 * (1 - 1 / self.sides) * self.tail(lam[:, None] * self.steps / 2)
        return -np.expm1(np.log1p(-wrong).sum(1, keepdims=True))

    def errors(self, lam, k, *accuracy):
        return errors.Bounded(error := self.at(None, lam, k), 0 * error)


def test_the_inverse_meets_rtol_at_a_few_targets_far_apart(monkeypatch):
    monkeypatch.setattr(inverse, "chance", lambda classes, k: 1 - 1 / k)
    rng = np.random.default_rng(0)
    for tail in TAILS * 20:
        axes, n, rtol = rng.integers(1, 4), rng.integers(1, 6), rng.choice([1e-2, 1e-3, 1e-4])
        grid = UnevenGrid(tail, rng.integers(2, 6, axes), np.exp(rng.uniform(0, 2, axes)))
        k = np.full(n, float(grid.sides.prod()))
        targets = np.where(rng.random(n) < 0.5, rng.uniform(0.01, 0.49, n), 10 ** rng.uniform(-9, -1, n))
        close(grid.at(None, inverse.edge_lengths(grid, targets, k, rtol).lam, k)[:, 0], targets, rtol)


def test_the_inverse_on_a_long_rectangle():
    lam = jw.edge_length([0.2, 1e-5], 4, centers=[[0, 0], [1, 0], [0, 5], [1, 5]])
    close(1 - stats.norm.cdf(lam / 2) * stats.norm.cdf(5 * lam / 2), [0.2, 1e-5])


def test_what_falls_short_warns_and_what_is_not_served_is_refused(monkeypatch):
    with pytest.warns(jw.AccuracyWarning, match="only known to be below"):
        jw.bayes_error(100, 2, density=LAPLACE)
    monkeypatch.setattr(errors, "SIZES", (96, 192))
    with pytest.warns(jw.AccuracyWarning, match=r"fell short of rtol = 1e-08.*0\.0327\d+ ±"):
        jw.bayes_error(8, 10, density=LAPLACE, rtol=1e-8)
    for k, options in [
        (3, {"density": D.gaussian([[1, 0.5], [0.5, 1]])}),
        (3, {"density": D.student_t(), "priors": [0.2, 0.3, 0.5]}),
        (5, {"density": LAPLACE, "centers": "grid"}),
        (3, {"density": BUMPS}),
        (10**7, {"density": LAPLACE}),
    ]:
        with pytest.raises(ValueError, match="need sampling: use estimate_error"):
            jw.bayes_error(1, k, **options)
    with pytest.raises(ValueError, match="at least 1e-13"):
        jw.edge_length(1e-20, 3, density=LAPLACE)


def test_searches_problems_and_commands_use_it(cli):
    found = jw.solve_edge_length([0.1, 1e-9], 2, density=LAPLACE)
    assert (found.solver, found.converged.all()) == ("quadrature", True)
    assert_agrees(found.lam, found.lam_stderr, -2 * np.log([0.2, 2e-9]))
    assert jw.Problem(2, bayes_error=0.1, density=LAPLACE).lam == pytest.approx(2 * np.log(5), rel=1e-3)
    close(jw.Problem(2, lam=3, density=LAPLACE).bayes_error, np.exp(-1.5) / 2, 1e-5)
    assert cli.json("error --k 2 --lam 3 --density laplace")["method"] == "quadrature"
    swept = cli.json("sweep --k 2,3,9 --lam 1,3 --density laplace --samples 1e4")
    assert swept["method"] == "paths"
    assert_agrees(swept["error"], swept["stderr"], np.array(swept["exact"]))


@slow
def test_a_table_picks_its_own_k(cli):
    assert cli.json("table --density laplace --k-max 80 --errors 1e-12,0.9")["method"] == "quadrature"
    curves, k = jw.load_curves("curves.csv"), np.array([2, 3, 43, 71, 79])
    for target in (1e-12, 3e-7, 0.02, 0.45):
        close(jw.bayes_error(curves.edge_length(target, k), k, density=LAPLACE), target, 5e-3)


def test_a_table_on_a_grid_is_not_interpolated_in_k():
    curves = jw.build_curves([4, 16], density=None, centers="grid", errors=[1e-6, 0.1])
    close(1 - stats.norm.cdf(curves.edge_length(1e-4, 4) / 2) ** 2, 1e-4)
    with pytest.raises(ValueError, match="one of the table's own"):
        curves.edge_length(0.01, 9)


def test_paths_gives_every_k_from_one_program(compilations):
    lam, k = np.array([1.0, 5])[:, None], np.arange(2, 60)
    with compilations() as seen:
        found = jw.estimate_error(lam, k, density=D.gaussian(loc=1), n_samples=20_000)
    assert found.method == "paths" and len(seen) <= 1
    assert_agrees(found.error, found.stderr, jw.bayes_error(lam, k))


@slow
def test_paths_under_both_plans_and_from_a_checkpoint(monkeypatch, tmp_path):
    call = {
        "lam": np.array([[0], [2], [3.0]]),
        "k": [2, 3, 300, 600],
        "density": D.uniform(-3, 3),
        "method": "paths",
    }
    whole = jw.estimate_error(**call, n_samples=3000)
    jw.estimate_error(**call, n_samples=1001, checkpoint=tmp_path / "run")
    monkeypatch.setenv("JAXWGKS_PLAN", "gpu")
    close(jw.estimate_error(**call, n_samples=3000, checkpoint=tmp_path / "run").error, whole.error, 1e-10)


def slope(f, x):
    return (f(1.01 * x) - f(0.99 * x)) / (0.02 * x)


@slow
def test_the_kernel_and_its_gradients_in_float32():
    def error(lam, scale):
        return K.bayes_error(lam, 30, density=D.gaussian(loc=1, scale=scale))

    lam = np.array([2.0, 12.0, -1.0])
    value, (in_lam, in_scale) = jax.jit(jax.vmap(jax.value_and_grad(error, (0, 1)), (0, None)))(lam, 1.0)
    truth = (jw.bayes_error(lam[:2] + 1e-5, 30) - jw.bayes_error(lam[:2] - 1e-5, 30)) / 2e-5
    close(value[:2], jw.bayes_error(lam[:2], 30))
    close(np.array([in_lam[:2], -in_scale[:2] / lam[:2]]), [truth, truth], 0.01)
    assert np.isnan([value[2], in_lam[2]]).all()


@slow
def test_a_gradient_at_a_jump():
    in_lam, in_width = jax.grad(
        lambda lam, w: K.bayes_error(lam, 5, density=D.uniform(-w, w), centers="axes"), (0, 1)
    )(1.0, 1.0)
    close(in_lam, slope(lambda lam: box_on_axes(lam, 5), 1.0), 0.01)
    close(in_width, slope(lambda w: box_on_axes(1 / w, 5), 1.0), 0.01)


@slow
def test_the_inverse_kernel():
    def lam(error, scale):
        return K.edge_length(error, 2, density=D.laplace(scale))

    value, (in_error, in_scale) = jax.value_and_grad(lam, (0, 1))(1e-6, 1e3)
    close([value, in_error, in_scale], [-2e3 * np.log(2e-6), -2e9, -2 * np.log(2e-6)], 0.01)
    first = K.edge_length(0.1, 2, density=BUMPS)
    close(overlap_error(bumps_pdf, float(first)), 0.1)
    assert first < 2
    in_df = jax.grad(lambda df: K.edge_length(0.01, 2, density=D.student_t(df)))(3.0)
    close(in_df, slope(lambda df: 2 * stats.t.isf(0.01, df), 3.0), 0.01)


@slow
def test_a_histogram_of_a_thousand_bins():
    p = np.histogram(np.random.default_rng(1).standard_t(4, 20_000), 1000, (-10, 10))[0] / 1.0
    p /= p.sum()

    def sample(key, shape, p):
        first, second = jax.random.split(key)
        return jax.random.choice(first, 1000, shape, p=p) + jax.random.uniform(second, shape)

    def log_prob(x, p):
        return jnp.where((x >= 0) & (x < 1000), jnp.log(p)[jnp.floor(x).astype(int)], -jnp.inf).sum(-1)

    # On a lattice of tenths the best of three likelihood ratios is a finite sum.
    own, other = np.r_[np.zeros(3003), np.repeat(p, 10) / 10], np.r_[np.repeat(p, 10) / 10, np.zeros(3003)]
    ratios = own[other > 0] / other[other > 0]
    below = np.cumsum(other[other > 0][np.argsort(ratios)])
    truth = 1 - own[other == 0].sum() - np.sort(ratios) @ np.diff(below**3, prepend=0) / 3
    density = jw.Density(sample, log_prob, params={"p": p})
    close(jw.bayes_error(300.3 * np.sqrt(2), 3, density=density, centers="axes"), truth)


@slow
def test_float32_rounding_is_not_taken_for_a_jump():
    def in_scale(loc):
        return jax.grad(lambda scale: K.bayes_error(3.0, 2, density=D.gaussian(loc=loc, scale=scale)))(1.0)

    close(jax.lax.map(in_scale, jnp.array([0.0, 3, 30, 1000])), 1.5 * stats.norm.pdf(1.5), 0.01)


def test_the_inverse_meets_rtol_at_many_targets_on_a_curve_with_corners(monkeypatch):
    """Along each axis of a grid a box's error ends in a corner, and impulsive noise bends into a floor."""
    monkeypatch.setattr(inverse, "chance", lambda classes, k: 1 - 1 / k)
    rng = np.random.default_rng(0)
    tails = (
        lambda x: np.maximum(1 - x, 0) / 2,
        lambda x: 0.99 * stats.norm.sf(x) + 0.01 * stats.norm.sf(x / 300),
    )
    for tail in tails * 10 + tails[:1] * 100:
        axes, n, rtol = rng.integers(1, 4), rng.integers(17, 80), rng.choice([1e-2, 1e-3, 1e-4])
        grid = UnevenGrid(tail, rng.integers(2, 6, axes), np.exp(rng.uniform(0, 2, axes)))
        k, targets = np.full(n, float(grid.sides.prod())), 0.49 * 10 ** rng.uniform(-4, 0, n)
        close(grid.at(None, inverse.edge_lengths(grid, targets, k, rtol).lam, k)[:, 0], targets, rtol)
