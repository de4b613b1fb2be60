import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats
from truth import assert_agrees, assert_rate, simplex

import jaxwgks as jw

T = jw.transforms
TWO = np.array([[0.95, 0.05], [0.3, 0.7]])
THREE = np.array([[0.8, 0.2, 0], [0, 0.9, 0.1], [0.05, 0, 0.95]])


def near_the_right(x):
    flip = 0.4 / (1 + jnp.exp(-x[:, 0, None, None]))
    return (1 - flip) * jnp.eye(2) + flip * (1 - jnp.eye(2))


def best_error(problem, matrix, balanced=False):
    """By a sum over a grid. `matrix` may be a function of its points."""
    axis, k = np.linspace(-11, 11, 20_001 if problem.k == 2 else 601), problem.k
    x = np.stack(np.meshgrid(*[axis] * (k - 1)), -1).reshape(-1, k - 1)
    joint = stats.norm.pdf(x[:, None] - problem.lam * simplex(k)).prod(2) * problem.priors
    joint = (joint[..., None] * (np.asarray(matrix(x)) if callable(matrix) else matrix)).sum(1)
    return 1 - (joint / (k * joint.sum(0) if balanced else joint.sum())).max(1).sum()


def test_a_matrix_sets_the_flips_and_the_posteriors():
    problem = jw.Problem(3, clean_bayes_error=0.1, label_noise=THREE)
    clean_problem = problem.without_noise()
    assert problem.lam == jw.edge_length(0.1, 3) and clean_problem.bayes_error == 0.1
    X, y, clean = problem.sample(30_000, seed=3, clean_labels=True)
    assert_rate(clean_problem.predict(X) != clean, 0.1)
    for c, j in np.ndindex(3, 3):
        assert_rate(y[clean == c] == j, THREE[c, j]) if THREE[c, j] else np.testing.assert_(
            j not in y[clean == c]
        )
    p = special.softmax(stats.norm.logpdf(X[:, None] - problem.lam * simplex(3)).sum(2), 1)
    np.testing.assert_allclose(problem.posterior(X), p @ THREE, rtol=1e-10)


@pytest.mark.parametrize("noise", [0.0, 0.1, TWO], ids=["none", "rate", "matrix"])
@pytest.mark.parametrize(("kind", "target"), [("bayes_error", 0.18), ("balanced_error", 0.3)])
def test_targets_for_two_classes_are_exact(noise, kind, target):
    problem = jw.Problem(2, priors=[0.7, 0.3], label_noise=noise, **{kind: target})
    matrix = noise if np.ndim(noise) else np.array([[1 - noise, noise], [noise, 1 - noise]])
    assert best_error(problem, matrix, kind == "balanced_error") == pytest.approx(target, abs=1e-7)
    assert (problem.bayes_error, problem.bayes_error_stderr) == (
        pytest.approx(best_error(problem, matrix)),
        0,
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bayes_error", "balanced_error"])
def test_targets_under_any_matrix(kind):
    problem = jw.Problem(3, priors=[0.1, 0.2, 0.7], label_noise=THREE, **{kind: 0.25})
    assert best_error(problem, THREE, kind == "balanced_error") == pytest.approx(0.25, abs=1e-3)
    assert_agrees(problem.bayes_error, problem.bayes_error_stderr, best_error(problem, THREE))
    again = jw.Problem.from_json(problem.to_json())
    np.testing.assert_array_equal(again.sample(500, seed=0)[1], problem.sample(500, seed=0)[1])
    report = jw.evaluate(problem.predict, problem)
    assert_agrees(report.error.value, report.error.stderr, best_error(problem, THREE))


@pytest.mark.slow
def test_noise_that_depends_on_the_row(tmp_path):
    problem = jw.Problem(2, bayes_error=0.28, label_noise=near_the_right)
    assert best_error(problem, near_the_right) == pytest.approx(0.28, abs=1e-3)
    X, y, clean = problem.sample(40_000, clean_labels=True, seed=0)
    assert_rate(problem.predict(X) != y, 0.28, 5e-4)
    for c, center in enumerate(problem.centers[:, 0]):
        flips = integrate.quad(lambda x, m=center: 0.4 * special.expit(x) * stats.norm.pdf(x, m), -12, 12)[0]
        assert_rate(y[clean == c] != c, flips)
    recipe = jw.generate(problem, 200, tmp_path / "noisy.csv", posteriors=True, seed=0)
    assert jw.replay(recipe, label_noise=near_the_right).identical
    for function, cause in (
        (None, "pass the same label_noise"),
        (lambda x: near_the_right(-x), "not the label_n"),
    ):
        with pytest.raises(ValueError, match=cause):
            jw.replay(recipe, label_noise=function)


@pytest.mark.slow
def test_a_function_that_goes_wrong_far_out_is_caught():
    problem = jw.Problem(2, lam=0, label_noise=lambda x: near_the_right(x) * (x[:, 0, None, None] < 3.9))
    for call in (lambda: problem.sample(10**6, seed=0), lambda: problem.posterior([[5]])):
        with pytest.raises(ValueError, match="does not sum to 1"):
            call()


def test_noise_that_empties_a_class_warns(tmp_path):
    problem = jw.Problem(2, lam=1, label_noise=[[1, 0], [1, 0]], error_tol=0.1)
    for call in (
        lambda: problem.sample(20, seed=0),
        lambda: jw.generate(problem, 20, tmp_path / "d.csv", seed=0),
    ):
        with pytest.warns(jw.AccuracyWarning, match="no row with the label 1"):
            call()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lam": 1, "label_noise": THREE}, r"\(2, 2\) matrix"),
        ({"lam": 1, "label_noise": TWO.T}, "row 0.*pass its transpose"),
        (
            {"lam": 1, "label_noise": lambda x: jnp.broadcast_to(TWO.T, (len(x), 2, 2))},
            "return its transpose",
        ),
        ({"lam": 1, "label_noise": [[1.5, -0.5], [0, 1]]}, "negative"),
        ({"lam": 1, "label_noise": lambda x: TWO}, "jax.vmap"),
        ({"lam": 1, "label_noise": lambda x: np.exp(x)}, "JAX function"),
        ({"bayes_error": 0.1, "label_noise": TWO}, r"\(0.175, 0.375\]"),
        ({"bayes_error": 0.1, "label_noise": TWO[::-1]}, "between about 0.17"),
        ({"balanced_error": 0.3, "label_noise": near_the_right}, "each label's share"),
        ({"balanced_error": 0.6}, r"balanced_error must lie in \(0, 0.5\]"),
        ({"bayes_error": 0.1, "clean_bayes_error": 0.1}, "exactly one"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(ValueError, match=cause):
        jw.Problem(2, **options)
