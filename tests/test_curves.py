"""The lookup table for any density."""

import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from truth import SIGMAS, assert_agrees, overlap_error, student_t_error

import jaxwgks as jw
from jaxwgks.curves.search.passes import Passes
from jaxwgks.curves.tables.density.lookup import COLUMNS
from jaxwgks.montecarlo.engine import checkpoint
from jaxwgks.quadrature.errors import Quadrature

D = jw.densities
# A second feature, along which both classes lie at the same place, changes no error but makes them need sampling.
SAMPLED = {"density": D.laplace([1, 1]), "centers": [[[0, 0], [0, 0]], [[1, 0], [1, 0]]]}
SMALL = {"k": 2, **SAMPLED, "errors": [0.3, 0.1, 0.02], "rtol": 0.02}


@pytest.fixture(scope="module")
def laplace():
    return jw.build_curves(**SMALL)


@pytest.fixture(scope="module")
def white():
    return jw.build_curves([2, 3, 5, 10, 20, 50, 100], density=D.gaussian(scale=2.0), errors=[1e-9, 0.1, 0.9])


def assert_within_its_error(curves, k, true_error, points=25, noise=0):
    """Sampling is allowed its standard errors, and interpolation one `rtol` on top."""
    low, high = curves.error_range
    errors = np.geomspace(low, min(high, (k - 1) / k), points)
    found = true_error(curves.edge_length(errors, k))
    spread = np.hypot((curves.error_stderr / curves.error).max(), noise)
    assert spread <= np.hypot(0.55 * curves.rtol, noise)
    np.testing.assert_allclose(found, errors, rtol=SIGMAS * spread + curves.rtol)


def test_laplace_against_its_closed_form(laplace):
    assert {0.3, 0.1, 0.02} < set(laplace.error) and laplace.error_range == (0.02, 0.3)
    assert_agrees(laplace.lam, laplace.lam_stderr, -2 * np.log(2 * laplace.error))
    np.testing.assert_allclose(laplace.lam_stderr, 2 * laplace.error_stderr / laplace.error, rtol=0.2)
    np.testing.assert_allclose(laplace.edge_length(laplace.error, 2), laplace.lam)
    np.testing.assert_allclose(laplace.edge_length_stderr(laplace.error, 2), laplace.lam_stderr, rtol=0.1)
    assert_within_its_error(laplace, 2, lambda lam: np.exp(-lam / 2) / 2)


def test_interpolation_alone_between_errors_and_between_k(white):
    """An exact curve has no noise, so this is all that interpolation adds."""
    for k in range(2, 101):
        errors = np.geomspace(1e-9, (k - 1) / k, 31)
        found = jw.bayes_error(white.edge_length(errors, k) / 2, k)
        np.testing.assert_allclose(found, errors, rtol=1e-3 if k in white.k else 3e-3)
    assert white.edge_length([0.75, 0.8], [4, 5]).tolist() == [0, 0]
    assert white.edge_length([0.1, 0.2], [[2], [7], [9]]).shape == (3, 2) and white.method == "exact"


def only(curves, k):
    """Returns the table without the curves that were added between these k, as a table by sampling would be."""
    kept = np.isin(curves.k, k)
    return dataclasses.replace(curves, **{name: getattr(curves, name)[kept] for name in COLUMNS})


@pytest.mark.parametrize("k", [[2, 100], [2, 10, 100], [2, 3, 10, 10**4], [2, 5, 10, 100, 10**6]])
def test_a_table_stores_the_k_that_it_needs_and_one_that_lacks_them_refuses(k):
    curves, refused = jw.build_curves(k, density=None, errors=[1e-6, 0.3]), 0
    for between in np.unique(np.geomspace(2, k[-1], 12).round()):
        for error in (1e-6, 1e-3, 0.3):
            assert abs(jw.bayes_error(curves.edge_length(error, between), between) / error - 1) < 0.02
            try:
                assert (
                    abs(jw.bayes_error(only(curves, k).edge_length(error, between), between) / error - 1)
                    < 0.02
                )
            except ValueError as refusal:
                refused += "too far apart" in str(refusal)
    assert refused


def two_scales(lam):
    return 0.8 * stats.norm.sf(lam / 0.2) + 0.2 * stats.norm.sf(lam / 10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("density", "true_error"),
    [
        (D.uniform(), lambda lam: (1 - lam / 2) / 2),
        (D.student_t(1), lambda lam: stats.cauchy.sf(lam / 2)),
        (D.mixture([D.gaussian(scale=0.1), D.gaussian(scale=5.0)], [0.8, 0.2]), two_scales),
        (
            jw.Density(jax.random.gumbel, lambda x: -(x + jnp.exp(-x)).sum(-1)),
            np.vectorize(lambda lam: overlap_error(stats.gumbel_r.pdf, lam)),
        ),
    ],
    ids=["bounded", "heavy", "plateau", "skewed"],
)
def test_two_classes_against_closed_forms(density, true_error):
    assert_within_its_error(jw.build_curves(2, density=density, errors=[0.01, 0.5]), 2, true_error)


@pytest.mark.slow
def test_student_t_between_the_stored_k():
    curves = jw.build_curves([2, 5, 10, 100], density=D.student_t(3), errors=[0.03, 0.9])
    for k in (3, 7, 10, 30):
        exact = np.vectorize(lambda lam, k=k: student_t_error(lam, k, 3, jw.bayes_error))
        assert_within_its_error(curves, k, exact, points=7)


@pytest.mark.slow
def test_the_logistic_against_fresh_estimates():
    logistic = jw.Density(jax.random.logistic, lambda x: (-x - 2 * jax.nn.softplus(-x)).sum(-1))
    curves = jw.build_curves([4, 6, 10, 16], density=logistic, errors=[0.03, 0.4])
    for k in (7, 10):

        def fresh(lam, k=k):
            return jw.estimate_error(lam, k, density=logistic, n_samples=4e5, seed=1).error

        assert_within_its_error(curves, k, fresh, points=5, noise=(0.03 * 4e5) ** -0.5)


@pytest.mark.slow
def test_rare_errors_of_a_correlated_gaussian():
    density = D.gaussian([[1.0, 0.5], [0.5, 2.0]])
    curves = jw.build_curves(3, density=density, errors=[1e-9, 0.1], rtol=0.02)
    assert curves.method == "genz+halfspace"

    def fresh(lam):
        return jw.estimate_error(lam, 3, density=density, method="halfspace", rtol=0.002, seed=1).error

    assert_within_its_error(curves, 3, fresh, noise=0.001)


@pytest.mark.slow
@pytest.mark.parametrize("points", ["sobol", "random"])
def test_standard_errors_are_honest(points):
    """Two classes on a line are so easy for Sobol points that the floor of one sample's weight overstates it."""
    options = SMALL | {"errors": [0.3, 0.1], "rtol": 0.05, "points": points}
    tables = [jw.build_curves(**options, seed=seed) for seed in range(40)]
    z = [(t.edge_length(0.1, 2) - 2 * np.log(5)) / t.edge_length_stderr(0.1, 2) for t in tables]
    assert abs(np.mean(z)) < SIGMAS / 40**0.5 and np.std(z) < 1 + SIGMAS / 80**0.5
    assert points == "sobol" or np.std(z) > 1 - SIGMAS / 80**0.5


@pytest.mark.slow
def test_a_curve_that_rises_again_is_served_only_before_it_does():
    bumps = D.mixture([D.gaussian(loc=-2.0, scale=0.5), D.gaussian(loc=2.0, scale=0.5)])
    curves = jw.build_curves(2, density=bumps, errors=[0.08, 0.4])
    assert curves.edge_length(0.1, 2) == pytest.approx(1.29, abs=0.03)
    with pytest.raises(ValueError, match="and then rises"):
        jw.build_curves(2, density=bumps, errors=[0.01, 0.4])


def test_an_interrupted_build_resumes_to_the_same_table(laplace, tmp_path, monkeypatch):
    drawn, stop, start = [0], [3e4], Passes.__init__

    def report(size):
        drawn[0] += size
        if drawn[0] > stop[0]:
            raise KeyboardInterrupt

    monkeypatch.setattr(Passes, "__init__", lambda self, *given: start(self, *given[:-1], report))
    monkeypatch.setattr(checkpoint, "INTERVAL", np.inf)
    with pytest.raises(KeyboardInterrupt):
        jw.build_curves(**SMALL, checkpoint=tmp_path / "run")
    stop[0] = np.inf
    np.testing.assert_allclose(
        jw.build_curves(**SMALL, checkpoint=tmp_path / "run").lam, laplace.lam, rtol=1e-7
    )
    in_two_runs, drawn[0] = drawn[0], 0
    jw.build_curves(**SMALL, checkpoint=tmp_path / "run")
    assert drawn == [0]
    jw.build_curves(**SMALL)
    assert drawn == [in_two_runs]
    for name, other in {"rtol": 0.05, "density": D.uniform([0, 0]), "errors": [0.3, 0.01], "seed": 1}.items():
        with pytest.raises(ValueError, match=f"another {name.rstrip('s')}"):
            jw.build_curves(**SMALL | {name: other}, checkpoint=tmp_path / "run")


def test_it_refuses_to_extrapolate():
    curves = jw.build_curves([3, 10], density=None, errors=[0.3, 0.01])
    for error, k, cause in [
        (0.1, 2, "3 to 10"),
        (0.1, 11, "3 to 10"),
        (0.0099, 3, "0.01 to 0.3"),
        (0.31, 10, "0.01 to 0.3"),
    ]:
        with pytest.raises(ValueError, match=f"within the table, {cause}"):
            curves.edge_length(error, k)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"k": [2, 3]}, "need a scalar k"),
        ({"k": [1, 2]}, "whole number of classes"),
        ({"k": []}, "a number or a list"),
        ({"k": range(2, 5000)}, "at most 1,000 values"),
        ({"errors": 0.1}, "span a range"),
        ({"errors": [0, 0.1]}, "from 1e-250"),
        ({"errors": [0.6, 0.7]}, "under chance for k = 2"),
        ({"rtol": 5}, "rtol must lie"),
        ({"density": [D.laplace()] * 2}, "one density"),
        (
            {"k": 10**4, "errors": [1e-9, 0.1], "density": D.student_t(loc=1), "centers": None},
            "raise max_samples",
        ),
    ],
)
def test_bad_requests(change, cause):
    with pytest.raises(ValueError, match=cause):
        jw.build_curves(**SMALL | change)


def as_a_spreadsheet_would(text):
    """Ten digits, decimal commas, semicolons, padding and Windows line ends."""
    rows = re.sub(
        r"(?m)^\d.*",
        lambda row: ";".join(f"{float(v):.10G}" for v in row[0].split(",")).replace(".", ","),
        text,
    )
    return "\ufeff" + re.sub(r"(?m)^k,.*", lambda row: row[0].replace(",", ";"), rows).replace("\n", ";;\r\n")


@pytest.mark.parametrize("resave", [str, as_a_spreadsheet_would])
def test_the_file_reads_back_exactly(laplace, white, resave, tmp_path):
    for curves in (laplace, white):
        curves.save(path := tmp_path / "c.csv")
        path.write_bytes(resave(path.read_text()).encode())
        again = jw.load_curves(path)
        for name in (*COLUMNS, "density", "rtol", "seed", "method", "device", "version"):
            np.testing.assert_array_equal(getattr(again, name), getattr(curves, name))


def test_a_damaged_or_foreign_file_is_refused(laplace, tmp_path):
    laplace.save(path := tmp_path / "c.csv")
    text = path.read_text()
    with pytest.raises(ValueError, match="read it with load_curves"):
        jw.load_table(path)
    for old, new, cause in [
        ("\n2,0.1,", "\n2,0.11,", "checksum"),
        ("format_version: 1", "format_version: 2", "upgrade"),
        ("# rtol", "# tol", "lacks rtol"),
        ("jaxwgks curves", "jaxwgks table", "read it with load_table"),
    ]:
        path.write_text(text.replace(old, new))
        with pytest.raises(ValueError, match=cause):
            jw.load_curves(path)


def test_the_command_line_builds_and_serves_it(cli):
    laplace = jw.build_curves(2, density=D.laplace(), errors=SMALL["errors"], rtol=0.02)
    built = cli.json("table --density laplace --k 2 --errors 0.3,0.1,0.02 --rtol 0.02")
    assert built["out"] == "curves.csv" and built["lam"] == pytest.approx(laplace.lam)
    for given in ("", "--density laplace"):
        found = cli.json(f"lambda --table curves.csv --k 2 --error 0.05 {given}")
        assert found["lam"] == pytest.approx(2 * np.log(10), rel=1e-3)
    for line, cause in [
        ("lambda --table curves.csv --k 3 --error 0.05", "within the table"),
        ("lambda --table curves.csv --k 2 --error 0.05 --density laplace:scale=2", "its own density"),
        ("lambda --table curves.csv --k 2 --error 0.05 --priors 0.4,0.6", "equally likely"),
        ("lambda --table curves.csv --k 2 --error 0.05 --solver auto", "belongs to the search"),
        ("lambda --table --k 2 --error 0.05 --density laplace", "table --density"),
        ("table --density laplace --k 2 --samples 1e5", "belongs to the erfcinv law"),
        ("table --k 2 --rtol 0.1", "add --density"),
        ("table --k 2,3 --points 4", "go with --k-max"),
        ("table --density laplace", "--k"),
    ]:
        cli.refuses(line, cause)


def test_the_commands_methods_are_those_of_build_table(cli):
    with pytest.raises(ValueError, match="must be one of") as refusal:
        jw.build_table(2, method="")
    offered = re.search(r"choose from (.*)\)", cli("table --method none")[2])[1].replace("'", "")
    assert re.search("one of (.*);", str(refusal.value))[1] == offered


@pytest.mark.slow
def test_the_plot_shows_the_table(cli, laplace, white, tmp_path):
    left, right = jw.plots.plot_curves(white).axes
    error, lam = next(line for line in left.lines if line.get_label() == "k = 10").get_data()
    np.testing.assert_allclose(jw.bayes_error(lam / 2, 10), error, rtol=0.01)
    k, lam = next(line for line in right.lines if line.get_label() == "error 1e-09").get_data()
    np.testing.assert_allclose(jw.bayes_error(lam / 2, k), 1e-9, rtol=0.01)
    assert len(jw.plots.plot_curves(laplace).axes) == 1
    assert cli("table --density gaussian --k-max 4 --plot c.svg")[0] == 0 and (tmp_path / "c.svg").exists()


def floor(weight, scale):
    """Returns impulsive noise and its error, which is that of each component in turn."""
    density = D.mixture([D.gaussian(), D.gaussian(scale=scale)], [1 - weight, weight])
    return (
        density,
        lambda lam, k: (1 - weight) * jw.bayes_error(lam, k) + weight * jw.bayes_error(lam / scale, k),
    )


@pytest.mark.parametrize(("weight", "scale", "rtol"), [(0.01, 100, 0.01), (0.1, 1e4, 1e-4)])
def test_rows_follow_the_bend_of_an_error_floor(weight, scale, rtol):
    density, true_error = floor(weight, scale)
    curves = jw.build_curves([2, 10], density=density, rtol=rtol)
    errors, k = np.geomspace(0.001, 0.49, 1000), np.array([[2], [10]])
    assert np.abs(true_error(curves.edge_length(errors, k), k) / errors - 1).max() < rtol
    np.testing.assert_allclose(true_error(curves.lam, curves.k), curves.error, rtol=min(rtol, 1e-3))


def test_a_floor_that_moves_between_the_stored_k_is_met():
    (density, true_error), given = floor(0.1, 1e4), [5, 10, 20, 50, 100, 200]
    curves = jw.build_curves(given, density=density, errors=[0.05, 0.2])
    errors, k = np.broadcast_arrays(
        np.geomspace(0.08, 0.11, 300), np.array([[7.0], [14], [30], [43], [70], [163]])
    )
    assert np.abs(true_error(curves.edge_length(errors, k), k) / errors - 1).max() < 2 * curves.rtol
    lam, *_, doubt = only(curves, given).read(errors, k)
    served = doubt <= 2 * curves.rtol
    assert served.any() and np.abs(true_error(lam, k) / errors - 1)[served].max() < 2 * curves.rtol


def test_curves_without_sampling_continue_from_a_checkpoint(tmp_path, monkeypatch):
    call = {"k": [2, 3, 4], "density": D.laplace(), "errors": [0.1, 0.3]}
    work, done = Quadrature._at_steps, []

    def counted(quadrature, size, steps, lam):
        if limit and len(done) >= limit:
            raise KeyboardInterrupt
        done.extend(lam)
        return work(quadrature, size, steps, lam)

    monkeypatch.setattr(Quadrature, "_at_steps", counted)
    limit = 0
    whole, total = jw.build_curves(**call), len(done)
    done[:], limit = [], total // 2
    with pytest.raises(KeyboardInterrupt):
        jw.build_curves(**call, checkpoint=tmp_path / "run")
    limit = 0
    assert np.array_equal(jw.build_curves(**call, checkpoint=tmp_path / "run").lam, whole.lam)
    assert len(done) == total
    with pytest.raises(ValueError, match="another density"):
        jw.build_curves(**call | {"density": D.laplace(2)}, checkpoint=tmp_path / "run")


@pytest.mark.slow
def test_a_box_keeps_the_digits_of_its_rare_errors(tmp_path):
    jw.build_curves([2], density=D.uniform(), errors=[1e-12, 0.45]).save(tmp_path / "box.csv")
    errors = np.geomspace(1e-12, 0.45, 200)
    np.testing.assert_allclose(
        (2 - jw.load_curves(tmp_path / "box.csv").edge_length(errors, 2)) / 4, errors, 0.01
    )


def test_errors_that_round_alike_make_one_row_and_a_stored_pair_is_read():
    # The curve for k = 200 must reach 4e-9 of the least error further than the last one does.
    curves = jw.build_curves([2, 200, 1000], density=D.gaussian(), errors=[1e-6, 0.9])
    assert (np.diff(curves.error[curves.k == 200]) < 0).all()
    repeats = np.where(curves.error == 1e-6, 2, 1)
    stored = dataclasses.replace(
        curves, **{name: np.repeat(getattr(curves, name), repeats) for name in COLUMNS}
    )
    for each in (curves, stored):
        assert jw.bayes_error(each.edge_length(2e-6, 200), 200) == pytest.approx(2e-6, rel=1e-3)


def test_rows_that_all_but_coincide_do_not_spoil_the_slope():
    curves = jw.build_curves(np.arange(60, 260, 10), density=D.gaussian(), errors=[1e-6, 0.9])
    k = np.arange(60, 251)
    assert (curves.edge_length_stderr(1e-6, k) < 1e-3).all()
    np.testing.assert_allclose(jw.bayes_error(curves.edge_length(1.05e-6, k), k), 1.05e-6, rtol=1e-3)


@pytest.mark.parametrize(
    ("density", "overlap", "gaps"),
    [
        (D.gaussian(), lambda gap: 2 * stats.norm.sf(gap / 2), [1, 1.5]),
        (D.gaussian(), lambda gap: 2 * stats.norm.sf(gap / 2), [1, 999]),
        pytest.param(D.uniform(0, 1), lambda gap: np.maximum(1 - gap, 0), [1, 700], marks=pytest.mark.slow),
    ],
)
def test_look_ups_keep_their_tolerance_and_standard_error_across_plateaus(density, overlap, gaps):
    """On a line the error is the sum of the neighbours' overlaps, so unequal gaps give it plateaus and corners."""
    curves = jw.build_curves([3], density=density, centers=np.cumsum([0, *gaps])[:, None])
    asked = np.linspace(0.002, 0.66, 1000)
    lam = curves.edge_length(asked, 3)

    def truth(lam):
        return overlap(np.outer(lam, gaps)).sum(1) / 3

    assert np.abs(truth(lam) / asked - 1).max() < 2 * curves.rtol
    reach = 2 * curves.edge_length_stderr(asked, 3)
    assert np.mean((truth(lam + reach) <= asked) & (asked <= truth(lam - reach))) > 0.9
