import json
import os
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from truth import assert_rate

import jaxwgks as jw

datasets, pandas = pytest.importorskip("sklearn.datasets"), pytest.importorskip("pandas")
Lda = pytest.importorskip("sklearn.discriminant_analysis").LinearDiscriminantAnalysis
cross_val_score = pytest.importorskip("sklearn.model_selection").cross_val_score


@pytest.fixture(scope="module")
def iris():
    data = datasets.load_iris(as_frame=True)
    return data.data, pandas.Series(data.target_names[data.target], name="species")


@pytest.mark.parametrize(
    "name", ["iris", "wine", "breast_cancer", pytest.param("digits", marks=pytest.mark.slow)]
)
def test_a_model_trained_on_the_twin_serves_the_real_data(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    problem = jw.Problem.fit(X, y)
    assert problem.lam == 1 and np.allclose(problem.priors, np.bincount(y) / len(y))
    assert Lda().fit(*problem.sample(len(y))).score(X, y) > cross_val_score(Lda(), X, y).mean() - 0.05


def test_the_fit_finds_a_known_truth():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [30_000, 10_000])
    truth = [
        stats.multivariate_normal([1e6, 0], [[1, 0.5], [0.5, 1]]),
        stats.multivariate_normal([1e6 + 1, 2], 3),
    ]
    X = np.vstack([each.rvs((y == c).sum(), rng) for c, each in enumerate(truth)])
    odds = truth[1].pdf(X) / truth[0].pdf(X) / 3
    p = jw.Problem.fit(X * [1, 1e-5], y).posterior(X * [1, 1e-5])[:, 1]
    assert np.abs(p - odds / (1 + odds)).mean() < 0.005


def test_a_mixture_finds_clusters():
    X, y = jw.Problem(2, lam=3, centers=[[1, -1, 3], [1j, -1j, 2 + 1j]]).sample(3000)
    losses = [
        -jw.Problem.fit(X, y, n_components=q).log_posterior(X)[np.arange(3000), y].mean() for q in (1, 3)
    ]
    assert losses[1] < losses[0] / 2


@pytest.mark.parametrize("n_components", [1, 3])
def test_classes_with_fewer_rows_than_features(n_components):
    y = np.repeat([0, 1, 2], [60, 5, 1])
    X = np.random.default_rng(0).normal(size=(66, 20)) + y[:, None]
    X = np.c_[X, X[:, 0], np.full(66, 7.0)]
    problem = jw.Problem.fit(X, y, n_components=n_components)
    twin, labels = problem.sample(6600)
    assert (problem.predict(X) == y).mean() > 0.95
    assert np.abs(twin[:, -1] - 7).max() < 0.1 and twin[labels == 2, :20].std(0).min() > 0.3


def test_evaluate_takes_class_names(iris):
    X, species = iris
    for y in (species, species.map({"setosa": 1, "versicolor": 2, "virginica": 3})):
        problem = jw.Problem.fit(X, y)
        assert problem.feature_names == list(X.columns) and problem.class_names == sorted(set(y))
        numbers = np.searchsorted(problem.class_names, y)
        models = [Lda().fit(X, y), Lda().fit(X, numbers), lambda x, m=Lda().fit(X.values, y): m.predict(x)]  # noqa: B008
        named, numbered, function = (jw.evaluate(model, problem, n_samples=2000) for model in models)
        assert named.error.value == numbered.error.value == function.error.value < 0.05
        assert named.log_loss.value == numbered.log_loss.value
    with pytest.warns(jw.AccuracyWarning, match="taken for numbers"):
        jw.evaluate(lambda x: np.ones(len(x), int), problem, n_samples=100)
    with pytest.raises(ValueError, match=r"'rose'.*0 to 2 or \[1, 2, 3\]"):
        jw.evaluate(lambda x: np.full(len(x), "rose"), problem, n_samples=100)


@pytest.mark.slow
def test_from_a_file_to_its_twin(cli, iris):
    X, species = iris
    names = ["length, in cm", "=1+1", "posterior_0", "it's"]
    X.set_axis(names, axis=1).assign(species=species).to_csv("iris.csv", index=False)
    made = cli.json(f"fit iris.csv --error 0.1 --keep {names[2]} --out problem.json")
    assert made["bayes_error"] == pytest.approx(0.1, abs=1e-3) and made["lam"] < 1
    problem = jw.Problem.from_json(Path("problem.json").read_bytes())
    for suffix in ("csv", "arff", "parquet", "npz", "mat"):
        cli.json(f"generate --problem problem.json --samples 9000 --out twin.{suffix}")
        twin = jw.read_dataset(f"twin.{suffix}", keep=names[2])
        assert [name.lstrip("'") for name in twin.feature_names] == names
        assert twin.classes == sorted(set(species))
        assert_rate(problem.predict(twin.X) != twin.codes, 0.1, 5e-4)
    cli.json(
        "generate --problem problem.json --samples 30 --posteriors --clean-labels --out few.csv --plot few.png"
    )
    header = Path("few.csv").read_text().partition("\n")[0]
    assert '"\'=1+1"' in header and header.endswith(
        "posterior_0_,posterior_1,posterior_2,species_clean,species"
    )
    assert json.loads(Path("few.csv.recipe.json").read_bytes())["format_version"] == 2
    assert cli.json("replay few.csv.recipe.json --out again.csv")["identical"]
    assert Path("again.csv").read_bytes() == Path("few.csv").read_bytes()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit d.csv --out d.csv", "would replace the data"),
        ("fit d.csv --components 0 --out p.json", "n_components"),
        ("generate --problem d.csv --samples 9 --out e.csv", "cannot use d.csv"),
        ("generate --problem d.csv --rotate --samples 9 --out e.csv", "leave out the transforms"),
        ("generate --problem d.csv --label-noise 0.1 --samples 9 --out e.csv", "leave out --label-noise"),
        ("generate --error 0.1 --samples 9 --out e.csv", "give --k"),
    ],
)
def test_bad_commands(cli, line, cause):
    Path("d.csv").write_text("a,label\n0.1,u\n0.5,u\n0.3,v\n0.9,v\n")
    cli.refuses(line, cause)
    assert os.listdir() == ["d.csv"]


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ([0, 1], "each of X's 4 rows"),
        ([1] * 4, "two classes"),
        ([0, 0, np.nan, 0], "missing"),
        (range(4), "look like"),
    ],
)
def test_bad_labels(y, cause):
    with pytest.raises(ValueError, match=cause):
        jw.Problem.fit(np.eye(4), y)
