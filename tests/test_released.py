"""What the releases promised: their rows and their files."""

import dataclasses
import functools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from examples import NORMAL, D
from released_calls import CALLS, PROBLEMS
from scipy import stats
from truth import assert_agrees, student_t_error

import jaxwgks as jw

STORED = Path(__file__).parent / "stored"

QUICK = ("white rows", "priors rows", "transforms rows", "make_wgks", "make_wgks with noise", "make_boundary")
LAM = np.array([3.0, 0.0, 1.5])


def assert_continued(drawn, stored, stop):
    """The run drew each sample after the stored ones, and none before them."""
    with np.load(STORED / stored) as file:
        (done, *_) = json.loads(file["document"].tobytes())["n_samples"]
    assert 0 < done < stop and min(drawn)[0] == done and max(drawn)[1] == stop


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in CALLS]
)
def test_seeded_data_keep_their_rows(name):
    with np.load(STORED / "released.npz") as stored:
        for i, part in enumerate(CALLS[name]()):
            # A searched λ may move within its tolerance, and each row moves with its centre.
            slack = 0.03 if name.startswith(("searched", "make_wgks on")) else 1e-9
            np.testing.assert_allclose(part, stored[f"{name} {i}"], rtol=1e-9, atol=slack)


@pytest.mark.slow
def test_stored_problems_open():
    custom = jw.Problem.from_json((STORED / "custom.problem.json").read_text(), density=NORMAL)
    assert_agrees(custom.bayes_error, custom.bayes_error_stderr, jw.bayes_error(2, 3))
    shifted = jw.Problem.from_json((STORED / "priors.problem.json").read_text())
    again = jw.Problem(**PROBLEMS["transforms"]).with_priors([0.6, 0.3, 0.1])
    # Its release drew from its source's stream.
    again = jw.Problem(dataclasses.replace(again.definition, stream=""))
    np.testing.assert_allclose(shifted.sample(20, seed=0)[0], again.sample(20, seed=0)[0], rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "options", "truth"),
    [
        ("orthant", {"k": [[2], [9]]}, lambda: jw.bayes_error(LAM, [[2], [9]])),
        ("gaussian", {"k": [[5], [2]], "density": D.gaussian()}, lambda: jw.bayes_error(LAM, [[5], [2]])),
        ("posterior", {"k": 3}, lambda: jw.bayes_error(LAM, 3)),
        (
            "custom",
            {"k": 3, "density": NORMAL, "priors": [0.1, 0.2, 0.7]},
            lambda: jw.bayes_error(LAM, 3, priors=[0.1, 0.2, 0.7]),
        ),
        (
            "repeated",
            {"k": 3, "density": D.laplace()},
            lambda: jw.estimate_error(LAM, 3, density=D.laplace(), n_samples=2e6, seed=1).error,
        ),
        (
            "t",
            {"k": [[5], [2]], "density": D.student_t(3)},
            lambda: np.array([[student_t_error(lam, k, 3, jw.bayes_error) for lam in LAM] for k in (5, 2)]),
        ),
    ],
)
@pytest.mark.slow
def test_stored_checkpoints_continue(name, options, truth, tmp_path, drawn):
    truth = truth()
    drawn.clear()
    path = shutil.copy(STORED / f"checkpoint-1-{name}.npz", tmp_path)
    for n in (20_000, 20_001, 30_000):
        estimate = jw.estimate_error(LAM, n_samples=n, checkpoint=path, **options)
        assert_agrees(estimate.error, estimate.stderr, truth)
    assert_continued(drawn, f"checkpoint-1-{name}.npz", 30_000)
    with pytest.raises(ValueError, match="holds 30,000"):
        jw.estimate_error(LAM, n_samples=100, checkpoint=path, **options)


def test_a_stored_table_checkpoint_continues(tmp_path, drawn):
    path = shutil.copy(STORED / "checkpoint-1-table.npz", tmp_path)
    continued = jw.build_table(range(2, 12), n_samples=30_000, checkpoint=path)
    assert_continued(drawn, "checkpoint-1-table.npz", 30_000)
    np.testing.assert_array_equal(
        continued.shift, jw.build_table(range(2, 12), n_samples=30_000, points="random").shift
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "lam", "options", "truth"),
    [
        ("laplace", LAM, {"k": [[2], [3]], "density": D.laplace()}, None),
        ("halfspace", LAM, {"k": 4, "centers": "grid"}, 1 - stats.norm.cdf(LAM / 2) ** 2),
        ("annealing", 10 * LAM, {"k": 2, "density": D.laplace()}, np.exp(-5 * LAM) / 2),
    ],
)
def test_checkpoints_of_format_2_continue(name, lam, options, truth, tmp_path, drawn):
    path = shutil.copy(STORED / f"checkpoint-2-{name}.npz", tmp_path)
    estimate = jw.estimate_error(lam, n_samples=2**16, checkpoint=path, **options)
    assert_agrees(estimate.error, estimate.stderr, jw.bayes_error(lam, **options) if truth is None else truth)
    assert_continued(drawn, f"checkpoint-2-{name}.npz", 2**16)
    with pytest.raises(ValueError, match="holds 65,536"):
        jw.estimate_error(lam, n_samples=100, checkpoint=path, **options)


def samples_saved(call, stored, tmp_path, drawn):
    """Returns the result from a stored checkpoint, and the share of a fresh run's samples that it did not draw."""
    call(checkpoint=None, points="random")
    fresh = sum(stop - start for start, stop in drawn)
    drawn.clear()
    result = call(checkpoint=shutil.copy(STORED / stored, tmp_path))
    return result, 1 - sum(stop - start for start, stop in drawn) / fresh


@pytest.mark.slow
def test_a_stored_search_continues(tmp_path, drawn):
    search = functools.partial(jw.solve_edge_length, 0.1, 2, density=D.laplace(), solver="multisection")
    found, saved = samples_saved(
        functools.partial(search, error_tol=5e-3), "checkpoint-2-search.npz", tmp_path, drawn
    )
    assert_agrees(found.lam, found.lam_stderr, 2 * np.log(5))
    assert saved > 0, saved
    with pytest.raises(ValueError, match="another error_tol"):
        search(checkpoint=tmp_path / "checkpoint-2-search.npz")


@pytest.mark.slow
@pytest.mark.parametrize("sampled", [True, False])
def test_stored_curves_continue(sampled, tmp_path, drawn, monkeypatch):
    """The file holds samples of classes that the quadrature now serves, so it is read both with that and without."""
    build = functools.partial(jw.build_curves, 2, density=D.student_t(3, loc=1), errors=[0.3, 0.1], rtol=0.05)
    if sampled:
        monkeypatch.setattr("jaxwgks.quadrature.errors.Quadrature.of", lambda *_: None)
        table, saved = samples_saved(build, "checkpoint-2-curves.npz", tmp_path, drawn)
        assert saved > 0, saved
    else:
        table = build(checkpoint=shutil.copy(STORED / "checkpoint-2-curves.npz", tmp_path))
    assert stats.t.sf(table.edge_length(0.2, 2) / 2, 3) == pytest.approx(0.2, rel=0.1)


def test_stored_curves_open():
    curves = jw.load_curves(STORED / "curves-1.csv")
    assert (curves.density, curves.rtol, set(curves.k)) == ("laplace scale=1.0", 0.05, {2, 3, 5})
    assert_agrees(curves.edge_length(0.2, 2), curves.edge_length_stderr(0.2, 2), 2 * np.log(2.5))
