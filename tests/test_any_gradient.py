"""The sampling kernels give the right value or NaN, and so do their derivatives, for any density."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import BUMPS, NORMAL, D, bumps_pdf
from scipy import optimize, special, stats
from truth import assert_agrees, overlap_error

import jaxwgks as jw
from jaxwgks import kernels as K

slow = pytest.mark.slow
KEY, KEYS, N = jax.random.key(2), jax.random.split(jax.random.key(4), 24), 2**13
# A central difference is biased by the square of its step, which at N samples is about this share of a slope.
BIAS = 0.015


def slopes(f, x, step=1e-3):
    return np.array([(f(x + move) - f(x - move)) / (2 * step) for move in step * np.eye(len(x))])


def assert_gradient(gradient, x, truth):
    """`gradient(x, key)` is jitted under `vmap` over the keys."""
    values = np.asarray(gradient(np.float32(x), KEYS), float)
    assert stats.sem(values).max() < 0.03 * np.abs(truth).max()
    assert_agrees(values.mean(0), stats.sem(values) + BIAS / 5 * np.abs(truth).max(), truth)


def over_keys(f):
    return jax.jit(jax.vmap(jax.grad(f), (None, 0)))


# Each has a density of two parameters, its pdf from SciPy, and the ranges from which those are drawn.
def _truncated(a, b):
    def log_prob(x):
        return jnp.where((x > -a) & (x < b), -x * x / 2, -jnp.inf).sum(-1)

    return jw.Density(lambda key, shape: jax.random.truncated_normal(key, -a, b, shape), log_prob)


def _weibull(shape_, scale):
    def log_prob(x):
        return jnp.where(x > 0, (shape_ - 1) * jnp.log(abs(x)) - abs(x / scale) ** shape_, -jnp.inf).sum(-1)

    return jw.Density(lambda key, shape: scale * jax.random.exponential(key, shape) ** (1 / shape_), log_prob)


FAMILIES = {
    "truncated normal": (_truncated, lambda a, b: stats.truncnorm(-a, b).pdf, [(1, 2.5), (1, 2.5)]),
    "Weibull": (_weibull, lambda c, scale: stats.weibull_min(c, scale=scale).pdf, [(1, 3.5), (1, 2)]),
    "a box in a Gaussian": (
        lambda w, high: D.mixture([D.uniform(-1, high), D.gaussian()], jnp.stack([w, 1 - w])),
        lambda w, high: lambda x: w * stats.uniform.pdf(x, -1, high + 1) + (1 - w) * stats.norm.pdf(x),
        [(0.2, 0.8), (0.8, 2)],
    ),
}


def two_classes(pdf, lam, prior, cost=1.0, information=False):
    x = np.linspace(-7, 16, 2**20)
    joint = np.array([prior * pdf(x), (1 - prior) * pdf(x - lam)])
    if information:
        each = special.entr(joint.sum(0)) - special.entr(joint).sum(0)
        return np.trapezoid(each, x) + stats.entropy([prior, 1 - prior])
    return np.trapezoid(np.minimum(cost * joint[0], joint[1]), x)


@pytest.mark.parametrize(
    ("name", "kernel"), list(zip(FAMILIES, ("cost", "log_error", "mutual_information"), strict=True))
)
@slow
def test_gradients_of_random_densities_agree_with_differences_of_the_truth(name, kernel):
    """The first two close over their parameters. A Weibull's edge is steep for some shapes, and smooth for others."""
    density_of, pdf_of, ranges = FAMILIES[name]

    def ours(x, key):
        classes = {"centers": jnp.stack([0 * x[:1], x[1:2]]), "priors": jnp.stack([x[2], 1 - x[2]])}
        arguments = key, x[0], 2, density_of(*x[3:]), N
        if kernel == "cost":
            return K.smoothed_error(*arguments, cost=[[0, 1.5], [1, 0]], **classes)
        found = getattr(K, kernel)(*arguments, **classes)
        return jnp.exp(found.log_error) if kernel == "log_error" else found

    def truth(x):
        cost, information = 1.5 if kernel == "cost" else 1, kernel == "mutual_information"
        return two_classes(pdf_of(*x[3:]), x[0] * x[1], x[2], cost, information)

    gradient, points = over_keys(ours), stats.qmc.LatinHypercube(5, seed=0).random(4)
    for x in stats.qmc.scale(points, *zip((0.6, 1.2), (0.8, 1.2), (0.25, 0.35), *ranges, strict=True)):
        assert_gradient(gradient, x, slopes(truth, x, 1e-2))


def test_a_box_has_its_slopes_at_any_edge_length_in_any_units():
    gradient = jax.jit(
        jax.value_and_grad(lambda x: K.smoothed_error(KEY, x[0], 2, D.uniform(-x[1], x[1]), 2**16))
    )
    for lam, unit in ((1, 1), (0, 1), (1.9, 1), (1, 1e-9), (0, 1e9)):
        value, found = gradient(jnp.array([lam * unit, unit], float))
        assert value == pytest.approx((1 - lam / 2) / 2, abs=1e-3)
        np.testing.assert_allclose(found * unit, [-0.25, lam / 4], atol=0.02)
    assert all(np.isnan(each).all() for each in gradient(jnp.array([1.0, -1.0])))


@slow
def test_at_an_edge_length_of_0_the_slope_is_that_from_the_right():
    truth = (jw.bayes_error(1e-6, 3) - 2 / 3) / 1e-6
    functions = [
        lambda lam, key: K.smoothed_error(key, lam, 3, NORMAL, N),
        lambda lam, key: jnp.exp(K.log_error(key, lam, 3, D.gaussian(), N, centers="circle").log_error),
        lambda lam, key: K.orthant_error(key, lam, 3, N).error,
    ]
    for f in functions:
        values = np.asarray(over_keys(f)(0.0, KEYS))
        assert_agrees(values.mean(), stats.sem(values) + 1e-4, truth)


@slow
def test_a_second_derivative_is_right_or_nan():
    def second(f):
        return np.asarray(jax.jit(jax.vmap(jax.hessian(f), (None, 0)))(1.0, KEYS))

    counted = second(lambda lam, key: K.extreme_error(key, lam, 2, N).error)
    assert_agrees(counted.mean(), stats.sem(counted), stats.norm.pdf(0.5) / 8)
    assert np.isnan(second(lambda lam, key: K.smoothed_error(key, lam, 2, D.gaussian(), 100))).all()
    # The value that comes with a gradient still has its own.
    value = jax.value_and_grad(lambda lam: K.smoothed_error(KEY, lam, 2, D.gaussian(), N))
    assert jax.grad(lambda lam: value(lam)[0])(1.0) == pytest.approx(-stats.norm.pdf(0.5) / 2, rel=0.01)


def _own_laplace(scale):
    return jw.Density(
        lambda key, shape: scale * jax.random.laplace(key, shape), lambda x: -abs(x).sum(-1) / scale
    )


@pytest.mark.parametrize(
    "classes",
    [
        lambda v: {"density": D.gaussian(scale=v)},
        pytest.param(lambda v: {"density": D.laplace(), "centers": jnp.eye(3) * jnp.sqrt(v)}, marks=slow),
        pytest.param(
            lambda v: {"density": D.mixture([D.laplace(), D.gaussian()], jnp.stack([v, 1 - v]))}, marks=slow
        ),
        pytest.param(lambda v: {"density": _own_laplace(v)}, marks=slow),
    ],
    ids=["scale", "centres", "weight", "the user's scale"],
)
def test_invalid_values_give_nan_however_many_samples_there_are(classes):
    error = jax.jit(lambda v: K.smoothed_error(KEY, 2.0, 3, n_samples=5000, **classes(v)))
    assert 0 < error(0.5) < 0.6 and np.isnan([error(-0.01), error(np.nan)]).all()


def gray_bit_errors(lam):
    """The bit errors of four Gray-coded levels, where each bit is decided for itself."""
    x = np.linspace(-15, 25, 2**16)
    a, b, c, d = (stats.norm.pdf(x, lam * level) / 4 for level in range(4))
    return np.trapezoid(np.minimum(a + b, c + d) + np.minimum(a + d, b + c), x) / 2


@slow
def test_a_bit_error_rate_is_differentiable():
    cost = np.array([[bin(a ^ b).count("1") / 2 for b in (0, 1, 3, 2)] for a in (0, 1, 3, 2)])

    def rate(x, key):
        return (
            K.smoothed_error(key, x[0], 4, None, N, centers=np.arange(4)[:, None], cost=x[1] * cost + 1) - 1
        )

    x = np.array([1.5, 2.0])
    assert_gradient(over_keys(rate), x, slopes(lambda x: x[1] * gray_bit_errors(x[0]), x))


@slow
def test_edge_lengths_by_sampling_and_their_gradients():
    def lam(errors, scale):
        return K.edge_length(errors, 2, density=D.laplace(scale), key=KEY, n_samples=2**15)

    errors = np.float32([0.5, 0.4, 0.1, 0.01, 1e-5, 0.6, -1])
    found, by_scale = jax.jit(lambda errors: jax.jvp(lambda scale: lam(errors, scale), (2.0,), (1.0,)))(
        errors
    )
    np.testing.assert_allclose(found[:4], -4 * np.log(2 * errors[:4]), rtol=0.01)
    np.testing.assert_allclose(by_scale[:4], found[:4] / 2, rtol=0.01, atol=0.01)
    assert np.isnan(found[4:]).all() and np.isnan(by_scale[4:]).all()  # too rare, above chance, and invalid


@slow
def test_an_edge_length_by_sampling_follows_a_jump():
    """A box from -1 to `high`, with its second centre at c, has an error of (1 - c·λ/(1 + high))/2."""

    def lam(x, key):
        centers = jnp.stack([0 * x[:1], x[2:]])
        return K.edge_length(x[0], 2, density=D.uniform(-1, x[1]), centers=centers, key=key, n_samples=N)

    x = np.array([0.2, 1.5, 0.5])
    assert_gradient(over_keys(lam), x, slopes(lambda x: (1 - 2 * x[0]) * (1 + x[1]) / x[2], x))


@slow
def test_an_edge_length_by_sampling_is_the_first_crossing_or_nan():
    first = optimize.brentq(lambda lam: overlap_error(bumps_pdf, lam) - 0.1, 0.5, 2)
    assert K.edge_length(0.1, 2, density=BUMPS, key=KEY, n_samples=N) == pytest.approx(first, rel=0.02)
    # Two of these classes share a centre, so the error never falls below 1/3.
    found = K.edge_length(np.float32([0.4, 1 / 3, 0.3]), 3, centers=[[0], [0], [1]], key=KEY, n_samples=N)
    assert found[0] == pytest.approx(2 * stats.norm.isf(0.1), rel=0.03) and np.isnan(found[1:]).all()
    with pytest.raises(ValueError, match="both key and n_samples"):
        K.edge_length(0.1, 2, density=BUMPS, key=KEY)
    with pytest.raises(ValueError, match="need sampling: pass key and n_samples"):
        K.edge_length(0.1, 3, density=BUMPS)


@slow
def test_the_quadratures_kernels_follow_a_jump_that_a_traced_value_moves():
    def error(x):
        density = _truncated(x[1], x[1])
        return K.bayes_error(x[0], 2, density=jw.Density(*density.functions, independent=True))

    def truth(x):
        return (stats.norm.cdf(-x[0] / 2) - stats.norm.cdf(-x[1])) / (1 - 2 * stats.norm.cdf(-x[1]))

    gradient = jax.jit(jax.grad(error))
    for x in np.array([[1, 1.5], [0, 1.5]]):
        np.testing.assert_allclose(gradient(x), slopes(truth, x), atol=1e-3)


@slow
def test_one_centre_among_many_has_its_own_slope():
    """Neighbours in exponential noise are confused with a chance of exp(-gap), however small a part of the whole."""
    noise = jw.Density(jax.random.exponential, lambda x: jnp.where(x >= 0, -x, -jnp.inf).sum(-1))
    levels = np.arange(16) + np.random.default_rng(0).uniform(-0.25, 0.25, 16)
    gradient = over_keys(lambda x, key: K.smoothed_error(key, 1.0, 16, noise, N, centers=x[:, None]))
    assert_gradient(gradient, levels, slopes(lambda x: np.exp(-np.diff(x)).sum() / 16, levels))


@slow
def test_a_light_component_has_its_own_slope():
    def error(x, key):
        density = D.mixture([D.gaussian(), D.uniform(x[0] - 0.5, x[0] + 0.5)], [0.97, 0.03])
        return K.smoothed_error(key, 1.0, 2, density, 2**15, centers=[[0], [1]])

    def truth(x):
        return two_classes(lambda t: 0.97 * stats.norm.pdf(t) + 0.03 * (abs(t - x[0]) < 0.5), 1, 0.5)

    assert_gradient(over_keys(error), [0.5], slopes(truth, np.array([0.5]), 1e-2))


@slow
def test_a_density_that_is_far_finer_than_its_spread():
    line, scales, weights = [[0], [1]], np.array([1e-4, 1]), np.array([0.2, 0.8])
    spike = D.mixture([D.gaussian(scale=scale) for scale in scales], weights)
    value, slope = jax.value_and_grad(lambda lam: K.smoothed_error(KEY, lam, 2, spike, N, centers=line))(2e-4)
    assert value == pytest.approx(weights @ stats.norm.sf(1e-4 / scales), rel=0.01)
    assert slope == pytest.approx(-weights @ stats.norm.pdf(1e-4, scale=scales) / 2, rel=0.05)
    comb = D.mixture([D.gaussian(loc=float(place), scale=0.1) for place in range(16)])
    found = K.edge_length(0.1, 2, density=comb, centers=line, key=KEY, n_samples=N)
    assert found == pytest.approx(0.2 * stats.norm.isf(0.1), rel=0.03)


@slow
def test_a_closure_that_indexes_its_weights_keeps_sobol_points():
    def error(weights, key):
        def sample(key, shape):
            return weights[0] * jax.random.normal(key, shape)

        density = jw.Density(sample, lambda x: -((x / weights[0]) ** 2).sum(-1) / 2)
        return K.smoothed_error(key, 2.0, 2, density, N, centers=[[0], [1]])

    # Independent samples would scatter by 1.6e-3.
    assert jax.jit(jax.vmap(error, (None, 0)))(jnp.ones(1), KEYS).std() < 1e-4


@pytest.mark.parametrize("density", [None, pytest.param(D.laplace(2), marks=slow)])
def test_a_density_serves_a_kernel_in_float32_and_then_the_engine(density):
    """JAX remembers the float type of an array that a live program holds."""
    line = np.float32([[0], [1]])
    gradient = jax.jit(jax.grad(lambda centers: K.smoothed_error(KEY, 2.0, 2, density, 256, centers=centers)))
    assert gradient(line)[1] < 0
    found = jw.estimate_error(2, 2, density=density, centers=line, method="posterior", n_samples=N)
    assert_agrees(found.error, found.stderr, np.exp(-0.5) / 2 if density else stats.norm.sf(1))
