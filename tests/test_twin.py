"""`Problem.fit(model="trees")`, against counted labels and the known source of the table."""

import dataclasses
import inspect
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import special, stats
from truth import SIGMAS, assert_agrees, assert_rate

import jaxwgks as jw

pandas = pytest.importorskip("pandas")
ensemble, linear_model = (pytest.importorskip(f"sklearn.{name}") for name in ("ensemble", "linear_model"))

ROOT = Path(__file__).parents[1]
NOISE = np.array([[0.9, 0.1, 0.0], [0.2, 0.7, 0.1], [0.0, 0.05, 0.95]])


def real_table(n=900, seed=0):
    """A table with every kind of column, whose label depends on a number, a category and a gap."""
    rng = np.random.default_rng(seed)
    age, town = rng.integers(18, 70, n), rng.choice(["Ely", "Rye", "Wye"], n, p=[0.5, 0.3, 0.2])
    fee = np.where(rng.random(n) < 0.6, 0, np.round(age * rng.exponential(size=n), 2))
    unknown = rng.random(n) < np.where(town == "Wye", 0.6, 0.05)
    X = pandas.DataFrame(
        {
            "age": age.astype(np.int16),
            "town": town,
            "fee": fee,
            "member": rng.random(n) < age / 90,
            "visits": pandas.array(np.where(unknown, None, rng.poisson(3, n)), "Int64"),
            "size": pandas.Categorical(rng.choice(["S", "L", None], n), ["S", "M", "L"], ordered=True),
        }
    )
    logits = np.column_stack([np.zeros(n), (age - 50) / 8, 2.0 * (town == "Rye") + 2.0 * unknown - 2])
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    return X, pandas.Series(np.array(["a", "b", "c"])[labels], name="kind"), special.softmax(logits, 1)


@pytest.fixture(scope="module")
def twin():
    return jw.Problem.fit(*real_table()[:2])


@pytest.fixture(scope="module")
def noisy():
    return jw.Problem.fit(*real_table()[:2], bayes_error=0.25, label_noise=NOISE)


@pytest.fixture(scope="module")
def numbers():
    """Two columns with gaps, as a masked array."""
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(400, 2)), rng.integers(2, size=400)
    X[:, 0] += 2 * y
    return np.ma.array(X, mask=rng.random(X.shape) < [0, 0.2]), y


def assert_true_to_its_rows(problem, **how):
    """The stated error, information and posteriors, against the labels of 60,000 rows."""
    X, y = problem.sample(60_000, seed=3, **how)
    p = problem.posterior(X)
    assert (problem.predict(X[:99]) == np.take(problem.class_names, p[:99].argmax(1))).all()
    y = np.searchsorted(problem.class_names, y)
    assert_rate(p.argmax(1) != y, problem.bayes_error, problem.bayes_error_stderr)
    gain = np.log(p[np.arange(len(y)), y] / (np.bincount(y) / len(y))[y])
    stderr = np.hypot(stats.sem(gain), problem.mutual_information_stderr)
    assert_agrees(gain.mean(), stderr, problem.mutual_information)
    for rows in (X["visits"].isna(), X["town"] == "Rye", X["age"] > 50, p[:, 0] > 0.5):
        own = p[np.asarray(rows)]
        counts = np.bincount(y[np.asarray(rows)], minlength=3)
        assert_agrees(counts, np.sqrt((own * (1 - own)).sum(0)), own.sum(0))
    return y


def test_rows_have_the_real_columns_and_gaps(twin):
    real, made = real_table()[0], twin.sample(20_000, seed=0)[0]
    real["size"] = real["size"].cat.remove_unused_categories()
    pandas.testing.assert_series_equal(made.dtypes, real.dtypes)
    assert twin.feature_names == list(real) and twin.class_names == ["a", "b", "c"]
    assert made["age"].between(18, 69).all() and made["visits"].min() == 0 == made["fee"].min()
    assert (made["fee"] == made["fee"].round(2)).all() and set(made["town"]) == set(real["town"])
    for share in (
        lambda X: X["fee"] == 0,
        lambda X: X["size"].isna(),
        lambda X: X["visits"][X["town"] == "Wye"].isna(),
        lambda X: X["member"][X["age"] < 35],
    ):
        assert_agrees(share(made).mean(), stats.sem(share(real)), share(real).mean())


@pytest.mark.parametrize("stratify", [True, False])
def test_the_stated_truth_is_that_of_the_rows(twin, stratify):
    counts = np.bincount(assert_true_to_its_rows(twin, stratify=stratify))
    shares = real_table()[1].value_counts(normalize=True).sort_index().to_numpy()
    np.testing.assert_allclose(twin.priors, shares)
    stderr = np.hypot(np.sqrt(shares * (1 - shares) / 60_000), twin.priors_stderr)
    assert_agrees(counts / 60_000, 1 / 60_000 / SIGMAS if stratify else stderr, shares)


def test_the_twin_is_near_the_source_of_the_table(twin):
    X, _, p = real_table(4000, seed=1)
    report, source_error = twin.fit_report, 1 - p.max(1).mean()
    assert np.abs(twin.posterior(X) - p).mean() < 0.05
    assert_agrees(report.held_out_error, report.held_out_error_stderr, source_error)
    assert_agrees(twin.bayes_error, report.held_out_error_stderr, source_error)
    assert report.model == "trees" and report.fitted_bayes_error == twin.bayes_error
    assert_agrees(report.auc, report.auc_stderr, 0.5)
    assert_agrees(report.closest_share, report.closest_share_stderr, 0.5)
    copied = twin.sample(20_000, stratify=False, seed=0)[0].merge(real_table()[0].drop_duplicates())
    assert_agrees(report.copied_share, 1.1 * report.copied_share_stderr, len(copied) / 20_000)


def test_a_target_under_label_noise(noisy):
    assert noisy.bayes_error == pytest.approx(0.25, abs=1e-4) and noisy.lam > 1
    assert_true_to_its_rows(noisy)
    X, y, clean = noisy.sample(20_000, clean_labels=True, seed=0)
    for c, name in enumerate(noisy.class_names):
        assert_rate(y[clean == name] == name, NOISE[c, c])
    assert not (y[clean == noisy.class_names[0]] == noisy.class_names[2]).any()
    assert (noisy.clean_labels(20_000, seed=0) == clean).all()
    clean_problem = noisy.without_noise()
    assert_rate(
        clean_problem.predict(X) != clean, clean_problem.bayes_error, clean_problem.bayes_error_stderr
    )


@pytest.mark.parametrize("stratify", [True, False])
def test_other_priors_keep_each_class(noisy, stratify):
    shifted = noisy.with_priors([0.1, 0.2, 0.7])
    assert_true_to_its_rows(shifted, stratify=stratify)
    ages = []
    for problem in (noisy, shifted):
        X, _, clean = problem.sample(9000 + len(ages), stratify=stratify, clean_labels=True, seed=0)
        ages.append(X["age"][clean == noisy.class_names[1]])
    assert_rate(clean == noisy.class_names[2], 0.7, shifted.priors_stderr[2])
    assert_agrees(ages[0].mean(), np.hypot(*map(stats.sem, ages)), ages[1].mean())


@pytest.mark.parametrize("target", [0.4, pytest.param(0.005, marks=pytest.mark.slow)])
def test_targets_keep_the_priors(numbers, target):
    problem = jw.Problem.fit(*numbers, bayes_error=target)
    X, y = problem.sample(100_000, stratify=False, seed=0)
    assert X.dtype == float and 2 * problem.bayes_error_stderr <= min(1e-3, target / 20)
    assert_rate(problem.predict(X) != y, target, problem.bayes_error_stderr)
    assert_rate(y, numbers[1].mean(), problem.priors_stderr[1])
    assert_agrees(np.isnan(X).mean(0), 0.02, numbers[0].mask.mean(0))  # 0.02 is the real share's own error


@pytest.mark.filterwarnings("ignore:.*repeat an earlier row")
@pytest.mark.slow
def test_a_target_out_of_reach_is_refused_with_the_range():
    rng = np.random.default_rng(0)
    X = rng.random((400, 1)) < 0.5
    y = X[:, 0] ^ (rng.random(400) < 0.2 * X[:, 0])  # the priors are then not those of the one column
    floor = abs(y.mean() - X.mean())
    with pytest.raises(ValueError, match="between about") as caught:
        jw.Problem.fit(X, y, bayes_error=0.01)
    assert_agrees(float(str(caught.value).split()[5]), 0.5 / 2**8.5, floor)
    with pytest.raises(ValueError, match=r"must lie in \(0, "):
        jw.Problem.fit(X, y, bayes_error=0.6)
    with pytest.warns(jw.AccuracyWarning, match="chance"):
        assert jw.Problem.fit(X, y, bayes_error=y.mean()).lam == 0


@pytest.mark.slow
def test_shuffled_labels_give_chance(numbers):
    y = np.random.default_rng(0).permutation(numbers[1])
    problem = jw.Problem.fit(numbers[0], y)
    assert problem.bayes_error == pytest.approx(min(y.mean(), 1 - y.mean()))
    assert problem.bayes_error_stderr == 0
    assert problem.mutual_information < 1e-12 and problem.feature_roles == ["noise"] * 2
    with pytest.raises(ValueError, match="invents no signal"):
        jw.Problem.fit(numbers[0], y, bayes_error=0.1)


@pytest.mark.slow
def test_units_origin_order_and_float_type_do_not_matter(numbers):
    X, y = numbers[0].filled(np.nan), numbers[1]
    first = jw.Problem.fit(X, y)
    for other, labels in ((X * [1e-9, 1e12] + [1e-5, 0], 1 - y), (X[:, ::-1].astype(np.float32), y)):
        second = jw.Problem.fit(other, labels)
        p = second.posterior(other)
        # Columns in another order get other random values, and so another sample to calibrate on.
        np.testing.assert_allclose(p if labels is y else p[:, ::-1], first.posterior(X), atol=0.02)
        assert second.bayes_error == pytest.approx(
            first.bayes_error, abs=first.fit_report.held_out_error_stderr / 3
        )
        assert second.sample(5, seed=0)[0].dtype == other.dtype
    narrow, wide = first.sample(500, dtype=np.float32, seed=0)[0], first.sample(500, seed=0)[0]
    assert narrow.dtype == np.float32 and np.allclose(
        first.posterior(narrow), first.posterior(wide), atol=1e-5
    )
    np.testing.assert_array_equal(first.sample_jax(500, dtype=np.float32, seed=0)[0], narrow)


def one_signal(n=200):
    u, noise = np.random.default_rng(0).normal(size=(2, n))
    return u, u + 0.4 * noise > 0


@pytest.mark.parametrize(
    ("column", "method"),
    [
        pytest.param(lambda u: 10 ** (20 * u - 150), "sample", marks=pytest.mark.slow),  # p-values underflow
        (lambda u: np.append(0, 1.7e9 + 10 * u[1:]), "sample"),  # times, with a 0 that widens the spread
        pytest.param(lambda u: 1e200 * u, "batches", marks=pytest.mark.slow),
        (lambda u: (1.7e9 + 10 * u).astype(int), "sample_jax"),
    ],
)
def test_float32_warns_where_it_changes_the_posteriors(column, method):
    u, y = one_signal()
    problem = jw.Problem.fit(
        pandas.DataFrame({"fine": np.cos(99 * u), "coarse": column(u)}), y, model="trees"
    )
    with pytest.warns(jw.AccuracyWarning, match="float32 is too coarse for column 'coarse'"):
        getattr(problem, method)(*[100] * (1 + (method == "batches")), dtype=np.float32)


@pytest.mark.slow
def test_float32_may_merge_values_that_the_posterior_does_not_part():
    u, y = one_signal()
    u[u.argsort()[-3:]] = 3 + 1e-12 * np.arange(3)
    problem = jw.Problem.fit(u[:, None], y, model="trees")
    X, labels = problem.sample(5000, dtype=np.float32, seed=0)
    assert_rate(problem.predict(X) != labels, problem.bayes_error)


@pytest.mark.slow
def test_labels_and_categories_are_matched_as_files_hold_them(tmp_path):
    u, y = one_signal()
    X = pandas.DataFrame({("a", 1): u, ("a", 2): np.cos(99 * u)})
    problem = jw.Problem.fit(X, y, model="trees")
    stored = jw.Problem.from_json(problem.to_json())
    np.testing.assert_array_equal(stored.posterior(X.iloc[:, ::-1]), problem.posterior(X))

    problem = jw.Problem.fit(pandas.DataFrame({"u": np.cos(99 * u), "c": np.where(u > 0, "1", "-")}), y)
    jw.generate(problem, 100, tmp_path / "rows.csv", posteriors=True, seed=0)
    rows = pandas.read_csv(tmp_path / "rows.csv")
    np.testing.assert_allclose(problem.posterior(rows), rows.filter(like="posterior"))


def test_a_file_does_not_merge_categories(tmp_path):
    u, y = one_signal()
    X = pandas.DataFrame({"u": np.cos(99 * u), "c": [1 if each > 0 else "1" for each in u]})
    with pytest.raises(ValueError, match="column 'c' has categories that a file cannot tell apart"):
        jw.generate(jw.Problem.fit(X, y), 100, tmp_path / "rows.csv", seed=0)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("stratify", [True, False])
def test_batches_and_shards_are_the_rows_of_sample(noisy, stratify):
    X, y = noisy.sample(20_000, stratify=stratify, seed=0)
    shard = list(
        noisy.batches(20_000, 3000, stratify=stratify, shard=(0, 2), start=1, posteriors=True, seed=0)
    )
    assert [len(batch[1]) for batch in shard] == [3000, 3000, 2000]
    for first, (rows, labels, p) in zip((6000, 12_000, 18_000), shard, strict=True):
        assert rows.equals(X[first : first + 3000].reset_index(drop=True))
        assert (labels == y[first : first + 3000]).all() and np.allclose(p, noisy.posterior(rows), 1e-12, 0)
    assert len(next(noisy.batches(None, 7, start=10**12, seed=0))[0]) == 7


def test_evaluate_and_learning_curve(twin):
    (real, kinds, _), (X, y) = real_table(), twin.sample(40_000, seed=1)
    model = ensemble.HistGradientBoostingClassifier(max_iter=10, categorical_features="from_dtype").fit(
        real[["size", "age"]], kinds
    )
    wrong = model.predict(X[["size", "age"]]) != y
    for rows in ({"n_samples": 20_000}, {"X": X[X.columns[::-1]][:20_000]}):
        report = jw.evaluate(model, twin, **rows)
        assert_rate(wrong, report.error.value, report.error.stderr)
        assert_agrees(report.bayes_error.value, 2 * report.bayes_error.stderr, twin.bayes_error)
    assert jw.evaluate(twin.posterior, twin, n_samples=2000).excess_error.value == 0

    compose, pipeline = (pytest.importorskip(f"sklearn.{name}") for name in ("compose", "pipeline"))
    one_hot = pytest.importorskip("sklearn.preprocessing").OneHotEncoder(handle_unknown="ignore")
    columns = compose.make_column_transformer((one_hot, ["town", "age"]))
    models = {"logistic": pipeline.make_pipeline(columns, linear_model.LogisticRegression())}
    few, many = jw.learning_curve(models, twin, [20, 2000], n_test=2000).excess_error["logistic"].value
    assert few > 2 * many > 0


def test_json_keeps_everything(noisy):
    shifted = noisy.with_priors([0.5, 0.3, 0.2])
    text = shifted.to_json()
    again = jw.Problem.from_json(text)
    assert again.to_json() == text
    (X, y), (same, labels) = shifted.sample(300, seed=0), again.sample(300, seed=0)
    pandas.testing.assert_frame_equal(X, same)
    assert (y == labels).all() and (again.posterior(X) == shifted.posterior(X)).all()
    assert again.fit_report == noisy.fit_report and again.mutual_information == shifted.mutual_information


@pytest.mark.slow
def test_odd_columns_come_back():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = pandas.DataFrame(
        {
            7: pandas.cut(rng.normal(size=60) + y, 3),
            3: pandas.Categorical(rng.choice([10, 2], 60)),
            "flag": pandas.array(rng.choice([True, False, None], 60), "boolean"),
            "mixed": pandas.Series([1, "one", None] * 20, dtype=object),
            "boxed": pandas.Series(rng.integers(99, size=60).tolist(), dtype=object),
            "arrow": pandas.Series(["u", "v", None] * 20, dtype="utf8[pyarrow]"),
            "empty": np.nan,
            "constant": 5.5,
        }
    )
    problem = jw.Problem.fit(X, y)
    made, again = problem.sample(200, seed=0)[0], jw.Problem.from_json(problem.to_json())
    pandas.testing.assert_series_equal(made.dtypes, X.dtypes)
    assert (again.posterior(made[made.columns[::-1]]) == problem.posterior(made)).all()
    assert again.sample(200, seed=0)[0].drop(columns=7).equals(made.drop(columns=7))
    assert problem.feature_roles[-2:] == ["noise"] * 2


def test_bad_rows_name_the_cause(twin):
    X = real_table()[0][:5]
    for rows, cause in [
        (X.assign(fee=np.nan), "'fee' has a gap in row 0"),
        (X.assign(fee=np.inf), "'fee' holds inf"),
        (X.assign(age="old"), "'age' must hold numbers"),
        (X.drop(columns="fee"), "no column 'fee'"),
        (np.zeros((3, 2)), r"shape \(rows, 6\)"),
    ]:
        with pytest.raises(ValueError, match=cause):
            twin.posterior(rows)
    assert (twin.posterior(X.to_numpy()) == twin.posterior(X)).all() and twin.predict(X[:0]).shape == (0,)


def test_bad_fits_name_the_cause():
    X, y, _ = real_table(60)
    for rows, options, cause in [
        (X.assign(note=[f"n{i}" for i in range(60)]), {}, "'note' has too many"),
        (X.assign(day=pandas.Period("2020-01")), {}, "'day' holds values of the kind period"),
        (X.set_axis([*X.columns[:-1], "age"], axis=1), {}, "two columns of one name"),
        (X[["fee", "fee"]], {"model": "gaussian"}, "two columns of one name"),
        (X[["fee"]], {"model": "gaussian", "n_components": 50}, "n_components must be at most"),
        (X[["fee"]], {"n_components": 2}, "'fee' is never negative.*model=\"gaussian\""),
        (X, {"model": "gaussian"}, "'town' has categories"),
        (X, {"model": "forest"}, "auto, gaussian, trees"),
        (X, {"model": "trees", "n_components": 2}, "n_components"),
        (X, {"label_noise": lambda x: x}, "a rate or a matrix"),
    ]:
        with pytest.raises(ValueError, match=cause):
            jw.Problem.fit(rows, y, **options)


def test_what_has_no_meaning_says_so(twin):
    refused = set()
    for name, member in inspect.getmembers(jw.Problem):
        if not name.startswith("_") and not callable(member):
            try:
                getattr(twin, name)
            except ValueError as error:
                refused.add(name if 'model="gaussian"' in str(error) else None)
    assert refused == {"centers", "density", "transforms"}
    with pytest.raises(ValueError, match="cannot select columns"):
        twin.select(["age"])
    with pytest.raises(ValueError, match="categories of column 'town'"):
        twin.sample_jax(9, seed=0)
    with pytest.raises(ValueError, match="under jit"):
        jax.jit(twin.posterior)(np.zeros((2, 6)))


@pytest.mark.slow
def test_a_recipe_replays_without_scikit_learn(noisy, tmp_path):
    recipe = jw.generate(noisy, 9000, tmp_path / "twin.parquet", posteriors=True, clean_labels=True, seed=0)
    (X, y), written = noisy.sample(9000, seed=0), pandas.read_parquet(tmp_path / "twin.parquet")
    assert written[list(X)].astype(object).equals(X.astype(object))
    assert (written["kind"] == y).all()
    np.testing.assert_allclose(written.filter(like="posterior"), noisy.posterior(X), rtol=1e-12)
    script = f"""
import sys
sys.modules["sklearn"] = sys.modules["pandas"] = None
import jaxwgks
assert jaxwgks.replay({str(recipe)!r}).identical and "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


@pytest.mark.slow
def test_from_a_file_to_its_twin(cli):
    X, y, _ = real_table(300)
    X.assign(kind=y).to_csv("real.csv", index=False)
    made = cli.json("fit real.csv --error 0.2 --label-noise 0.05 --out problem.json --plot fit.png")
    problem = jw.Problem.from_json(Path("problem.json").read_bytes())
    assert dataclasses.asdict(problem.fit_report).items() <= made.items() and made["model"] == "trees"
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    for suffix in ("csv", "arff", "parquet"):
        cli.json(f"generate --seed 0 --problem problem.json --samples 9000 --out twin.{suffix}")
        data = jw.read_dataset(f"twin.{suffix}", missing="keep")
        assert data.feature_names == list(X) and data.classes == ["a", "b", "c"]
        assert (
            problem.posterior(data.to_frame()) == problem.posterior(problem.sample(9000, seed=0)[0])
        ).all()
        assert_rate(problem.predict(data.to_frame()) != data.y, 0.2, problem.bayes_error_stderr)
    cli.refuses("fit real.csv --model gaussian --out p.json", "use --model trees")


@pytest.mark.slow
def test_the_plot_shows_real_and_made_shares(twin):
    pytest.importorskip("matplotlib")
    X = real_table()[0]
    panels = jw.plots.plot_fit(twin, X).axes
    assert [axes.get_title().partition("\n")[0] for axes in panels] == list(X)
    real, made = ([bar.get_height() for bar in bars] for bars in panels[1].containers)
    np.testing.assert_allclose(real, X["town"].value_counts(normalize=True))
    assert_agrees(made, 0.5 / np.sqrt(len(X)), np.array(real))


@pytest.mark.slow
def test_a_large_table_with_a_class_of_one_row():
    X, y, p = real_table(24_000)
    problem = jw.Problem.fit(
        X[["age", "town", "visits", "fee"]].assign(fee=np.arange(24_000) ** 0.5), y.mask(y.index == 0, "d")
    )
    assert problem.k == 4 and (problem.sample(24_000, seed=0)[1] == "d").sum() == 1
    assert_agrees(problem.bayes_error, problem.fit_report.held_out_error_stderr, 1 - p.max(1).mean())


@pytest.mark.slow
def test_a_reference_sample_that_is_too_small_says_so(numbers, monkeypatch):
    monkeypatch.setattr("jaxwgks.twins.calibration._MOST_SCORES", 1)
    X, y = numbers[0], np.where(np.arange(400) < 2, 2, numbers[1])
    with pytest.warns(jw.AccuracyWarning) as caught:
        problem = jw.Problem.fit(X, y, bayes_error=0.002)
    messages = " ".join(str(warning.message) for warning in caught)
    assert "known only as" in messages and "prior of class 2" in messages
    made, labels = problem.sample(200_000, stratify=False, seed=0)
    assert_rate(labels == 2, 0.005, problem.priors_stderr[2])
    assert_rate(problem.predict(made) != labels, problem.bayes_error, problem.bayes_error_stderr)


@pytest.mark.slow
def test_numbers_with_gaps_go_into_array_files(numbers, tmp_path):
    problem = jw.Problem.fit(*numbers)
    for name in ("twin.npz", "twin.mat"):
        jw.generate(problem, 200, tmp_path / name, seed=0)
        np.testing.assert_array_equal(
            jw.read_dataset(tmp_path / name, missing="keep").X, problem.sample(200, seed=0)[0]
        )
