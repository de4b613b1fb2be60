"""What release 0.1.0 promised: its arguments, its flags, its rows and its files."""

import functools
import inspect
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from examples import NORMAL, D
from released_calls import CALLS, PROBLEMS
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
            np.testing.assert_allclose(part, stored[f"{name} {i}"], rtol=1e-9, atol=1e-9)


@pytest.mark.slow
def test_stored_problems_open():
    custom = jw.Problem.from_json((STORED / "custom.problem.json").read_text(), density=NORMAL)
    assert_agrees(custom.bayes_error, custom.bayes_error_stderr, jw.bayes_error(2, 3))
    shifted = jw.Problem.from_json((STORED / "priors.problem.json").read_text())
    again = jw.Problem(**PROBLEMS["transforms"]).with_priors([0.6, 0.3, 0.1])
    np.testing.assert_allclose(shifted.sample(20)[0], again.sample(20)[0], rtol=1e-9)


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
