import csv
import itertools
import math
import runpy
import sys

import jax
import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import ExtraTreeClassifier

import jaxwgks as jw
from jaxwgks.base import runtime
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.studies import boundary, crossval, nn
from jaxwgks.studies.nearest import nearest_class
from tests.truth import SIGMAS, assert_agrees

SMALL = {"k": 2, "errors": [0.1, 0.5], "n_per_class": [10, 30], "n_test_per_class": 300, "repeats": 3}
IRIS = tuple(part[::3] for part in load_iris(return_X_y=True))
REAL = jw.make_boundary(40, n_features=2, boundary_length=0.3, weights=[0.5, 0.5], random_state=0)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def interrupt(monkeypatch, module, name, after):
    """Makes the function raise once it has run this often, and returns the counter of its calls."""
    function, calls = getattr(module, name), itertools.count()

    def failing(*args):
        if next(calls) == after:
            raise KeyboardInterrupt
        return function(*args)

    monkeypatch.setattr(module, name, failing)
    return calls


@pytest.mark.parametrize(("k", "n", "d"), [(2, 5000, 1), (5, 47, 4)])
def test_kernel_agrees_with_scikit_learn(k, n, d):
    rng = np.random.default_rng(0)
    train, test, centers = rng.normal(size=(k, n, d)), rng.normal(size=(200, d)), rng.normal(size=(k, d))
    lams = np.array([0, 0.5, 3])
    with runtime.pinned():
        found = np.asarray(jax.jit(nearest_class)(train, test, centers, 1, lams))
    for lam, row in zip(lams, found, strict=True):
        X = (train + lam * centers[:, None]).reshape(-1, d)
        model = KNeighborsClassifier(1).fit(X, np.repeat(np.arange(k), n))
        np.testing.assert_array_equal(row, model.predict(test + lam * centers[1]))


def test_kernel_lowers_for_cuda():
    arguments = np.zeros((3, 30, 2)), np.zeros((8, 2)), np.zeros((3, 2)), 0, np.zeros(4)
    with runtime.pinned():
        exported = jax.export.export(jax.jit(nearest_class), platforms=["cuda"])(*arguments)
    assert exported.out_avals[0].shape == (4, 8)


def test_study_gives_the_same_rows_through_scikit_learn():
    ours, theirs = (jw.study_nn(**SMALL, classifier=c) for c in (None, KNeighborsClassifier(1)))
    for name, column in ours.rows.items():
        np.testing.assert_array_equal(column, theirs.rows[name])
    np.testing.assert_allclose(ours.summary["nn_bound"], [0.18, 0.5] * 2)
    assert (jw.study_nn(**SMALL, seed=1).rows["error"] != ours.rows["error"]).any()


@pytest.mark.parametrize(("k", "n", "known"), [(2, 1000, 0.279), (20, 100, 0.472)])
def test_known_errors(k, n, known):
    """The references are single runs of scikit-learn, good to 0.02. At chance every rule has one error."""
    chance, repeats, rows = (k - 1) / k, 8, 4000 // k
    study = jw.study_nn(k=k, errors=[0.2, chance], n_per_class=n, n_test_per_class=rows, repeats=repeats)
    counting = np.sqrt(study.summary["mean"] * (1 - study.summary["mean"]) / (repeats * rows * k))
    assert abs(study.summary["mean"][0] - known) < 0.02 + SIGMAS * counting[0]
    assert_agrees(study.summary["mean"][1], counting[1], chance)


def test_the_grid_is_the_papers():
    assert [len(nn.paper_errors(k)) for k in nn.CLASSES] == [10, 16, 18, 19]
    assert nn.paper_errors(3)[-2:] == [0.65, 2 / 3]
    cases = boundary._cases({"same_tree": 50, "new_tree": 100}, {})
    assert [sum(c.experiment == name for c in cases) for name in boundary.EXPERIMENTS] == [1151, 1000, 0]


def test_nn_continues_where_it_stopped(tmp_path, monkeypatch):
    arguments = {**SMALL, "classifier": ExtraTreeClassifier(), "figures": False}
    jw.study_nn(tmp_path / "whole", **arguments)
    calls = interrupt(monkeypatch, nn, "classifier_errors", after=4)
    with pytest.raises(KeyboardInterrupt):
        jw.study_nn(tmp_path / "broken", **arguments)
    assert set(contents(tmp_path / "broken")) == {"nn.json"}
    jw.study_nn(tmp_path / "broken", **arguments)
    assert next(calls) == 6 + 1
    assert contents(tmp_path / "broken") == contents(tmp_path / "whole")


def test_refuses_to_continue_after_an_edit_of_the_classifier(tmp_path):
    def study(label):
        source = tmp_path / f"version{label}.py"
        source.write_text(
            "from sklearn.naive_bayes import GaussianNB\n"
            f"class Mine(GaussianNB):\n    def predict(self, X):\n        return [{label}] * len(X)\n"
        )
        classifier = runpy.run_path(str(source))["Mine"]()
        return jw.study_nn(tmp_path / "out", **{**SMALL, "classifier": classifier, "figures": False})

    assert study(0).parameters == study(0).parameters
    with pytest.raises(ValueError, match="other parameters: classifier's class"):
        study(1)


def test_the_codes_of_a_nominal_column_are_categories(cli):
    rng = np.random.default_rng(0)
    rows = zip(rng.random(40), rng.integers(5, size=40), rng.integers(2, size=40), strict=True)
    head = "@relation r\n@attribute a numeric\n@attribute b {0,1,2,3,4}\n@attribute y {0,1}\n@data\n"
    with open("a.arff", "w") as file:
        file.write(head + "".join(f"{a},{b},{y}\n" for a, b, y in rows))
    study = cli.json("study boundary a.arff --experiments twins --repeats 2 --no-figures --out out")
    length = cli.json("boundary measure a.arff --scale minmax")["boundary_length"]
    assert set(study["summary"]["boundary_length"]) == {length}
    assert study["parameters"]["data"]["a"].startswith("(40, 6)")


def test_refuses_the_folder_of_another_run(tmp_path):
    arguments = {**SMALL, "classifier": GaussianNB(), "figures": False}
    jw.study_nn(tmp_path, **arguments)
    before = contents(tmp_path)
    for change in (
        {"seed": 1},
        {"repeats": 4},
        {"classifier": None},
        {"classifier": GaussianNB(var_smoothing=1)},
    ):
        with pytest.raises(ValueError, match=f"other parameters: {next(iter(change))}"):
            jw.study_nn(tmp_path, **arguments | change)
    assert contents(tmp_path) == before
    (tmp_path / "nn.json").write_bytes(before["nn.json"].replace(b"0.1", b"0.2"))
    with pytest.raises(ValueError, match="checksum"):
        jw.study_nn(tmp_path, **arguments)
    (tmp_path / "nn.json").unlink()
    with pytest.raises(ValueError, match=r"holds nn\.csv"):
        jw.study_nn(tmp_path, **arguments)


@pytest.mark.parametrize("cuts", [1, 2, 13, 24, 25])
def test_labelings_of_one_tree_differ(cuts):
    X, labelings = boundary.same_tree_data(cuts, 50, 0)
    np.testing.assert_array_equal(X, boundary.same_tree_data(1, 2, 0)[0])
    assert len({tuple(y == y[0]) for y in labelings}) == len(labelings) == min(50, math.comb(25, cuts))
    assert {jw.measure_boundary(X, y).cross_edges for y in labelings} == {cuts}


def test_cross_validation_agrees_with_scikit_learn():
    X, y = IRIS
    folds = crossval.stratified_folds(y, HostRandom(0, "folds"))
    counts = np.array([np.bincount(folds[y == c], minlength=10) for c in range(3)])
    assert np.ptp(counts, axis=1).max() == 1 and not np.ptp(counts.sum(0))
    theirs = np.mean(cross_val_predict(GaussianNB(), X, y, cv=PredefinedSplit(folds)) == y)
    assert crossval.accuracies(X, y, HostRandom(0, "folds"))[0] == theirs


def test_twins_continue_and_names_stay_text(tmp_path, monkeypatch):
    arguments = {"data": {"=1+1, $x$": REAL}, "experiments": "twins", "repeats": 4, "figures": False}
    study = jw.study_boundary(tmp_path / "whole", **arguments)
    interrupt(monkeypatch, boundary, "accuracies", after=3)
    with pytest.raises(KeyboardInterrupt):
        jw.study_boundary(tmp_path / "broken", **arguments)
    jw.study_boundary(tmp_path / "broken", **arguments)
    assert contents(tmp_path / "broken") == contents(tmp_path / "whole")
    with study.files[1].open() as file:
        rows = list(csv.DictReader(file))
    assert {row["dataset"] for row in rows} == {"'=1+1, $x$"}
    assert [(row["labeling"], row["count"], row["sd"] == "") for row in rows[::3]] == [
        ("real", "1", True),
        ("uniform", "4", False),
    ]
    with pytest.raises(ValueError, match="other parameters: data"):
        jw.study_boundary(tmp_path / "whole", **arguments | {"data": {"=1+1, $x$": (REAL[0] ** 2, REAL[1])}})


def test_nn_command(cli, tmp_path):
    (tmp_path / "my_model.py").write_text("from sklearn.neighbors import KNeighborsClassifier as Mine\n")
    line = "study nn --k 2 --error 0.1,0.5 --train-rows 10,30 --test-rows 300 --repeats 3 --quiet"
    ours = cli.json(f"{line} --out a/b")
    assert [(tmp_path / file).stat().st_size > 0 for file in ours["files"]] == [True] * 4
    theirs = cli.json(f'{line} --out c --no-figures --classifier my_model:Mine --params {{"n_neighbors":1}}')
    assert ours["summary"] == theirs["summary"]
    del sys.modules["my_model"]
    cli.refuses(f"{line} --out a/b --seed 1", "other parameters")


@pytest.mark.slow
def test_boundary_command(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(boundary, "_LARGE", (41, 3))
    monkeypatch.setattr(boundary, "_LENGTHS", (0.1, 0.5))
    monkeypatch.setattr(boundary, "_SMALL", (11, 2))
    monkeypatch.setattr(crossval, "FOLDS", 2)
    np.savetxt("mine.csv", np.column_stack(REAL[::-1]), delimiter=",")
    result = cli.json("study boundary mine.csv --label 1 --repeats 2 --out results")
    assert set(result["summary"]["dataset"]) == {"26x5", "1001x10", "mine"}
    assert [(tmp_path / file).stat().st_size > 0 for file in result["files"]] == [True] * 5


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("nn --error 0.6", "chance for k = 2"),
        ("nn --k 1", "k must be"),
        ("nn --repeats 1", "repeats"),
        ("nn --train-rows 1e12", "memory"),
        ("nn --classifier GaussianNB", "MODULE:CLASS"),
        ("nn --classifier sklearn.svm:Nothing", "cannot make"),
        ("nn --classifier sklearn.linear_model:Ridge", "not a classifier"),
        ("nn --classifier sklearn.svm:SVC --params [1]", "JSON object"),
        ("nn --params {}", "--classifier"),
        ("boundary --experiments twins", "real data"),
        ("boundary --experiments all", "same_tree"),
        ("boundary --label y", "read a file"),
        ("boundary absent.csv", "cannot read"),
    ],
)
def test_commands_refuse_before_they_write(cli, tmp_path, line, cause):
    cli.refuses(f"study {line} --out results", cause)
    assert not contents(tmp_path)


def test_refuses(tmp_path):
    with pytest.raises(ValueError, match="not a classifier"):
        jw.study_nn(classifier=KMeans(2))
    with pytest.raises(ValueError, match="at least 10"):
        jw.study_boundary(data={"tiny": ([[0], [1], [3]], [0, 1, 1])})
    with pytest.raises(ValueError, match="dict"):
        jw.study_boundary(data=IRIS)
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="cannot make the folder"):
        jw.study_nn(tmp_path / "file")
