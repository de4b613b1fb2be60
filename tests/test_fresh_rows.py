"""No two sets of rows share draws unless the user asks for that, and labels and names keep their meaning."""

import json
import multiprocessing
import pickle
from dataclasses import FrozenInstanceError
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from truth import assert_rate

import jaxwgks as jw
from jaxwgks.data.columns import Names

PROBLEM = jw.Problem(3, clean_bayes_error=0.2, label_noise=0.1)


def assert_disjoint(*sets):
    values = np.concatenate([np.ravel(rows) for rows in sets])
    assert np.unique(values).size == values.size


def test_rows_without_a_seed_are_fresh(tmp_path):
    X, _, problem = jw.make_classification(random_state=0, return_problem=True)
    assert_disjoint(X, problem.sample(100)[0], problem.sample(100)[0])
    assert_disjoint(*(next(PROBLEM.batches(n, 50))[0] for n in (None, None, 50, 50)))
    assert not np.array_equal(PROBLEM.sample_jax(50)[0], PROBLEM.sample_jax(50)[0])
    recipes = [jw.generate(PROBLEM, 50, tmp_path / f"{name}.npz") for name in "ab"]
    assert_disjoint(*(np.load(tmp_path / f"{name}.npz")["X"] for name in "ab"))
    assert all(jw.replay(recipe).identical for recipe in recipes)


def test_generate_prints_and_stores_the_seed_that_it_drew(cli):
    first, second = (cli.json(f"generate --k 2 --lam 1 --samples 9 --out {name}.csv") for name in "ab")
    assert first["seed"] != second["seed"]
    assert json.loads(Path(first["recipe"]).read_text())["parameters"]["seed"] == first["seed"]
    assert (
        str(first["seed"]) in cli(f"generate --k 2 --lam 1 --samples 9 --out c.csv --seed {first['seed']}")[1]
    )
    assert Path("a.csv").read_text() == Path("c.csv").read_text() != Path("b.csv").read_text()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_share_no_rows_even_of_a_stream_that_they_inherit():
    context, stream = multiprocessing.get_context("fork"), PROBLEM.batches(None, 20)
    before, results = next(stream)[0], context.SimpleQueue()
    workers = [
        context.Process(target=lambda: results.put([next(stream)[0], PROBLEM.sample(20)[0]])) for _ in "ab"
    ]
    for worker in workers:
        worker.start()
        worker.join(60)
        assert worker.exitcode == 0
    assert_disjoint(before, next(stream)[0], results.get(), results.get())


def test_a_generator_seeds_rows_and_moves_on():
    first, again = np.random.default_rng(1), np.random.default_rng(1)
    X = PROBLEM.sample(30, seed=first)[0]
    assert np.array_equal(X, PROBLEM.sample(30, seed=again)[0])
    assert_disjoint(X, PROBLEM.sample(30, seed=first)[0])
    for seed in (None, first):
        with pytest.raises(ValueError, match="seed of its rows"):
            PROBLEM.clean_labels(30, seed=seed)


def test_derived_problems_share_no_draws_and_keep_their_own_in_a_file():
    still = jw.Problem(3, lam=0, label_noise=0.1)  # Equal draws would give equal rows, whatever the labels.
    shifted = still.with_priors([0.2, 0.3, 0.5])
    family = [
        still,
        shifted,
        still.with_priors([0.2, 0.4, 0.4]),
        still.with_priors(None),
        still.without_noise(),
    ]
    family += [shifted.without_noise(), still.select([0, 1])]
    rows = [problem.sample(60, seed=0)[0] for problem in family]
    assert_disjoint(*np.round(rows, 12))
    for problem, own in zip(family, rows, strict=True):
        assert np.array_equal(jw.Problem.from_json(problem.to_json()).sample(60, seed=0)[0], own)


def test_a_problem_is_a_frozen_value():
    with pytest.raises(FrozenInstanceError):
        PROBLEM.definition = None
    assert np.array_equal(
        pickle.loads(pickle.dumps(PROBLEM)).sample(9, seed=1)[0], PROBLEM.sample(9, seed=1)[0]
    )
    problem = jw.Problem(3, lam=1)
    before = repr(problem)
    assert problem.bayes_error and repr(problem) == before


def fitted(model, labels):
    X, y = jw.Problem(2, lam=3, centers=[[0, 0], [1, 0]]).sample(300, seed=0)
    X, y = pd.DataFrame(X, columns=["Blood Pressure", "age"]), np.take(labels, y)
    return X, y, jw.Problem.fit(X, y, model=model)


@pytest.mark.parametrize(
    ("model", "labels"), [("gaussian", [2, 1]), ("gaussian", ["ill", "well"]), ("trees", [1, 2])]
)
def test_a_fitted_problem_speaks_in_the_labels_and_names_of_its_table(model, labels):
    X, y, twin = fitted(model, labels)
    assert_rate(twin.predict(X) != y, jw.bayes_error(3, 2))
    made, own, clean = twin.sample(4000, seed=0, clean_labels=True)
    assert set(own) == set(clean) == set(next(twin.batches(99, 99, seed=0))[1]) == set(labels)
    assert_rate(twin.predict(made) != own, twin.bayes_error, twin.bayes_error_stderr)
    assert set(twin.sample_jax(99, seed=0)[1].tolist()) == ({0, 1} if "ill" in labels else {1, 2})
    if (model, labels) == ("gaussian", [2, 1]):
        assert np.array_equal(jax.jit(twin.predict)(X.to_numpy()), twin.predict(X))

    respelled = X[["age", "Blood Pressure"]].set_axis([" AGE", "bloodpressure"], axis=1)
    assert np.array_equal(twin.posterior(respelled), twin.posterior(X))
    errors = [
        jw.evaluate(LogisticRegression().fit(rows, y), twin, n_samples=500).error.value
        for rows in (X, respelled)
    ]
    assert errors[0] == pytest.approx(errors[1])
    with pytest.raises(ValueError, match="no column 'Blood Pressure'"):
        twin.predict(X.set_axis(["years", "mmHg"], axis=1))


def test_a_selection_knows_its_columns_and_labels_keep_every_digit():
    problem = jw.Problem(3, lam=2)
    assert problem.select([" X1"]).feature_names == ["x1"]
    with pytest.raises(ValueError, match="no column 'x0'"):
        problem.select([0]).predict(pd.DataFrame({"x1": [0.0]}))
    labels = [-1, 2**63, 2**63 + 1]
    assert Names(classes=labels).of_labels(np.arange(3)).tolist() == labels
