"""Problems that release 0.1.0 wrote in format version 2. `test_recipes.py` replays the recipes beside them."""

import json
from pathlib import Path

import numpy as np
import pytest

import jaxwgks as jw

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("name", ["fitted", "classification", "noise-matrix", "densities"])
def test_a_stored_problem_opens_whole(name):
    text = (STORED / f"{name}-2.problem.json").read_text()
    problem = jw.Problem.from_json(text)
    stored, again = json.loads(text), json.loads(problem.to_json())
    assert {name for name in stored if stored[name] != again[name]} == {"format_version", "checksum"}
    data = json.loads((STORED / f"{name}-2.recipe.json").read_text())["data"]
    X = problem.sample(40, seed=5)[0]
    np.testing.assert_allclose(X[data["probe_rows"]], data["probe_values"], rtol=1e-9, atol=1e-9)
