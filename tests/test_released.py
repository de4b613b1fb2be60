"""What the releases promised: its arguments, its flags, its rows and its files."""

import functools
import inspect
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
from jaxwgks.cli import build_parser

STORED = Path(__file__).parent / "stored"
INTERFACE = json.loads((STORED / "interface.json").read_text())
QUICK = ("white rows", "priors rows", "transforms rows", "make_wgks", "make_wgks with noise", "make_boundary")
LAM = np.array([3.0, 0.0, 1.5])


def test_arguments_keep_their_names_and_places():
    for name, released in INTERFACE["calls"].items():
        now = inspect.signature(functools.reduce(getattr, name.split("."), jw)).parameters
        positional = [word for word in released.split() if not word.endswith("=")]
        assert list(now)[: len(positional)] == positional, name
        assert {word.rstrip("=") for word in released.split()} <= set(now), name


def test_flags_stay():
    for command, released in INTERFACE["flags"].items():
        parser = build_parser()
        for word in command.split():
            parser = next(a.choices for a in parser._actions if isinstance(a.choices, dict))[word]
        assert set(released.split()) <= {flag for action in parser._actions for flag in action.option_strings}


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
def test_stored_checkpoints_continue(name, options, truth, tmp_path):
    path = shutil.copy(STORED / f"checkpoint-1-{name}.npz", tmp_path)
    for n in (20_000, 20_001, 30_000):
        estimate = jw.estimate_error(LAM, n_samples=n, checkpoint=path, **options)
        assert_agrees(estimate.error, estimate.stderr, truth())
    with pytest.raises(ValueError, match="holds 30,000"):
        jw.estimate_error(LAM, n_samples=100, checkpoint=path, **options)


def test_a_stored_table_checkpoint_continues(tmp_path):
    path = shutil.copy(STORED / "checkpoint-1-table.npz", tmp_path)
    tables = (jw.build_table(range(2, 12), n_samples=30_000, checkpoint=p) for p in (path, None))
    np.testing.assert_array_equal(*(table.shift for table in tables))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "lam", "options", "truth"),
    [
        ("laplace", LAM, {"k": [[2], [3]], "density": D.laplace()}, None),
        ("halfspace", LAM, {"k": 4, "centers": "grid"}, 1 - stats.norm.cdf(LAM / 2) ** 2),
        ("annealing", 10 * LAM, {"k": 2, "density": D.laplace()}, np.exp(-5 * LAM) / 2),
    ],
)
def test_checkpoints_of_format_2_continue(name, lam, options, truth, tmp_path):
    path = shutil.copy(STORED / f"checkpoint-2-{name}.npz", tmp_path)
    estimate = jw.estimate_error(lam, n_samples=2**16, checkpoint=path, **options)
    assert_agrees(estimate.error, estimate.stderr, jw.bayes_error(lam, **options) if truth is None else truth)
    with pytest.raises(ValueError, match="holds 65,536"):
        jw.estimate_error(lam, n_samples=100, checkpoint=path, **options)


@pytest.mark.slow
def test_stored_checkpoints_of_a_search_and_of_curves_continue(tmp_path):
    search, curves = (
        shutil.copy(STORED / f"checkpoint-2-{name}.npz", tmp_path) for name in ("search", "curves")
    )
    options = {"density": D.laplace(), "solver": "multisection", "checkpoint": search}
    with pytest.raises(ValueError, match="another error_tol"):
        jw.solve_edge_length(0.1, 2, **options)
    found = jw.solve_edge_length(0.1, 2, error_tol=5e-3, **options)
    assert_agrees(found.lam, found.lam_stderr, 2 * np.log(5))
    table = jw.build_curves(2, density=D.student_t(3, loc=1), errors=[0.3, 0.1], rtol=0.05, checkpoint=curves)
    assert stats.t.sf(table.edge_length(0.2, 2) / 2, 3) == pytest.approx(0.2, rel=0.1)


def test_stored_curves_open():
    curves = jw.load_curves(STORED / "curves-1.csv")
    assert (curves.density, curves.rtol, set(curves.k)) == ("laplace scale=1.0", 0.05, {2, 3, 5})
    assert_agrees(curves.edge_length(0.2, 2), curves.edge_length_stderr(0.2, 2), 2 * np.log(2.5))
