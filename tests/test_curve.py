"""The choice between a closed form, the quadrature and sampling, and the root finder for curves without noise."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import D
from scipy import stats
from truth import assert_agrees

import jaxwgks as jw
from jaxwgks.base import plans
from jaxwgks.special.roots import differentiable_crossing, first_crossing


def test_roots_of_many_curves_in_any_units():
    root, power = np.meshgrid(np.geomspace(1e-20, 1e20, 21), [0.2, 1, 7])
    found = first_crossing(lambda x: 1 - (x / root) ** power, np.ones(root.shape), 1e-14, most_steps=200)
    np.testing.assert_allclose(found, root, rtol=1e-12)


def test_short_steps_find_the_first_of_several_crossings_and_a_jump_is_closed_in_on():
    found = first_crossing(
        lambda x: np.cos(x) + 0.9, np.float64(0.1), 1e-13, further=lambda x: 1.05 * x, most_steps=200
    )
    assert found == pytest.approx(np.arccos(-0.9), rel=1e-12)
    assert first_crossing(lambda x: np.sign(np.pi - x), np.float64(1), 1e-3) == pytest.approx(
        np.pi, rel=1e-12
    )


@pytest.mark.parametrize("plan", ["cpu", "gpu"])
def test_a_root_under_jit_has_the_derivatives_of_the_implicit_function(plan):
    def root(a):
        return differentiable_crossing(lambda x: a - x**3, jnp.ones(()), 1e-6, most_steps=20)

    with plans.using(plans.Plan(plan == "gpu", True)):
        found = jax.jit(lambda a: (root(a), jax.grad(root)(a), jax.grad(jax.grad(root))(a)))(8.0)
    np.testing.assert_allclose(found, [2, 1 / 12, -1 / 144], rtol=1e-5)


def test_every_call_takes_the_closed_form_of_two_gaussians():
    cov, centers = np.array([[2, 1], [1, 3.0]]), np.array([[0, 0], [1, 0.5]])
    classes = {"density": D.gaussian(cov), "centers": centers}
    lam = 2 * stats.norm.isf(0.1) / np.sqrt(centers[1] @ np.linalg.solve(cov, centers[1]))
    searched = jw.solve_edge_length(0.1, 2, **classes)
    varied = jw.solve_parameter(0.1, 2, lambda lam: {"lam": lam, **classes}, (0.1, 50))
    curves = jw.build_curves(2, errors=[0.1, 0.3], **classes)
    assert searched.method == varied.method == curves.method == "exact"
    assert searched.status == varied.status == "converged"
    found = jw.edge_length(0.1, 2, **classes), searched.lam, jw.Problem(2, bayes_error=0.1, **classes).lam
    assert found == pytest.approx([lam] * 3, rel=1e-10)
    assert (varied.parameter, curves.edge_length(0.1, 2)) == pytest.approx([lam] * 2, rel=1e-4)
    assert jw.bayes_error(lam, 2, **classes) == pytest.approx(0.1, rel=1e-10)


def test_a_status_says_why_an_estimate_or_a_search_fell_short():
    with pytest.warns(jw.AccuracyWarning) as caught:
        found = jw.estimate_error([0, 3, 12], 2, method="extreme", rtol=0.03, max_samples=2**13)
        short = jw.solve_edge_length(0.1, 2, method="extreme", solver="multisection", max_samples=2**13)
    assert found.status.tolist() == ["converged", "imprecise", "unresolved"] and short.status == "imprecise"
    assert {warning.filename for warning in caught} == {__file__}


def test_a_search_by_gradient_and_its_gradient():
    """The README's quick run holds one of each."""
    found = jw.solve_edge_length(0.1, 2, density=D.laplace(2.0), solver="gradient", error_tol=5e-3)
    assert found.converged and found.solver == "gradient"
    assert_agrees(found.lam, found.lam_stderr, 4 * np.log(5))
    assert_agrees(
        found.gradient["scale"], np.hypot(found.gradient_stderr["scale"], found.lam_stderr / 2), 2 * np.log(5)
    )


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_two_gaussians_in_any_units(unit):
    assert jw.edge_length(0.1, 2, centers=[[0, 0], [unit, 0]]) * unit == pytest.approx(
        2 * stats.norm.isf(0.1)
    )
