"""What the default twin keeps of its table: the difficulty, the relations between columns, and their types."""

import datetime
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats
from truth import assert_agrees, assert_rate

import jaxwgks as jw

pandas, arrow = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
datasets = pytest.importorskip("sklearn.datasets")

STORED = Path(__file__).parent / "stored"


@pytest.mark.slow
def test_breast_cancer_is_as_hard_as_for_the_best_classifier():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    problem = jw.Problem.fit(X[:, :12], y)
    lda = pytest.importorskip("sklearn.discriminant_analysis").LinearDiscriminantAnalysis()
    error = 1 - pytest.importorskip("sklearn.model_selection").cross_val_score(lda, X[:, :12], y).mean()
    assert abs(problem.bayes_error - error) < 0.03 and problem.sample(20_000, seed=0)[0].min() >= 0


@pytest.mark.slow
def test_auto_takes_gaussians_only_where_they_are_right():
    rng, y = np.random.default_rng(0), np.arange(1000) % 2
    X = rng.normal(size=(1000, 2)) + y[:, None]
    problem = jw.Problem.fit(X, y)
    assert problem.fit_report.model == "gaussian"
    assert_agrees(problem.bayes_error, 0.011, stats.norm.sf(0.5**0.5))
    assert jw.Problem.fit(X[:300] - X.min(), y[:300]).sample(20_000, seed=0)[0].min() >= 0

    stripes = (np.floor(2 * X[:, 0]) % 2 == 0) ^ (rng.random(1000) < 0.1)
    problem = jw.Problem.fit(X, stripes)
    assert problem.fit_report.model == "trees" and 0.1 < problem.bayes_error < 0.22


@pytest.mark.filterwarnings("ignore:.*repeat an earlier row")
@pytest.mark.parametrize("spread", [1000, 20])
def test_an_end_follows_its_start_and_the_label_their_difference(spread):
    rng = np.random.default_rng(0)
    start, days = rng.integers(spread, size=800), rng.geometric(0.2, 800)
    p = special.expit(days - 4.5)
    problem = jw.Problem.fit(pandas.DataFrame({"end": start + days, "start": start}), rng.random(800) < p)
    assert_agrees(
        problem.bayes_error, problem.fit_report.held_out_error_stderr / 2, np.minimum(p, 1 - p).mean()
    )
    made = problem.sample(20_000, seed=0)[0]
    assert (made["end"] > made["start"]).mean() > 0.99 and made["start"].min() >= 0


def test_totals_and_one_hot_codes_survive():
    rng, n = np.random.default_rng(0), 500
    parts = pandas.DataFrame(
        rng.lognormal(2, 1, (n, 3)).round(2) * (rng.random((n, 3)) < 0.7), columns=list("abc")
    )
    shares = np.array([200, 100, 100, 60, 14, 9, 8, 6, 2, 1])
    code = pandas.get_dummies(rng.permutation(np.repeat(np.arange(10), shares)), prefix="code")
    other = pandas.get_dummies(rng.integers(3, size=n), prefix="other", dtype=int)
    X = pandas.concat([parts.sum(axis=1).rename("total"), code, parts, other], axis=1)
    X["a"] = X["a"].mask(rng.random(n) < 0.2)
    made = jw.Problem.fit(X, np.log1p(X["total"]) + rng.logistic(size=n) > 3).sample(20_000, seed=0)[0]
    whole = made.dropna()
    np.testing.assert_allclose(whole["total"], whole[list("abc")].sum(axis=1), atol=1e-9)
    assert made["total"].notna().all() and (made.astype(float).min() >= 0).all()
    assert_rate(made["a"].isna(), X["a"].isna().mean(), 0.005)
    assert (made[list(code)].sum(axis=1) == 1).all() and (made[list(other)].sum(axis=1) == 1).all()
    assert not made[["code_8", "code_9"]].any(axis=None)
    assert_agrees(made[list(code)].mean().to_numpy()[:8], np.sqrt(shares[:8]) / n / 2, shares[:8] / n)


@pytest.fixture(scope="module")
def visits():
    rng, n = np.random.default_rng(0), 300

    def times(count, unit):
        return pandas.Series(pandas.to_timedelta(rng.integers(1, count, n), unit))

    start, stay = pandas.Timestamp("2020-01-01") + times(900, "D"), times(14, "D")
    wards = arrow.array(["locked", *rng.choice(["a", "b", None], n - 1)]).dictionary_encode()
    X = pandas.DataFrame(
        {
            "start": start,
            "end": (start + stay).mask(rng.random(n) < 0.1).astype("datetime64[s]"),
            "wait": times(10**6, "ms"),
            "seen": (pandas.Timestamp("2021-01-01", tz="UTC") + times(10**10, "ms")).dt.tz_convert(
                "Europe/Paris"
            ),
            "born": (pandas.Timestamp("1950-01-01") + times(10**4, "D")).dt.date,
            "sent": (pandas.Timestamp("2021-01-01") + times(10**6, "s")).astype("timestamp[s][pyarrow]"),
            "ward": pandas.arrays.ArrowExtensionArray(wards),
        }
    )
    return X, jw.Problem.fit(X, stay.dt.days + rng.logistic(size=n) > 7)


def test_dates_durations_and_arrow_dictionaries_come_back(visits):
    X, fitted = visits
    for problem in (fitted, jw.Problem.from_json(fitted.to_json())):
        made, _, p = next(problem.batches(2000, 2000, seed=0, posteriors=True))
        pandas.testing.assert_series_equal(made.dtypes, X.dtypes)
        np.testing.assert_allclose(problem.posterior(made), p, atol=1e-9)
    assert (made["end"] > made["start"])[made["end"].notna()].all() and "locked" not in fitted.to_json()
    assert (made["start"] == made["start"].dt.normalize()).all() and set(made["ward"].dropna()) == {"a", "b"}
    for name in ("start", "wait", "seen"):
        assert_agrees((made[name] < X[name].median()).mean(), 0.02, 0.5)
    assert fitted.bayes_error < 0.25 and (made["born"] < X["born"].max()).mean() > 0.95
    with pytest.raises(ValueError, match="'start' must hold times"):
        fitted.posterior(X.assign(start=3))


@pytest.mark.slow
def test_files_and_the_plot_hold_dates(visits, cli):
    X, problem = visits
    truth = problem.posterior(problem.sample(300, seed=0)[0])
    for name, read in (("a.csv", pandas.read_csv), ("a.parquet", pandas.read_parquet)):
        assert jw.replay(jw.generate(problem, 300, name, seed=0)).identical
        np.testing.assert_allclose(problem.posterior(read(name)), truth, atol=1e-9)
    jw.generate(problem, 300, "a.arff", seed=0)
    assert "@attribute start string" in Path("a.arff").read_text()
    with pytest.raises(ValueError, match=r"dates.*'start'"):
        jw.generate(problem, 300, "a.npz", seed=0)
    assert len(jw.plots.plot_fit(problem, X).axes) == X.shape[1]

    pandas.read_csv("a.csv")[["start", "end", "y"]].to_csv("b.csv", index=False)
    assert cli.json("fit b.csv --out b.json")["bayes_error"] < 0.3
    assert jw.Problem.from_json(Path("b.json").read_text()).sample(9)[0]["start"].dtype.kind == "M"


@pytest.mark.slow
def test_a_large_table_keeps_categories_that_a_sample_of_it_would_miss(monkeypatch):
    monkeypatch.setattr("jaxwgks.twins.trees.feature_fit._MOST_ROWS", 200)
    rng, n = np.random.default_rng(0), 900
    X = pandas.DataFrame({"shop": pandas.Categorical(rng.permutation(n) % 90), "u": rng.normal(size=n)})
    made = jw.Problem.fit(X, X["u"] + rng.logistic(size=n) > 0).sample(5000, seed=0)[0]
    assert made["shop"].nunique() == 90


def test_a_stored_twin_keeps_its_rows():
    assert jw.replay(STORED / "twin-4.recipe.json").reproduced


def test_a_twin_of_format_3_opens_whole_and_gives_its_rows():
    """The figures are those of the release that wrote the file."""
    opened = jw.Problem.from_json((STORED / "twin-3.problem.json").read_text())
    assert json.loads(opened.to_json())["format_version"] > 3 and opened.fit_report.closest_share is None
    for problem in (opened, jw.Problem.from_json(opened.to_json())):
        X, y = problem.sample(8, seed=5)
        assert X["fee"].tolist() == [-0.31, -0.5, -0.92, -0.21, -0.74, 1.51, 0.1, 0.13]
        assert "".join(X["size"].astype(object).fillna("-")) == "LS--S--L" and X["member"].dtype == bool
        assert list(X["size"].cat.categories) == ["S", "M", "L"] and X["member"].tolist()[4:6] == [
            False,
            True,
        ]
        assert (y == "near").tolist() == [0, 1, 0, 0, 1, 0, 1, 1]
        np.testing.assert_allclose(problem.posterior(X)[:3, 0], [0.1083724219, 0.1383481628, 0.8178226276])
        np.testing.assert_allclose(problem.posterior(X.assign(fee=0.123))[:2, 0], [0.1058645623, 0.133932985])
    assert problem.feature_roles == ["informative"] * 3 and "closest" not in repr(problem.fit_report)
    assert problem.with_priors([0.2, 0.8]).bayes_error == pytest.approx(0.16259051428820942)
    with pytest.raises(ValueError, match="'size' holds the category 'M'"):
        problem.posterior(X.assign(size="M"))


def test_a_total_survives_a_few_slips():
    rng, n = np.random.default_rng(0), 300
    parts = rng.lognormal(3, 0.5, (n, 2)).round(2)
    total = parts.sum(1)
    total[:3] += [90, -18, 27]
    made = jw.Problem.fit(np.c_[parts, total], np.arange(n) % 2).sample(2000, seed=0)[0]
    np.testing.assert_allclose(made[:, 2], made[:, :2].sum(1), atol=1e-9)


def test_unusual_dtypes_keep_their_posteriors_in_rows_and_files(tmp_path):
    rng, n = np.random.default_rng(0), 150
    k = rng.integers(1, 200, (7, n))
    days = pandas.Series(pandas.Timestamp("2020-01-01") + pandas.to_timedelta(k[0], "D"))
    X = pandas.DataFrame(
        {
            "dateutil": days.dt.tz_localize("dateutil/Etc/GMT-2"),
            "named": days[::-1].dt.tz_localize(datetime.timezone(datetime.timedelta(hours=2), "Work")).array,
            "fine": pandas.to_datetime(16 * 10**17 + 17 * k[1], unit="ns"),
            "price": pandas.Series(k[2] / 100).astype(pandas.ArrowDtype(arrow.decimal128(3, 2))),
            "sparse": pandas.arrays.SparseArray(k[3] * (k[4] > 100)),
            "band": pandas.cut(k[5], 3),
            "flag": pandas.arrays.ArrowExtensionArray(arrow.array(np.arange(n) < 3).dictionary_encode()),
        }
    )
    fitted = jw.Problem.fit(X, k[1] + 10 * rng.logistic(size=n) > 100)
    for problem in (fitted, jw.Problem.from_json(fitted.to_json())):
        made, _, p = next(problem.batches(300, 300, seed=0, posteriors=True))
        assert made["price"].dtype == X["price"].dtype and made["named"][0].utcoffset().seconds == 7200
        assert "Etc/GMT-2" in str(made["dateutil"].dtype)
        np.testing.assert_allclose(problem.posterior(made), p, atol=1e-9)
    for name, read in (("a.csv", pandas.read_csv), ("a.parquet", pandas.read_parquet)):
        assert jw.replay(jw.generate(fitted, 300, tmp_path / name, seed=0)).reproduced
        np.testing.assert_allclose(fitted.posterior(read(tmp_path / name)[list(X)]), p, atol=1e-9)


def test_shares_and_several_orders_survive():
    rng, n = np.random.default_rng(0), 300
    shares = np.array([rng.multinomial(100, each) for each in rng.dirichlet([1] * 4, n)])
    prices = (rng.normal(500, 10, (n, 1)) + rng.normal(size=(n, 2))).round(2)
    low, high = prices.min(1) - rng.exponential(0.5, n), prices.max(1) + rng.exponential(0.5, n)
    problem = jw.Problem.fit(np.c_[shares, prices, low.round(2), high.round(2)], np.arange(n) % 2)
    made = jw.Problem.from_json(problem.to_json()).sample(5000, seed=0)[0]
    assert (made[:, :4].sum(1) == 100).all() and made.min() >= 0
    assert (made[:, 6] <= made[:, 4:6].min(1)).all() and (made[:, 7] >= made[:, 4:6].max(1)).all()


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_an_end_follows_its_start_unless_it_holds_a_code(share):
    rng, n = np.random.default_rng(0), 300
    start = rng.integers(1000, size=n)
    end = np.where(np.arange(n) < share * n, 99_999, start + rng.geometric(0.1, n))
    problem = jw.Problem.fit(np.c_[start, end], end - start + 3 * rng.logistic(size=n) > 10)
    made, _, p = next(jw.Problem.from_json(problem.to_json()).batches(5000, 5000, seed=0, posteriors=True))
    np.testing.assert_allclose(problem.posterior(made), p, atol=1e-9)
    days = np.diff(made[made[:, 1] != 99_999])
    assert_rate(made[:, 1] == 99_999, share, 0.01)
    assert days.min() > 0 and days.max() < 100
