"""`Problem.fit` with Gaussians, and what the fits of both models share."""

import functools
import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, special, stats
from truth import assert_agrees, assert_rate

import jaxwgks as jw

datasets, pandas = pytest.importorskip("sklearn.datasets"), pytest.importorskip("pandas")
Lda = pytest.importorskip("sklearn.discriminant_analysis").LinearDiscriminantAnalysis
cross_val_score = pytest.importorskip("sklearn.model_selection").cross_val_score

fit = functools.partial(jw.Problem.fit, model="gaussian")


@pytest.fixture(scope="module")
def iris():
    data = datasets.load_iris(as_frame=True)
    return data.data, pandas.Series(data.target_names[data.target], name="species")


@pytest.mark.parametrize("name", ["iris", "wine", pytest.param("breast_cancer", marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("ignore:the fit (makes values|has a Bayes error)")
def test_a_model_trained_on_the_twin_serves_the_real_data(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    problem = fit(X, y)
    assert problem.lam == 1 and np.allclose(problem.priors, np.bincount(y) / len(y))
    assert Lda().fit(*problem.sample(len(y), seed=0)).score(X, y) > cross_val_score(Lda(), X, y).mean() - 0.05


def test_the_fit_finds_a_known_truth():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [30_000, 10_000])
    truth = [
        stats.multivariate_normal([1e6, 0], [[1, 0.5], [0.5, 1]]),
        stats.multivariate_normal([1e6 + 1, 2], 3),
    ]
    X = np.vstack([each.rvs((y == c).sum(), rng) for c, each in enumerate(truth)])
    odds = truth[1].pdf(X) / truth[0].pdf(X) / 3
    p = fit(X * [1, 1e-5], y).posterior(X * [1, 1e-5])[:, 1]
    assert np.abs(p - odds / (1 + odds)).mean() < 0.005


@pytest.mark.filterwarnings("ignore:the fit has a Bayes error")
def test_a_mixture_finds_clusters():
    X, y = jw.Problem(2, lam=3, centers=[[1, -1, 3], [1j, -1j, 2 + 1j]]).sample(3000, seed=0)
    losses = [-fit(X, y, n_components=q).log_posterior(X)[np.arange(3000), y].mean() for q in (1, 3)]
    assert losses[1] < losses[0] / 2


@pytest.mark.parametrize("n_components", [1, 3])
def test_classes_with_fewer_rows_than_features(n_components):
    y = np.repeat([0, 1, 2], [60, 5, 1])
    X = np.random.default_rng(0).normal(size=(66, 20)) + y[:, None]
    X = np.c_[X, X[:, 0], np.full(66, 7.0)]
    problem = fit(X, y, n_components=n_components)
    twin, labels = problem.sample(6600, seed=0)
    assert (problem.predict(X) == y)[:65].mean() > 0.95
    assert np.abs(twin[:, -1] - 7).max() < 0.1 and twin[labels == 2, :20].std(0).min() > 0.3


def test_evaluate_takes_class_names(iris):
    X, species = iris
    for y in (species, species.map({"setosa": 1, "versicolor": 2, "virginica": 3})):
        problem = fit(X, y)
        assert problem.feature_names == list(X.columns) and problem.class_names == sorted(set(y))
        numbers = np.searchsorted(problem.class_names, y)
        models = [Lda().fit(X, y), Lda().fit(X, numbers), lambda x, m=Lda().fit(X.values, y): m.predict(x)]  # noqa: B008
        named, numbered, function = (jw.evaluate(model, problem, n_samples=2000) for model in models)
        assert named.error.value == numbered.error.value == function.error.value < 0.05
        assert named.log_loss.value == numbered.log_loss.value
    with pytest.raises(ValueError, match=r"'rose'.*are \[1, 2, 3\]"):
        jw.evaluate(lambda x: np.full(len(x), "rose"), problem, n_samples=100)


@pytest.mark.slow
def test_from_a_file_to_its_twin(cli, iris):
    X, species = iris
    names = ["length, in cm", "=1+1", "posterior_0", "it's"]
    X.set_axis(names, axis=1).assign(species=species).to_csv("iris.csv", index=False)
    made = cli.json(f"fit iris.csv --model gaussian --error 0.1 --keep {names[2]} --out problem.json")
    assert made["bayes_error"] == pytest.approx(0.1, abs=1e-3) and made["lam"] < 1
    problem = jw.Problem.from_json(Path("problem.json").read_bytes())
    assert problem.fit_report.held_out_error == made["held_out_error"] < 0.1
    for suffix in ("csv", "arff", "parquet", "npz", "mat"):
        cli.json(f"generate --seed 0 --problem problem.json --samples 9000 --out twin.{suffix}")
        twin = jw.read_dataset(f"twin.{suffix}", keep=names[2])
        assert [name.lstrip("'") for name in twin.feature_names] == names
        assert twin.classes == sorted(set(species))
        assert_rate(problem.predict(twin.X) != twin.y, 0.1, 5e-4)
    cli.json(
        "generate --seed 0 --problem problem.json --samples 30 --posteriors --clean-labels --out few.csv --plot few.png"
    )
    header = Path("few.csv").read_text().partition("\n")[0]
    assert '"\'=1+1"' in header and header.replace('"', "").endswith(
        "posterior_0_,posterior_1,posterior_2,species_clean,species"
    )

    assert cli.json("replay few.csv.recipe.json --out again.csv")["identical"]
    assert Path("again.csv").read_bytes() == Path("few.csv").read_bytes()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit d.csv --out d.csv", "would replace the input"),
        ("fit d.csv --components 0 --out p.json", "n_components"),
        ("generate --seed 0 --problem d.csv --samples 9 --out e.csv", "cannot use d.csv"),
        ("generate --seed 0 --problem d.csv --rotate --samples 9 --out e.csv", "leave out the transforms"),
        (
            "generate --seed 0 --problem d.csv --label-noise 0.1 --samples 9 --out e.csv",
            "leave out --label-noise",
        ),
        ("generate --seed 0 --error 0.1 --samples 9 --out e.csv", "give --k"),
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
        ([0, 0, 1, 1], "no class of fewer than 5 rows"),
    ],
)
def test_bad_labels(y, cause):
    with pytest.raises(ValueError, match=cause):
        fit(np.eye(4), y)


@pytest.mark.parametrize(("ratio", "unit", "n_components"), [(10, 1, 1), (1000, 1e-9, 1), (10, 1e12, 2)])
def test_a_difference_in_spread_alone_survives(ratio, unit, n_components):
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    X = unit * (1e4 + rng.normal(size=(2000, 2)) * np.where(y, ratio, 1)[:, None])
    problem = fit(X, y, n_components=n_components)
    made, labels = problem.sample(40_000, seed=0)
    for c, spread in enumerate([unit, ratio * unit]):
        assert_agrees(made[labels == c].std(0), spread / np.sqrt(1900), spread)
    boundary = 4 * np.log(ratio) / (1 - ratio**-2)  # the squared radius at which the two densities are equal
    truth = (stats.chi2.sf(boundary, 2) + stats.chi2.cdf(boundary / ratio**2, 2)) / 2
    report = problem.fit_report
    assert_agrees(report.held_out_error, report.held_out_error_stderr, truth)
    assert_agrees(report.fitted_bayes_error, report.held_out_error_stderr, truth)
    assert_agrees(report.auc, report.auc_stderr, 0.5)
    assert (report.model, report.copied_share) == ("gaussian", 0)


@pytest.mark.slow
def test_opposite_correlations_survive_and_a_constant_is_noise():
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    a, b = rng.normal(size=(2, 2000))
    X = np.column_stack([a, 0.8 * (2 * y - 1) * a + 0.6 * b, np.full(2000, 0.1)])
    problem = fit(X, y)
    made, labels = problem.sample(40_000, seed=0)
    for c in (0, 1):
        assert_agrees(np.corrcoef(made[labels == c, :2].T)[0, 1], 0.36 / np.sqrt(950), 1.6 * c - 0.8)
    assert problem.feature_roles == ["informative", "informative", "noise"]
    assert fit(X, y, n_components=2).feature_roles[2] == "noise"


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_a_variance_beyond_float64_is_refused(unit):
    with pytest.raises(ValueError, match="variance of feature 1 is too large or too small"):
        fit(np.random.default_rng(0).normal(size=(60, 2)) * [1, unit], np.arange(60) % 2)


@pytest.mark.slow
def test_a_gaussian_fit_to_noise_says_so():
    X, y = np.random.default_rng(5).normal(size=(150, 30)), np.arange(150) % 3 == 0
    with pytest.warns(jw.AccuracyWarning, match="not clearly below chance, 0.333"):
        assert fit(X, y).bayes_error < 0.3


@pytest.mark.slow
def test_a_gaussian_fit_warns_where_it_misleads():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    with pytest.warns(jw.AccuracyWarning) as caught:
        report = fit(X, np.random.default_rng(0).permutation(y)).fit_report
    outside, apart = (str(warning.message) for warning in caught)
    assert "outside the range" in outside and "held-out" in apart and 'model="trees"' in outside + apart
    assert report.held_out_error > y.mean() * (1 - y.mean()) and report.auc > 0.8


@pytest.mark.parametrize("model", ["gaussian", "trees"])
def test_leaks_and_ids_draw_warnings(model):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = pandas.DataFrame({"size": rng.normal(size=60), "flag": 1 - y, "patient_id": rng.permutation(60)})
    with pytest.warns(jw.AccuracyWarning) as caught:
        fit(X, y, model=model)
    messages = " ".join(str(warning.message) for warning in caught)
    assert "'flag' alone gives the label away" in messages and "'patient_id' looks like a row" in messages


@pytest.mark.filterwarnings("ignore::jaxwgks.AccuracyWarning")
@pytest.mark.slow
def test_sparse_boolean_and_masked_input():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    flags = rng.random((200, 2)) < 0.2 + 0.5 * y[:, None]
    truth = fit(flags.astype(float), y).posterior(np.eye(2))
    for X in (sparse.csr_array(flags.astype(float)), flags):
        np.testing.assert_array_equal(fit(X, y).posterior(np.eye(2)), truth)
    assert jw.Problem.fit(sparse.csr_matrix(flags), y).sample(9, seed=0)[0].dtype == bool
    with pytest.raises(ValueError, match=r"column 0 has gaps.*trees"):
        fit(np.ma.masked_equal(flags.astype(float), 1), y, model="gaussian")
    with pytest.raises(ValueError, match="missing labels"):
        fit(flags, np.ma.masked_equal(np.arange(200) % 3, 2))
    with pytest.raises(ValueError, match="masked cells"):
        jw.Problem(2, lam=1).posterior(np.ma.masked_equal([[1.0], [2.0]], 1))


@pytest.mark.parametrize(
    ("width", "n_components"), [(0.03, 1), (1e-4, 1), pytest.param(1e-3, 2, marks=pytest.mark.slow)]
)
def test_a_difference_in_a_narrow_direction_survives(width, n_components):
    y, (a, b, c) = np.arange(4000) % 2, np.random.default_rng(0).standard_normal((3, 4000))
    X = np.c_[a, 50 * b, a + 3 * b + width * (c + 2 * y)]
    problem = fit(X, y, n_components=n_components)
    # The distance between the means is 2 ± 0.04, which gives the error to 0.005.
    assert_agrees(problem.bayes_error, 0.005, stats.norm.sf(1))
    made = problem.sample(4000, dtype=np.float64, seed=0)[0]
    assert (made @ [-1, -0.06, 1]).std() == pytest.approx(width * 2**0.5, rel=0.1)
    assert np.abs(problem.posterior(X)[:, 1] - special.expit(2 * (c + 2 * y) - 2)).mean() < 0.04


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_total_of_other_columns_changes_no_error(dtype):
    y, X = np.arange(600) % 10 == 0, np.random.default_rng(0).standard_normal((600, 2))
    X[:, 0] += 2 * y
    plain, with_total = (fit(each.astype(dtype), y) for each in (X, np.c_[X, X @ [0.01, 0.03]]))
    assert with_total.bayes_error == pytest.approx(plain.bayes_error, rel=0.03)


@pytest.mark.slow
def test_a_residual_too_narrow_for_a_covariance_keeps_its_error():
    y, (a, b) = np.arange(4000) % 2, np.random.default_rng(0).standard_normal((2, 4000))
    with warnings.catch_warnings():  # The widened twin no longer suits the real rows, and may say so.
        warnings.filterwarnings("ignore", "the fit has a Bayes error")
        shifted, exact = (fit(np.c_[a, a + 3e-6 * left], y) for left in (b + 2 * y, b * y))
    assert_agrees(shifted.bayes_error, 0.005, stats.norm.sf(1))
    # A relation that is exact in one class only is blurred, but leaves the classes far from chance.
    assert exact.bayes_error < 0.25


@pytest.mark.parametrize("model", ["auto", "gaussian"])
def test_values_near_the_end_of_float64_are_refused_by_column(model):
    X = np.random.default_rng(0).random((40, 2)) * [1, 1e307]
    with pytest.raises(ValueError, match=r"column 1 .* up to ±1e\+300; change its unit"):
        jw.Problem.fit(X, np.arange(40) % 2, model=model)
