"""What a twin's files and rows give away, judged as someone would who has only those."""

import base64
import json
import zlib

import numpy as np
import pytest
from truth import SIGMAS, assert_agrees, assert_rate

import jaxwgks as jw

pandas = pytest.importorskip("pandas")
pytest.importorskip("sklearn")

pytestmark = pytest.mark.filterwarnings("ignore::jaxwgks.AccuracyWarning")
CONTINUOUS = {"record": 0, "salary": 2, "weight": 4}  # each with its decimals


def stored_numbers(text):
    """Every number in a file, those in its packed arrays included."""

    def numbers(value):
        if isinstance(value, dict | list):
            return [
                x for each in (value.values() if isinstance(value, dict) else value) for x in numbers(each)
            ]
        if isinstance(value, str) and value[:4] in ("<f8 ", "<i8 ", "<i4 "):
            return np.frombuffer(zlib.decompress(base64.b64decode(value.split()[2])), value[:3]).tolist()
        return [value] if isinstance(value, int | float) else []

    found = np.unique(numbers(json.loads(text)))
    return found[np.abs(found) < 1e300]  # The rest are the limits of a type, or mark a gap.


def patients(seed, n=600):
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 90, n)
    X = pandas.DataFrame(
        {
            "record": 10**5 + rng.choice(9 * 10**5, n, replace=False),
            "age": age,
            "salary": np.round(rng.lognormal(10 + age / 90, 0.4), 2),
            "weight": np.round(rng.normal(75, 12, n), 4),
            "ward": pandas.Categorical(
                rng.choice(["north", "east"], n), ["north", "east", "locked", "closed"]
            ),
            "name": np.repeat([f"Person{i}" for i in range(n // 3)], 3),
            "town": np.where(np.arange(n) < 12, [f"Hamlet{i // 2}" for i in range(n)], "City"),
            "payout": np.where(np.arange(n) == 7, 98_765.0, 0),
        }
    )
    X.loc[:3, "ward"], X.loc[:8, "name"], X.loc[5, "salary"] = "locked", "Person0", 7_654_321.09
    return X, (np.abs(X["weight"] - 75) / 6 + age / 40 + rng.logistic(size=n) > 3).astype(int)


@pytest.fixture(scope="module")
def twin():
    return jw.Problem.fit(*patients(0))


def test_no_rare_value_or_category_is_in_a_file_or_a_row(twin, tmp_path):
    X, made = patients(0)[0], twin.sample(20_000, seed=0)[0]
    for text in (twin.to_json(), jw.generate(twin, 10, tmp_path / "ten.csv", seed=0).read_text()):
        assert not any(word in text for word in ("locked", "closed", "Person", "Hamlet"))
    stored = stored_numbers(twin.to_json())
    for name in (*CONTINUOUS, "payout"):
        assert not np.isin(X[name][X[name] != 0], stored).any()
    assert stored.max() < 2e6  # The one huge salary does not show in a mean either.
    assert (
        set(made["name"]) == {"(other)"}
        and set(made["ward"]) == {"north", "east"}
        and not made["payout"].any()
    )
    assert_rate(made["town"] == "(other)", 12 / 600, 0.003)
    assert list(made["ward"].cat.categories) == ["north", "east", "(other)"]


def test_rare_and_unseen_categories_have_the_posterior_of_the_pool():
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    is_rare = rng.random(300) < 0.05 + 0.5 * y
    X = pandas.DataFrame(
        {"job": np.where(is_rare, [f"rare{i // 5}" for i in range(300)], "clerk"), "u": rng.random(300)}
    )
    problem = jw.Problem.from_json(jw.Problem.fit(X, y).to_json())
    p = problem.posterior(pandas.DataFrame({"job": ["(other)", "rare3", "never seen", "clerk"], "u": 0.5}))[
        :, 1
    ]
    assert p[0] == p[1] == p[2]
    assert_agrees(p[[0, 3]], np.array([0.03, 0.035]), np.array([0.55 / 0.6, 0.45 / 1.4]))


def test_no_row_can_be_rebuilt(twin):
    """Rows were rebuilt by matching up the values in the leaves, so each of their values had to be in the file.

    This grants a perfect matching, and any stored number, or any made value, that rounds to the real one.
    """
    stored, made = stored_numbers(twin.to_json()), twin.sample(100_000, seed=0)[0]
    found, nearness = [], []
    for X in (patients(0)[0], patients(1)[0]):  # The second table shows what chance alone gives.
        in_file = [np.isin(X[name], stored.round(decimals)) for name, decimals in CONTINUOUS.items()]
        assert not np.all(in_file, axis=0).any() and X.merge(made, on=list(CONTINUOUS)).empty
        found.append(np.concatenate([np.isin(X[name], made[name]) for name in CONTINUOUS]))
        z = [((rows[list(CONTINUOUS)]) / [2.6e5, 2e4, 12]).to_numpy() for rows in (X, made)]
        nearness.append(np.log(pytest.importorskip("scipy.spatial").KDTree(z[1]).query(z[0])[0]))
    for fitted, fresh in (found, nearness):
        assert_agrees(fitted.mean(), np.sqrt((fitted.var() + fresh.var()) / len(fresh)), fresh.mean())


def test_the_closest_share_tells_copies_from_fresh_rows():
    from jaxwgks.twins.report import likeness

    rng = np.random.default_rng(0)

    def fresh(n):
        return np.array(
            [
                1e9 + rng.normal(size=n),
                np.where(rng.random(n) < 0.2, np.nan, 1e-200 * rng.random(n)),
                rng.integers(3, size=n),
            ]
        )

    def closest(made_from):
        return likeness(fresh(400), np.zeros(400, int), np.array([False, False, True]), made_from, 0)[1]

    assert closest(lambda cells, _, n: cells[:, rng.integers(200, size=n)]).value == pytest.approx(1)
    assert_agrees(*closest(lambda cells, _, n: fresh(n)), 0.5)


@pytest.mark.slow
def test_many_categories_beside_one_number_give_no_copies():
    rng = np.random.default_rng(0)
    code, u = rng.integers(400, size=3000), rng.normal(size=3000)
    X = pandas.DataFrame({"code": [f"c{each}" for each in code], "u": u + code / 100})
    problem = jw.Problem.fit(X, u + rng.logistic(size=3000) > 0)
    made, report = problem.sample(5000, seed=0)[0], problem.fit_report
    assert made.merge(X).empty and report.copied_share == 0 and made["code"].nunique() > 300
    assert report.closest_share < 0.5 + SIGMAS * report.closest_share_stderr


@pytest.mark.parametrize("model", [pytest.param("gaussian", marks=pytest.mark.slow), "trees"])
def test_a_small_class_keeps_its_name_and_share_and_nothing_else(model):
    rng, y = np.random.default_rng(0), np.repeat(["a", "b", "few"], [98, 98, 4])
    X = rng.normal(size=(200, 2)) + 2 * (y == "b")[:, None]
    first, second = (jw.Problem.fit(X + far * (y == "few")[:, None], y, model=model) for far in (0, 50))
    assert first.to_json() == second.to_json()
    made, labels = first.sample(20_000, seed=0)
    assert (labels == "few").sum() == 400 and first.class_names == ["a", "b", "few"]
    assert_agrees(made[labels == "few"].mean(0), X.std(0) / 20, made.mean(0))


@pytest.mark.slow
def test_gaussians_keep_no_exception_and_no_tiny_component():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = np.column_stack([rng.normal(size=200) + y, np.zeros(200)])
    plain = jw.Problem.fit(X, y, model="gaussian")
    X[7, 1] = 98_765  # The covariance with this column would hold all of row 7.
    np.testing.assert_array_equal(
        jw.Problem.fit(X, y, model="gaussian").sample(9, seed=0)[0], plain.sample(9, seed=0)[0]
    )
    X[8, 0] = 1234.5
    stored = stored_numbers(jw.Problem.fit(X[:, :1], y, model="gaussian", n_components=2).to_json())
    assert stored.max() < 600


def test_gaussians_store_nothing_of_a_far_value_and_keep_its_total():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    parts = rng.normal(5e4, 1e4, (200, 2))
    parts[5, 0] = 7_654_321.09
    made = jw.Problem.fit(np.c_[parts, parts.sum(1)], y, model="gaussian").sample(5000, seed=0)[0]
    np.testing.assert_allclose(made[:, :2].std(0), 1e4, rtol=0.15)
    assert (made @ [1, 1, -1]).std() < 100


def test_a_far_row_makes_no_rule_and_hides_behind_no_code():
    rng, n = np.random.default_rng(0), 300
    X = rng.lognormal([10, 3, 10], 0.4, (n, 3)).round(2)
    X[5], X[10:20, 2] = [765_432_109.87, 234_567.89, 76_543_210.98], 999_999_999
    terms = jw.Problem.fit(X, np.arange(n) % 2).definition.source.model.terms
    assert not any(own.relation for own in terms)  # Its weight would be the ratio of two values in that row.
    assert terms[2].marginal.knots[-2] < 2e5


def test_a_lone_block_cannot_be_solved_for_a_value():
    from jaxwgks.twins.trees.grid import Grid
    from jaxwgks.twins.trees.marginal import Marginal

    def knots(*values):
        return Marginal.of(np.concatenate(values, dtype=float), Grid()).knots

    _, _, middle, high = knots(np.zeros(90), [11, 12, 14, 17, 19, 40, 41, 43, 47, 49])
    assert abs((middle + high) / 2 - 40) > 0.1
    assert knots([1, 2, 3, 4, 17], np.repeat([50, 51], 45), [93, 95, 96, 97, 99]).tolist() == [50, 51]


def test_a_near_value_does_not_make_up_five_rows():
    X = np.array([500] * 4 + [500.25] + [0] * 95)[:, None]
    assert 500 not in stored_numbers(jw.Problem.fit(X, np.arange(100) % 2).to_json())


def test_a_far_class_of_five_rows_is_no_outlier():
    y = np.repeat([0, 1], [55, 5])
    X = np.random.default_rng(0).normal(size=(60, 2)) + 100 * y[:, None]
    problem = jw.Problem.fit(X, y, model="gaussian")
    made, labels = problem.sample(1000, seed=0)
    assert problem.fit_report.held_out_error == 0 and made[labels == 1].min() > 90
