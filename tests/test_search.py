from pathlib import Path

import numpy as np
import optax
import pytest
from examples import BUMPS, EXPONENTIAL, GUMBEL, NORMAL, D, bumps_pdf
from scipy import stats
from truth import assert_agrees, overlap_error, student_t_error

import jaxwgks as jw


def assert_solves(solution, true_error):
    """The check is honest about the true error at the answer, and so is the answer's own error bar."""
    lam, target = solution.lam, solution.target
    assert np.all(solution.converged)
    assert np.all(
        np.abs(solution.error - target) + 2 * solution.error_stderr <= np.minimum(1e-3, target / 20)
    )
    assert_agrees(solution.error, solution.error_stderr, true_error(lam))
    assert np.all(true_error(lam - 5 * solution.lam_stderr) > target)
    assert np.all(true_error(lam + 5 * solution.lam_stderr) < target)


@pytest.mark.parametrize(("solver", "used"), [("auto", "multisection"), ("gradient",) * 2])
def test_solvers_agree_with_the_quadrature(solver, used):
    priors = [0.1, 0.2, 0.7]
    solution = jw.solve_edge_length(
        [0.02, 0.2, 0.02], 3, density=NORMAL, priors=priors, solver=solver, method="posterior"
    )
    assert solution.solver == used and not solution.other_crossings.any()
    assert_solves(solution, lambda lam: jw.bayes_error(lam, 3, priors=priors))


@pytest.mark.slow
def test_the_users_optimiser_descends():
    solution = jw.solve_edge_length(
        0.2, 3, density=NORMAL, priors=[0.1, 0.2, 0.7], solver="gradient", optimizer=optax.sgd(0.2)
    )
    descent = [step.lam for step in solution.history if step.stage == "descent"]
    # smoothing leads it off and back
    assert np.std(descent[-25:]) > 0 and np.ptp(descent) > 0.02 * solution.lam
    assert np.mean(descent[-25:]) == pytest.approx(solution.lam, rel=0.03)


@pytest.mark.parametrize(
    ("density", "target", "true_error"),
    [
        (D.uniform(), 0.1, lambda lam: (1 - lam / 2) / 2),
        (D.uniform(), 2e-4, lambda lam: (1 - lam / 2) / 2),
        (EXPONENTIAL, 0.1, lambda lam: np.exp(-lam) / 2),
        (D.student_t(1), 0.003, lambda lam: stats.cauchy.sf(lam / 2)),
        (D.laplace(1e-3), 0.1, lambda lam: np.exp(-lam / 2e-3) / 2),
        (D.laplace(1e3), 0.499, lambda lam: np.exp(-lam / 2e3) / 2),
        (D.laplace(), 1e-4, lambda lam: np.exp(-lam / 2) / 2),
    ],
    ids=["box", "box's end", "one-sided", "cauchy", "small", "large, near chance", "rare"],
)
@pytest.mark.slow
def test_hard_densities(density, target, true_error):
    assert_solves(jw.solve_edge_length(target, 2, density=density, method="posterior"), true_error)


@pytest.mark.slow
def test_centres_and_many_classes():
    assert_solves(
        jw.solve_edge_length(0.3, 4, density=GUMBEL, centers=np.eye(4), method="paths"),
        lambda lam: 1 - 1 / (1 + 3 * np.exp(-lam)),
    )
    solution = jw.solve_edge_length(0.1, 10_000, density=D.student_t(3), method="extreme")
    assert_solves(solution, lambda lam: student_t_error(lam, 10_000, 3, jw.bayes_error))


@pytest.mark.parametrize("points", ["sobol", "random"])
@pytest.mark.slow
def test_lam_stderr_is_honest(points):
    """Two classes on a line are so easy for Sobol points that the floor of one sample's weight overstates it."""
    options = {"density": D.laplace(), "error_tol": 0.01, "solver": "multisection", "points": points}
    runs = [jw.solve_edge_length(0.1, 2, seed=seed, **options) for seed in range(60)]
    z = np.array([(run.lam + 2 * np.log(0.2)) / run.lam_stderr for run in runs])
    assert abs(z.mean()) < 5 / 60**0.5 and z.std() < 1 + 5 / 120**0.5
    assert points == "sobol" or z.std() > 1 - 5 / 120**0.5


@pytest.mark.parametrize("solver", ["auto", "multisection"])
@pytest.mark.slow
def test_the_first_of_several_crossings(solver):
    with pytest.warns(jw.AccuracyWarning, match="not monotone"):
        solution = jw.solve_edge_length(0.1, 2, density=BUMPS, solver=solver, method="posterior")
    assert solution.other_crossings and solution.lam < 2
    assert_solves(solution, lambda lam: overlap_error(bumps_pdf, lam))


@pytest.mark.slow
def test_the_descent_serves_a_density_with_jumps():
    solution = jw.solve_edge_length(0.1, 4, density=D.uniform(), solver="gradient")
    assert_solves(solution, lambda lam: jw.bayes_error(lam, 4, density=D.uniform()))


@pytest.mark.slow
def test_chance_caps_and_unreachable_targets():
    assert jw.solve_edge_length(0.5, 2, density=D.laplace()).lam == 0
    with pytest.warns(jw.AccuracyWarning, match="max_samples"):
        assert not jw.solve_edge_length(
            0.1, 2, density=D.laplace(), max_samples=2000, method="posterior"
        ).converged
    with pytest.raises(ValueError, match=r"\(0, 0.5\]"):
        jw.solve_edge_length(0.6, 2, density=D.laplace())
    with pytest.raises(ValueError, match=r"\(0.333333, 0.666667\]"):
        jw.solve_edge_length(0.2, 3, density=D.laplace(), centers=[[0], [0], [1]])


@pytest.mark.slow
def test_command_line(cli):
    found = cli.json(
        "lambda --k 2 --error 0.1 --density laplace:scale=2 --solver multisection --plot search.png"
    )
    assert_agrees(found["lam"], found["lam_stderr"], -4 * np.log(0.2))
    assert Path("search.png").read_bytes().startswith(b"\x89PNG")
    Path("code").mkdir()
    Path("code/box_sides.py").write_text("HIGH = 4\n")
    Path("code/mine.py").write_text(
        "import box_sides, jaxwgks as jw\nbox = jw.densities.uniform(0, box_sides.HIGH)\n"
    )
    for density in ("code/mine.py:box", "uniform(0,4)"):
        result = cli.json(f"sweep --k 2 --lam 1,2 --density {density}")
        assert_agrees(result["error"][0], result["stderr"][0], np.array([0.375, 0.25]))
    assert cli.json("error --k 2 --lam 1 --density uniform --rtol 0.01")["class_error"][0] == 0
    cli.refuses("error --k 2 --lam 1 --density cauchy", "none of gaussian")
    cli.refuses("error --k 2 --lam 1 --density laplace:df=2", "df")
    cli.refuses("error --k 2 --lam 1 --density code/mine.py:other", "defines no")
    cli.refuses("lambda --k 2 --error 0.1 --solver gradient", "--density")


@pytest.mark.slow
def test_lam_stderr_owns_up_where_priors_flatten_the_curve():
    priors = [0.1, 0.2, 0.7]
    solution = jw.solve_edge_length([0.2999, 0.298], 3, density=NORMAL, priors=priors, method="posterior")
    assert_agrees(solution.lam, solution.lam_stderr, jw.edge_length(solution.target, 3, priors=priors))
