"""Errors too rare to count, and cells that the samples do not resolve."""

import jax
import numpy as np
import pytest
from examples import BUMPS, D
from scipy import stats
from truth import assert_agrees

import jaxwgks as jw
from bench.rare import FORMS, golay_words, request
from jaxwgks.curves.curve import Curve
from jaxwgks.models.gaussians import Gaussians
from jaxwgks.montecarlo.engine.run import Run
from jaxwgks.montecarlo.methods.annealing import levels, moves
from jaxwgks.montecarlo.methods.annealing.particles import Particles

slow = pytest.mark.slow


def grid_error(lam):
    return FORMS["Gaussian grid"][0](np.asarray(lam))


def test_gaussians_at_any_centres_have_a_bounded_relative_variance():
    lam = np.array([0, 3, 12.4, 40, 74])
    est = jw.estimate_error(lam, 16, centers="grid", n_samples=2**13, method="halfspace")
    assert_agrees(est.error, est.stderr, [15 / 16, *grid_error(lam[1:])])
    assert (est.stderr < est.error * (4 / 2**13) ** 0.5).all()
    assert_agrees(
        est.class_error[2, [0, 1, 5]],
        est.class_stderr[2, [0, 1, 5]],
        stats.norm.sf(6.2) * np.array([2, 3, 4]),
    )


@slow
def test_auto_serves_priors_clusters_and_shared_centres():
    priors, p = [1e-5, 0.3, 0.7 - 1e-5], stats.norm.sf(6)
    for options, truth in (
        ({"k": 3, "priors": priors}, jw.bayes_error(12, 3, priors=priors)),
        ({"k": 2, "centers": [[[0, 0], [1, 1]], [[0, 1], [1, 0]]]}, 2 * p),
        ({"k": 3, "centers": [[0], [0], [1]], "priors": [1e-9, 0.5 - 1e-9, 0.5]}, p + 1e-9),
    ):
        est = jw.estimate_error(12, **options)
        assert est.method == "halfspace" and est.converged
        assert_agrees(est.error, est.stderr, truth)


# One of each kind of tail and support that no other test here has. `python -m bench rare` takes all the forms.
@pytest.mark.parametrize("name", ["Gaussian grid", "Gumbel, k = 5", "box", "two scales, 30 features"])
@slow
def test_closed_forms_at_1e_minus_9(name):
    arguments, truth = request(name, 1e-9)
    est = jw.estimate_error(**arguments, rtol=0.15)
    assert est.converged and est.method == ("halfspace" if "Gaussian" in name else "annealing")
    assert_agrees(est.error, est.stderr, truth)


@slow
def test_a_whole_curve_to_1e_minus_12_and_each_classes_share():
    lam = np.linspace(0, 54, 90)
    est = jw.estimate_error(lam, 2, density=D.laplace(), rtol=0.15)
    assert est.method == "annealing" and est.converged.all()
    assert_agrees(est.error, est.stderr, np.exp(-lam / 2) / 2)
    assert_agrees(est.class_error[-1], est.class_stderr[-1], np.exp(-27) / 2)


@slow
def test_a_rare_wide_component_takes_over():
    density = D.mixture([D.gaussian(), D.gaussian(scale=10.0)], [1 - 1e-8, 1e-8])
    est = jw.estimate_error(14, 2, density=density, centers=np.eye(2, 4) * [[1], [0]], rtol=0.15)
    assert est.converged
    assert_agrees(est.error, est.stderr, 1e-8 * stats.norm.sf(0.7) + stats.norm.sf(7))


@slow
def test_a_rare_bump_that_lands_on_the_other_class():
    density = D.mixture([D.gaussian(), D.gaussian(loc=30)], [1 - 1e-9, 1e-9])
    est = jw.estimate_error(30, 2, density=density, rtol=0.15)
    assert est.converged
    assert_agrees(est.error, est.stderr, 1e-9 / 2)


def impulsive(chance, scale, dim):
    density = D.mixture([D.gaussian(), D.gaussian(scale=scale)], [1 - chance, chance])
    return {"k": 2, "density": density, "centers": np.eye(2, dim) * [[1], [0]]}


@slow
def test_an_error_floor_is_found_or_not_trusted():
    options, truth = impulsive(1e-5, 100, 32), stats.norm.sf(5) + 1e-5 * stats.norm.sf(0.05)
    est = jw.estimate_error(10, rtol=0.15, **options)
    assert est.converged and est.method == "annealing"
    assert_agrees(est.error, est.stderr, truth)
    plain = jw.Density(options["density"].sample, options["density"].log_prob)
    with pytest.warns(jw.AccuracyWarning, match="cannot be trusted.*densities.mixture"):
        est = jw.estimate_error(10, rtol=0.15, **options | {"density": plain})
    assert est.status == "untrusted" and not est.converged and est.low <= truth <= est.high


def test_a_search_passes_an_error_floor():
    found = jw.solve_edge_length(1e-7, **impulsive(1e-6, 1000, 16))
    assert found.lam == pytest.approx(2000 * stats.norm.isf(0.1), rel=1e-3)


@slow
def test_thousands_of_centres():
    """At so rare an error the union bound over the code's known weights is all but exact."""
    bound = np.array([759, 2576, 759]) @ stats.norm.sf(6 * np.sqrt([8, 12, 16]) / 2)
    est = jw.estimate_error(6, 4096, centers=golay_words(), rtol=0.05)
    assert est.method == "halfspace" and est.converged
    assert_agrees(est.error, np.hypot(est.stderr, 0.002 * bound), bound)


def test_naming_a_method_for_rare_errors_builds_no_table_of_centres(monkeypatch):
    monkeypatch.setattr(Gaussians, "prepared", lambda _: pytest.fail("it costs more than the sweep"))
    with pytest.warns(UserWarning, match="or use method tilted"):
        jw.estimate_error(30, 1000, method="extreme", n_samples=1000)


@slow
def test_levels_that_miss_mass_are_not_trusted(monkeypatch):
    """Tempering a heavy tail, in place of parting the classes, finds the errors only after the weights are spent."""
    survey = levels.survey
    monkeypatch.setattr(
        "jaxwgks.montecarlo.methods.annealing.method.survey", lambda model: (survey(model)[0], False)
    )
    with pytest.warns(jw.AccuracyWarning, match="annealing"):
        est = jw.estimate_error(1e12, 2, density=D.student_t(1), method="annealing", max_samples=2**16)
    assert not est.converged and est.high > stats.cauchy.sf(5e11)


@slow
def test_an_error_of_zero_stops_the_run():
    with pytest.warns(jw.AccuracyWarning, match="may be 0"):
        est = jw.estimate_error([1, 2.5], 2, density=D.uniform(), rtol=0.05)
    assert est.converged.tolist() == [True, False] and est.error[1] == 0 < est.high[1] < 1e-9


@slow
def test_annealing_gives_a_standard_error_as_large_as_its_scatter():
    """`python -m bench coverage` counts how often its intervals cover, which takes hundreds of seeds."""
    runs = [
        jw.estimate_error(2000, 2, density=D.student_t(3), method="annealing", n_samples=2**15, seed=seed)
        for seed in range(12)
    ]
    z = np.array([(est.error - stats.t.sf(1000, 3)) / est.stderr for est in runs])
    assert abs(z.mean()) < 5 / 12**0.5 and stats.chi2.ppf(1e-5, 12) < z @ z < 1.1 * stats.chi2.isf(1e-5, 12)
    assert all(est.converged for est in runs)


def test_an_unresolved_cell_says_so_wherever_it_is_shown(cli):
    options = {"centers": "grid", "n_samples": 10**4, "method": "posterior"}
    with pytest.warns(jw.AccuracyWarning, match=r"do not resolve 1 of 2 cells.* <0.001.*method halfspace"):
        est = jw.estimate_error([3, 12.4], 16, **options)
    assert est.converged.tolist() == est.resolved.tolist() == [True, False]
    assert est.status.tolist() == ["converged", "unresolved"]
    assert est.low[1] <= grid_error(12.4) <= est.high[1]
    assert f"error=[{est.error[0]:.5f}, <0.0011]" in repr(est)

    line = "sweep --k 16 --lam 3,12.4 --centers grid --samples 1e4 --method posterior"
    _, out, err = cli(line)
    assert [row.split()[2] for row in out.splitlines()[1:3]] == [f"{est.error[0]:.5f}", "<0.0011"]
    assert "do not resolve" in err and cli.json(line)["error"] == [est.error.tolist()]
    (bound,) = (
        mark
        for mark in jw.plots.plot_sweep([3, 12.4], 16, est, exact=False).axes[0].lines
        if mark.get_marker() == "<"
    )
    assert bound.get_xydata().tolist() == [[est.high[1], 12.4]]


@pytest.mark.parametrize(
    ("target", "options", "lam"),
    [
        (float(grid_error(10)), {"k": 16, "centers": "grid"}, 10),
        (1e-12, {"k": 2, "density": D.laplace()}, -2 * np.log(2e-12)),
        (1e-9, {"k": 2, "density": D.student_t(1)}, 2 * stats.cauchy.isf(1e-9)),
        (1e-5, {"k": 2, "density": D.uniform()}, 2 - 4e-5),
        (1e-9, {"k": 10, "method": "tilted"}, 12.690058),
    ],
    ids=["grid", "laplace", "cauchy", "box", "tilted"],
)
@slow
def test_the_search_reaches_rare_errors(target, options, lam):
    found = jw.solve_edge_length(target, error_tol=target / 4, solver="multisection", **options)
    assert found.converged and not found.other_crossings
    assert_agrees(found.lam, found.lam_stderr, lam)


@slow
def test_a_rare_search_passes_the_bumps():
    found = jw.solve_edge_length(1e-5, 2, density=BUMPS, error_tol=4e-6, solver="multisection")
    assert_agrees(found.lam, found.lam_stderr, 4 + stats.norm.isf(2e-5))


def test_a_search_that_cannot_finish_is_refused_before_it_draws(monkeypatch):
    monkeypatch.setattr(Run, "extend", None)
    with pytest.raises(ValueError, match=r"needs about 2e\+12 samples.*method auto"):
        jw.solve_edge_length(1e-9, 16, centers="grid", method="posterior")


@slow
def test_a_tolerance_as_wide_as_the_target_warns_and_is_not_used():
    with pytest.warns(jw.AccuracyWarning, match="as wide as the target"):
        found = jw.solve_edge_length(1e-9, 16, centers="grid", error_tol=1e-4, solver="multisection")
    assert found.converged and grid_error(found.lam) == pytest.approx(1e-9, rel=0.5)


@slow
def test_a_search_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    call = {"error": [0.1, 1e-7], "k": 4, "centers": "grid", "solver": "multisection"}
    draw, drawn = Run._draw, []

    def counted(self, span):
        drawn.append(span[1] - span[0])
        if limit and sum(drawn) > limit:
            raise KeyboardInterrupt
        return draw(self, span)

    monkeypatch.setattr(Run, "_draw", counted)
    limit = 0
    whole, total = jw.solve_edge_length(**call), sum(drawn)
    drawn[:], limit = [], 0.7 * total
    with pytest.raises(KeyboardInterrupt):
        jw.solve_edge_length(**call, checkpoint=tmp_path / "run")
    drawn[:], limit = [], 0
    np.testing.assert_allclose(
        jw.solve_edge_length(**call, checkpoint=tmp_path / "run").lam, whole.lam, rtol=1e-10
    )
    assert 0 < sum(drawn) < 0.6 * total
    with pytest.raises(ValueError, match="another error_tol"):
        jw.solve_edge_length(**call, error_tol=1e-8, checkpoint=tmp_path / "run")


@pytest.mark.parametrize("centers", [[[0], [1], [2.5], [3.2]], [[0, 0], [0.3, 0.7], [0.9, 2.1], [1, 0]]])
def test_the_mirror_move_is_its_own_inverse_between_parallel_pairs(centers):
    """Otherwise the particles leave their distribution, and the error is biased by some tenths of a per cent."""
    model, rng, n = (
        Curve.of(np.array(4.0), D.laplace(), centers, None).model_for(4),
        np.random.default_rng(0),
        4000,
    )
    scales = moves.Scales(np.zeros(model.dim), None, None, None)
    cluster = rng.integers(4, size=n)
    start = Particles(
        cluster, rng.normal(size=(model.dim, n)), (cluster + rng.integers(1, 4, n)) % 4, 0, 0, 0
    )

    @jax.jit
    def move(model, now, to, choice):
        u = jax.numpy.stack([(to + 0.5) / 4, choice, 0 * choice + 0.9])
        return Particles(*moves._relabelled(model, 1.3, now, scales, u), 0, 0)

    with jax.enable_x64():
        there = move(model, start, rng.integers(4, size=n), rng.random(n))
        back = jax.device_get(move(model, there, cluster, rng.random(n)))
    returned = back.rival == start.rival
    assert returned.sum() > n / 5
    np.testing.assert_allclose(back.offset[:, returned], start.offset[:, returned], atol=1e-9)
