import dataclasses
import math

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline

import jaxwgks as jw
from tests.truth import SIGMAS, assert_agrees, assert_covers

N = 4000  # one compiled shape serves every sample up to 8,192 rows
THREE = jw.Problem(3, bayes_error=0.2)
SKEWED = jw.Problem(2, lam=2.0, priors=[0.8, 0.2])
RARE = SKEWED.with_priors([0.999, 0.001])
LOW, HIGH = SKEWED.centers[:, 0]


def threshold(X):
    """Class 1 beyond a point 0.7 from the centre of class 0, towards that of class 1."""
    return (X[:, 0] - LOW) * np.sign(HIGH - LOW) > 0.7


CLASS_ERRORS = np.array([stats.norm.sf(0.7), stats.norm.cdf(0.7 - 2)])


def fitted(rows=60):
    return LinearDiscriminantAnalysis().fit(*THREE.sample(rows, seed=0))


def test_the_bayes_rule_has_no_excess():
    report = jw.evaluate(THREE.posterior, THREE, n_samples=N)
    assert (report.excess_error.value, report.excess_error.low, report.error.value) == (0, 0, 0.2)
    assert (
        max(report.excess_log_loss.value, report.excess_brier.value, report.posterior_distance.value) < 1e-14
    )
    np.testing.assert_allclose(report.reliability.confidence, report.reliability.accuracy.value)
    assert_agrees(report.class_errors.value, report.class_errors.stderr, 0.2)
    plain = jw.evaluate(THREE, THREE, n_samples=N)
    assert plain.excess_error.value == 0 and plain.log_loss is None


class Shifted:
    """The threshold, with probabilities that rank the rows rightly and are too sure of class 1."""

    predict = staticmethod(threshold)

    def predict_proba(self, X):
        p = special.expit(2 * ((X[:, 0] - LOW) * np.sign(HIGH - LOW) - 0.7))
        return np.column_stack([1 - p, p])


def by_quadrature(problem, density, cost):
    """The scores of `Shifted`, on rows with this density."""
    x = np.linspace(-10, 10, 40_001)[:, None]
    joint = stats.norm.pdf(x, [LOW, HIGH]) * problem.priors
    mass = (joint.sum(1) if density is None else density.pdf(x[:, 0]))[:, None] * (x[1] - x[0])
    noise = problem.label_noise
    p = noise + (1 - 2 * noise) * joint / joint.sum(1, keepdims=True)
    held, chosen = mass * p, np.eye(2)[threshold(x).astype(int)]
    within, q = held / held.sum(0), Shifted().predict_proba(x)
    error, floor = (held * (1 - chosen)).sum(), held.min(1).sum()
    risk, least = (held @ cost * chosen).sum(), (held @ cost).min(1).sum()
    ranked = within[np.argsort(q[:, 1])]
    area = ranked[:, 1] @ (ranked[:, 0].cumsum() - ranked[:, 0] / 2)
    gaps = np.bincount((20 * q.max(1)).astype(int), (chosen * (mass * q - held)).sum(1))
    return {
        "error": error,
        "excess_error": error - floor,
        "class_errors": (within * (1 - chosen)).sum(0),
        "balanced_error": (within * (1 - chosen)).sum() / 2,
        "bayes_balanced_error": within.min(1).sum() / 2,
        "cost": risk,
        "bayes_cost": least,
        "excess_cost": risk - least,
        "auc": area,
        "bayes_auc": area,
        "ece": np.abs(gaps).sum(),
        "log_loss": -(held * np.log(q)).sum(),
    }


@pytest.mark.parametrize(
    ("problem", "density"),
    [
        pytest.param(RARE, None, id="rare"),
        pytest.param(SKEWED, stats.norm(HIGH / 2, 1.5), id="the caller's rows"),
        pytest.param(jw.Problem(2, lam=2.0, priors=[0.95, 0.05], label_noise=0.1), None, id="noise"),
    ],
)
def test_scores_are_unbiased_and_their_uncertainty_is_true(problem, density):
    trials, n, cost = 60, 2000, np.array([[-1, 2], [6, 0]])
    rows = [
        {"n_samples": n, "seed": seed} if density is None else {"X": np.sort(density.rvs((n, 1), seed), 0)}
        for seed in range(trials)
    ]
    reports = [jw.evaluate(Shifted(), problem, cost=cost, **keywords) for keywords in rows]
    for name, truth in by_quadrature(problem, density, cost).items():
        found = np.array([dataclasses.astuple(getattr(r, name)) for r in reports])
        value, stderr, low, high = found.swapaxes(0, 1)
        spread, claimed = value.std(0, ddof=1), stderr.mean(0)
        assert_agrees(value.mean(0), claimed / math.sqrt(trials), truth)
        assert_covers(((low <= truth) & (truth <= high)).sum(0), trials)
        if np.ptp(stderr, axis=0).min() > 1e-9 and (claimed > 2 * np.ptp(cost) ** ("cost" in name) / n).all():
            assert_agrees(np.log(spread / claimed), (2 * trials) ** -0.5, 0)  # not at the floor of one row


def test_priors_that_are_not_known_are_measured():
    class Opaque(jw.Problem):
        label_noise = staticmethod(lambda X: None)

    problem = {"k": 2, "lam": 2.0, "priors": [0.95, 0.05], "label_noise": 0.1}
    report = jw.evaluate(Shifted(), Opaque(**problem), n_samples=N)
    truths = by_quadrature(jw.Problem(**problem), None, np.eye(2))
    for name in ("error", "balanced_error", "bayes_balanced_error"):
        assert_agrees(getattr(report, name).value, getattr(report, name).stderr, truths[name])
    beyond = jw.evaluate(threshold, SKEWED.with_priors([1, 1e-200]), n_samples=N).balanced_error
    assert beyond.low < CLASS_ERRORS.mean() < beyond.high


def test_a_balanced_error_at_one_in_a_thousand():
    problem = jw.Problem(2, lam=2 * stats.norm.isf(0.2), priors=[0.999, 0.001])
    report = jw.evaluate(problem.with_priors([0.5, 0.5]).predict, problem)
    for found in (report.balanced_error, report.bayes_balanced_error):
        assert_agrees(found.value, found.stderr, 0.2)
        assert found.value - 0.01 < found.low and found.high < found.value + 0.01
    assert_agrees(report.bayes_auc.value, report.bayes_auc.stderr, stats.norm.cdf(problem.lam / math.sqrt(2)))


@pytest.mark.parametrize("block", [2**20, 1000])
def test_the_auc_of_a_decision_function_with_ties(block, monkeypatch):
    class Steps:
        classes_, predict = np.array([1, 0]), staticmethod(threshold)

        def decision_function(self, X):
            return 1 - threshold(X)

    monkeypatch.setattr("jaxwgks.evaluation.rows._BATCH_VALUES", 1000)
    monkeypatch.setattr("jaxwgks.evaluation.scorecard._RANKED_AT_ONCE", block)
    found = jw.evaluate(Steps(), RARE, n_samples=N).auc
    assert_agrees(found.value, found.stderr, 1 - CLASS_ERRORS.mean())
    X = np.sort(SKEWED.sample(N, seed=0)[0], 0)
    labels, scores = np.repeat([0, 1], N), np.tile(threshold(X), 2)
    expected = roc_auc_score(labels, scores, sample_weight=SKEWED.posterior(X).T.ravel())
    assert jw.evaluate(Steps(), SKEWED, X=X).auc.value == pytest.approx(expected)


def test_the_calibration_error_of_a_model_that_is_only_calibrated():
    """Its probabilities are the priors, far from the posteriors."""
    report = jw.evaluate(lambda X: np.tile([0.8, 0.2], (len(X), 1)), SKEWED, n_samples=N)
    assert_agrees(report.ece.value, report.ece.stderr, 0)
    assert report.posterior_distance.low > 0.1 and report.auc.value == pytest.approx(0.5)


def test_clip_bounds_the_log_loss():
    report = jw.evaluate(lambda X: np.eye(2)[SKEWED.predict(X)], SKEWED, n_samples=N, clip=0.01)
    error = SKEWED.bayes_error
    expected = -error * math.log(0.01) - (1 - error) * math.log(0.99)
    assert_agrees(report.log_loss.value, report.log_loss.stderr, expected)
    assert_agrees(report.brier.value, report.brier.stderr, 2 * error)


def test_columns_go_by_name():
    X, y = THREE.sample(300, seed=0)
    names = THREE.feature_names
    frame, plain = pd.DataFrame(X, columns=names), LinearDiscriminantAnalysis().fit(X, y)
    swapped = frame[names[::-1]]
    picking = make_pipeline(make_column_transformer(("passthrough", names)), LinearDiscriminantAnalysis())
    renamed = LinearDiscriminantAnalysis().fit(frame.set_axis(["a", "b"], axis=1), y)
    models = plain, picking.fit(swapped, y), LinearDiscriminantAnalysis().fit(swapped, y).predict, renamed
    p = THREE.posterior(X)
    expected = (p.max(1) - p[np.arange(300), plain.predict(X)]).mean()
    for model in models:
        for rows in (X, swapped.assign(note="text"), frame.set_axis(["a", "b"], axis=1)):
            assert jw.evaluate(model, THREE, X=rows).excess_error.value == pytest.approx(expected)
    fresh = [jw.evaluate(model, THREE, n_samples=N).excess_error.value for model in models]
    assert fresh == pytest.approx(fresh[:1] * 4)
    by_name = jw.evaluate(lambda rows: plain.predict(rows[names].to_numpy()), THREE, X=swapped)
    assert by_name.excess_error.value == pytest.approx(expected)

    with pytest.raises(ValueError, match=f"no column '{names[0]}'"):
        jw.evaluate(plain, THREE, X=frame.set_axis([names[1], "b"], axis=1))
    with pytest.raises(ValueError, match="fitted on a column 'more'"):
        jw.evaluate(LinearDiscriminantAnalysis().fit(frame.assign(more=X[:, 0] ** 2), y), THREE)
    with pytest.raises(ValueError, match="fitted on a column 'b'"):
        jw.evaluate(renamed.fit(frame.set_axis([names[1], "b"], axis=1), y), THREE, X=X)


def test_the_interval_holds_for_a_clustering_at_chance():
    """The best of 30! assignments to random clusters looks better than chance, which every one of them has."""
    problem, runs = jw.Problem(30, lam=6.0), 10
    clusters = np.random.default_rng(0).integers(30, size=(runs, N))
    found = [
        jw.evaluate(
            lambda X, seed=seed: clusters[seed], problem, n_samples=N, match_labels=True, seed=seed
        ).error
        for seed in range(runs)
    ]
    assert_covers(sum(error.low <= 29 / 30 <= error.high for error in found), runs)


def test_a_clustering_function_sees_the_true_proportions():
    seen = []
    jw.evaluate(lambda X: seen.append(X) or threshold(X), SKEWED, n_samples=N, match_labels=True)
    assert_agrees(np.mean(seen), stats.sem(seen[0][:, 0]), 0.8 * LOW + 0.2 * HIGH)


def test_probability_scores_match_quadrature(tmp_path):
    def timid(X):
        return special.softmax(SKEWED.log_posterior(X) / 2, axis=1)

    x = np.linspace(-10, 10, 4001)[:, None]
    joint = stats.norm.pdf(x, [LOW, HIGH]) * [0.8, 0.2]
    p = joint / joint.sum(1, keepdims=True)
    q = np.sqrt(p) / np.sqrt(p).sum(1, keepdims=True)
    losses = {
        "log_loss": -np.log(q),
        "bayes_log_loss": -np.log(p),
        "excess_log_loss": np.log(p / q),
        "brier": 2 * (1 - q) ** 2,
        "bayes_brier": 2 * (1 - p) ** 2,
        "excess_brier": 2 * (1 - q) ** 2 - 2 * (1 - p) ** 2,
        "posterior_distance": np.abs(p - q),
    }
    report = jw.evaluate(timid, SKEWED, n_samples=8000)
    for name, loss in losses.items():
        found = getattr(report, name)
        assert_agrees(found.value, found.stderr, integrate.trapezoid((joint * loss).sum(1), x[:, 0]))
        assert found.low < found.value < found.high
    assert (report.reliability.accuracy.value > report.reliability.confidence).all()
    jw.plots.plot_reliability(report, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").stat().st_size


@pytest.mark.slow
def test_agrees_with_a_count_under_noise_and_another_density(monkeypatch):
    monkeypatch.setattr("jaxwgks.evaluation.rows._BATCH_VALUES", 3000)
    density = jw.densities.laplace()
    problem = jw.Problem(3, lam=3, priors=[0.6, 0.3, 0.1], label_noise=0.2, density=density)
    model = LinearDiscriminantAnalysis().fit(*problem.sample(60, seed=0))
    report = jw.evaluate(model, problem, n_samples=8000)
    samples = [problem.sample(8000, seed=seed, stratify=False) for seed in range(5)]
    X, y = map(np.concatenate, zip(*samples, strict=True))
    wrong = model.predict(X) != y
    for value, stderr, counted in [
        (report.error.value, report.error.stderr, wrong),
        (report.bayes_error.value, report.bayes_error.stderr, problem.predict(X) != y),
        (
            report.log_loss.value,
            report.log_loss.stderr,
            -np.log(model.predict_proba(X)[np.arange(len(y)), y]),
        ),
        *((report.class_errors.value[c], report.class_errors.stderr[c], wrong[y == c]) for c in range(3)),
    ]:
        assert_agrees(value, math.hypot(stderr, stats.sem(counted)), counted.mean())
    assert report.error.value == pytest.approx(report.bayes_error.value + report.excess_error.value)
    assert (report.class_errors.high - report.class_errors.low < 0.2).all()


def test_the_excess_has_far_less_variance_than_a_count():
    excess = jw.evaluate(fitted(300), THREE, n_samples=N).excess_error
    assert 0 < excess.stderr < math.sqrt(0.2 * 0.8 / N) / 4


def test_follows_the_order_of_classes():
    class Rotated:
        classes_ = np.array([2, 0, 1])

        def predict(self, X):
            labels = THREE.predict(X)
            X[:] = 0  # as a scaler with copy=False may
            return labels

        def predict_proba(self, X):
            return THREE.posterior(X)[:, self.classes_]

    for model in (Rotated(), Rotated().predict_proba):
        report = jw.evaluate(model, THREE, n_samples=N)
        assert report.excess_error.value == 0 and report.posterior_distance.value < 1e-14


def test_a_class_missing_from_training():
    X, y = THREE.sample(300, seed=0)
    report = jw.evaluate(LinearDiscriminantAnalysis().fit(X[y != 1], y[y != 1]), THREE, n_samples=N)
    assert report.log_loss.value == report.log_loss.low == report.excess_log_loss.value == math.inf
    assert report.class_errors.value[1] == 1 and report.class_errors.value[2] < 0.5
    assert report.bayes_log_loss.value < 1 and report.brier.value < 2


def test_a_zero_is_infinite_unless_it_is_rounding():
    easy = jw.Problem(2, lam=8.0, priors=[0.8, 0.2])

    def rounded(X):
        p = easy.posterior(X)[:, 1]
        assert (p == 1).any()
        return np.column_stack([1 - p, p])

    assert jw.evaluate(rounded, easy, n_samples=N).excess_log_loss.value < 1e-12
    assert jw.evaluate(lambda X: np.eye(3)[THREE.predict(X)], THREE, n_samples=N).log_loss.value == math.inf


@pytest.mark.parametrize("seed", [0, 1])
def test_never_scores_on_sampled_rows(seed):
    seen = []
    jw.evaluate(lambda X: seen.append(X) or np.zeros(len(X)), THREE, n_samples=N, seed=seed)
    for stratify in (True, False):
        assert not np.isin(seen, THREE.sample(N, seed=seed, stratify=stratify)[0]).any()


def test_match_labels():
    names = np.array(["c", "a", "b"])
    report = jw.evaluate(lambda X: names[THREE.predict(X)], THREE, n_samples=N, match_labels=True)
    assert report.matching == {"c": 0, "a": 1, "b": 2} and report.excess_error.value == 0
    report = jw.evaluate(lambda X: THREE.posterior(X)[:, [1, 2, 0]], THREE, n_samples=N, match_labels=True)
    assert report.matching == {0: 1, 1: 2, 2: 0} and report.posterior_distance.value < 1e-14

    one = jw.evaluate(lambda X: np.full(len(X), 7), THREE, n_samples=N, match_labels=True)
    assert_agrees(one.error.value, one.error.stderr, 2 / 3)
    surplus = GaussianMixture(5, random_state=0).fit(THREE.sample(300, seed=0)[0])
    report = jw.evaluate(surplus, THREE, n_samples=N, match_labels=True)
    assert len(report.matching) == 3 and report.log_loss is None
    assert report.excess_error.value > SIGMAS * report.excess_error.stderr


def test_a_function_that_clusters_its_input_is_called_once(monkeypatch):
    monkeypatch.setattr("jaxwgks.evaluation.rows._BATCH_VALUES", 1000)
    assert (
        jw.evaluate(KMeans(3, n_init=3).fit_predict, THREE, n_samples=N, match_labels=True).excess_error.value
        < 0.03
    )


def test_warns_of_a_class_too_rare_to_score():
    with pytest.warns(jw.AccuracyWarning, match="class 1.*n_samples above 30"):
        report = jw.evaluate(threshold, RARE, n_samples=12)
    assert report.class_errors.low[1] <= CLASS_ERRORS[1] <= report.class_errors.high[1]
    with pytest.warns(jw.AccuracyWarning, match="class 1.*more rows"):
        report = jw.evaluate(SKEWED, SKEWED, X=np.full((50, 1), 1000 * LOW))
    assert (report.class_errors.low[1], report.class_errors.high[1]) == (0, 1)
    assert (report.auc, report.bayes_auc.low, report.bayes_auc.high) == (None, 0, 1)


@pytest.mark.parametrize(
    ("model", "keywords", "cause"),
    [
        (LinearDiscriminantAnalysis, {}, "fitted instance"),
        (LinearDiscriminantAnalysis(), {}, "not fitted"),
        (3, {}, "predict method"),
        (lambda X: THREE.predict(X) + 1, {}, "label 3"),
        (lambda X: np.array(list("abc"))[THREE.predict(X)], {}, "match_labels=True"),
        (lambda X: X[:, 0], {}, "0 to 2"),
        (lambda X: X[:, 0], {"match_labels": True}, "fractions"),
        (lambda X: [0], {}, "shape"),
        (THREE.log_posterior, {}, "softmax"),
        (lambda X: np.full((len(X), 3), np.nan), {}, "sum to 1"),
        (lambda X: np.full((len(X), 2), 0.5), {}, "for 3 classes"),
        (THREE, {"n_samples": 1}, "n_samples"),
        (THREE, {"cost": [[0, 1], [1, 0]]}, r"shape \(3, 3\)"),
        (THREE, {"cost": np.full((3, 3), np.nan)}, "cost must be finite"),
        (THREE, {"clip": 0.4}, "clip must lie"),
        (THREE, {"X": np.zeros((5, 2))}, "not both"),
        (THREE, {"X": np.zeros((1, 2)), "n_samples": None}, "rows in X"),
        (THREE, {"X": np.zeros((5, 3)), "n_samples": None}, r"shape \(rows, 2\)"),
        (THREE, {"n_samples": 1e13, "match_labels": True}, "memory"),
    ],
)
def test_refuses(model, keywords, cause):
    with pytest.raises(ValueError, match=cause):
        jw.evaluate(model, THREE, **{"n_samples": 100, **keywords})
