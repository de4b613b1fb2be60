import warnings

import jax
import numpy as np
import pytest
from examples import BUMPS, NORMAL, D
from scipy import special, stats
from truth import SIGMAS, assert_agrees, assert_rate, simplex

import jaxwgks as jw
from jaxwgks.data.source import Labels, Request

T = jw.transforms
N = 40_000
PRIORS = [0.1, 0.2, 0.7]


def random_stack(rng, width):
    stack, warped = [], False
    for choice in rng.integers(8, size=rng.integers(2, 7)):
        if choice == 0:
            width += 2
            stack.append(T.Embed(width, noise=bool(rng.integers(2))))
        elif choice == 1 and not warped:
            stack.append(T.FixCentroid(rng.normal(size=width)))
        elif choice < 4:
            warped = True
            stack.append(T.Warp(rng.uniform(0.3, 2)))
        else:
            stack.append([T.Translate(50, "uniform"), T.Rotate(), T.Scale(1.5), T.Shear()][choice - 4])
    return stack


@pytest.mark.parametrize("case", range(6))
@pytest.mark.slow
def test_any_stack_keeps_the_error_and_calibrated_posteriors(case):
    rng = np.random.default_rng(case)
    noise, target = rng.choice([0, 0.05]), rng.uniform(0.1, 0.15)
    problem = jw.Problem(
        3,
        bayes_error=target,
        priors=rng.dirichlet([20] * 3),
        density=[None, D.laplace(), D.uniform(), D.student_t(2), BUMPS, None][case],
        label_noise=noise,
        transforms=random_stack(rng, 2),
        seed=case,
    )
    X, y = problem.sample(N, seed=case, stratify=bool(case % 2))
    p = problem.posterior(X)
    assert problem.bayes_error == pytest.approx(target, abs=1e-3)
    assert_rate(problem.predict(X) != y, problem.bayes_error, problem.bayes_error_stderr)
    np.testing.assert_allclose(p.sum(1), 1)
    for c in range(3):
        for part in np.array_split(np.argsort(p[:, c]), 4):
            q = p[part, c]
            assert abs((y[part] == c).sum() - q.sum()) < SIGMAS * (1 + np.sqrt((q * (1 - q)).sum()))


@pytest.mark.parametrize(
    ("density", "reference"),
    [
        (D.gaussian(scale=2), stats.multivariate_normal([0, 0], 4)),
        (D.student_t(3, scale=2), stats.multivariate_t([0, 0], 4, 3)),
        (NORMAL, stats.multivariate_normal([0, 0])),
    ],
)
def test_posteriors_match_bayes_theorem(density, reference):
    problem = jw.Problem(3, lam=2.5, priors=PRIORS, density=density, label_noise=0.1)
    x = np.random.default_rng(0).normal(0, 3, (50, 2))
    clean = special.softmax(reference.logpdf(x[:, None] - 2.5 * simplex(3)) + np.log(PRIORS), axis=1)
    np.testing.assert_allclose(problem.posterior(x), 0.9 * clean + 0.05 * (1 - clean), rtol=1e-10)
    np.testing.assert_allclose(problem.centers, 2.5 * simplex(3), atol=1e-15)


def test_points_off_the_subspace_and_outside_every_support():
    problem = jw.Problem(3, lam=2, transforms=[T.Embed(5), T.Scale(1.0), T.Shear(), T.Translate(9)])
    X, _ = problem.sample(100, seed=0)
    _, spread, axes = np.linalg.svd(X - X.mean(0))
    assert (spread > 1e-9).sum() == 2
    np.testing.assert_allclose(problem.posterior(X + 7 * axes[2:].sum(0)), problem.posterior(X), rtol=1e-8)
    boxes = jw.Problem(3, lam=1, priors=PRIORS, density=D.uniform())
    np.testing.assert_allclose(boxes.posterior([[50, 50]]), [PRIORS])


@pytest.mark.slow
def test_lda_reaches_the_target_until_the_data_are_warped():
    lda = pytest.importorskip("sklearn.discriminant_analysis").LinearDiscriminantAnalysis()

    def misses(transforms, seed):
        problem = jw.Problem(5, bayes_error=0.1, transforms=transforms, seed=seed)
        X, y = problem.sample(N, seed=1)
        return lda.fit(*problem.sample(N, seed=0)).predict(X) != y

    assert_rate(misses([T.Embed(9, noise=True), T.Rotate(), T.Scale(), T.Shear(), T.Translate(9)], 0), 0.1)
    assert min(misses([T.Warp()], seed).mean() for seed in range(8)) > 0.15


def test_a_warp_that_leaves_the_boundary_linear_says_so():
    LogisticRegression = pytest.importorskip("sklearn.linear_model").LogisticRegression

    def excess(problem):
        X = problem.sample(20_000, seed=1)[0]
        predicted, p = (
            LogisticRegression().fit(*problem.sample(20_000, seed=0)).predict(X),
            problem.posterior(X),
        )
        return (p.max(1) - p[np.arange(len(X)), predicted]).mean()

    for stack in ([T.Warp()], [T.Embed(8), T.Warp()], [T.Embed(2, noise=True), T.Warp(0.01)]):
        with pytest.warns(jw.AccuracyWarning, match="all but linear"):
            assert excess(jw.Problem(2, bayes_error=0.1, transforms=stack)) < 0.001
    for seed in range(4):
        stack = [T.Embed(2, noise=True), T.Rotate(), T.Warp(1.5)]
        assert excess(jw.Problem(2, bayes_error=0.1, transforms=stack, seed=seed)) > 0.01


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore:Warp leaves")
def test_the_informative_features_are_those_that_move_the_posterior(seed):
    wide = T.Embed(10, noise=True)
    for stack in (
        [wide, T.Warp()],
        [T.Scale(), wide],
        [T.Rotate(), wide, T.Shear(3), T.Scale(3)],
        [T.Embed(4)],
    ):
        problem = jw.Problem(3, lam=2, transforms=stack, seed=seed)
        X, roles = problem.sample(200, seed=0)[0], np.array(problem.feature_roles)
        moved = [problem.posterior(X + step) - problem.posterior(X) for step in np.diag(X.std(0))]
        assert ((np.abs(moved).max((1, 2)) > 1e-9) == (roles == "informative")).all()
        # A problem with other priors draws other rows, so the same draws are taken from the source.
        relabelled = problem.definition.source.whole(Labels(np.array(PRIORS)), Request(200, 0)).rows
        by_class = (relabelled != X).any(0)
        assert by_class[roles == "redundant"].all() and not by_class[roles == "noise"].any()
    assert jw.Problem(4, lam=1, centers=np.eye(4, 2) * [1, 0]).feature_roles == ["informative", "noise"]


def test_columns_go_by_name():
    pandas = pytest.importorskip("pandas")
    problem = jw.Problem(3, lam=3)
    X = problem.sample(50, seed=0)[0]
    frame = pandas.DataFrame({"y": 0, "x1": X[:, 1], "x0": X[:, 0]})
    np.testing.assert_array_equal(problem.posterior(frame), problem.posterior(X))
    np.testing.assert_array_equal(problem.predict(pandas.DataFrame(X)), problem.predict(X))
    with pytest.raises(ValueError, match="no column 'x0'"):
        problem.predict(frame[["x1", "y"]])
    with pytest.raises(ValueError, match="no column 'x0'"):
        problem.predict(pandas.DataFrame(X)[[1, 0]])


def test_rotations_are_uniform_and_proper():
    corners = np.vstack([np.eye(4), np.zeros(4)])
    R = np.array(
        [
            jw.Problem(5, lam=1, centers=corners, transforms=[T.Rotate()], seed=s).centers[:4]
            for s in range(400)
        ]
    )
    np.testing.assert_allclose(np.linalg.det(R), 1)
    np.testing.assert_allclose(R @ R.transpose(0, 2, 1), np.tile(np.eye(4), (400, 1, 1)), atol=1e-12)
    for entry in R.reshape(400, 16).T:  # a coordinate of a uniform point on the 3-sphere
        assert stats.kstest(entry, stats.semicircular.cdf).pvalue > 1e-7


@pytest.mark.parametrize("density", [None, BUMPS, D.uniform(0, [1, 3]), D.laplace(loc=4), D.student_t(12)])
@pytest.mark.slow
def test_a_covariance_centroid_and_rank_are_met(density):
    factor = np.random.default_rng(0).normal(size=(3, 5)) * [1e-4, 1, 1, 1, 1e4]
    cov, centroid = factor.T @ factor, np.arange(5.0)
    stack = [T.Scale(), T.Embed(3, noise=True), T.Embed(5), T.FixCentroid(centroid), T.FixCovariance(cov)]
    X, _ = jw.Problem(3, lam=3, priors=PRIORS, density=density, transforms=stack).sample(
        N, stratify=False, seed=0
    )
    products = (X - centroid)[:, None] * (X - centroid)[..., None]
    assert_agrees(X.mean(0), stats.sem(X), centroid)
    assert_agrees(products.mean(0), stats.sem(products), cov)
    assert np.linalg.matrix_rank((X - centroid) / X.std(0), tol=1e-6) == 3


def test_match_covariance_is_exact_for_the_sample():
    X = np.random.default_rng(0).normal(5, [1, 100, 0.01], (50, 3))
    cov = np.array([[4, 1, 0], [1, 2, 0], [0, 0, 1.0]])
    matched = T.match_covariance(X, cov)
    np.testing.assert_allclose(np.cov(matched.T), cov, atol=1e-12)
    np.testing.assert_allclose(matched.mean(0), X.mean(0))
    np.testing.assert_allclose(T.match_covariance(X, np.cov(X.T)), X)
    flat = T.match_covariance(X * [1, 1, 0], np.diag([0, 2.0, 3]))
    np.testing.assert_allclose(np.cov(flat.T), np.diag([0, 2.0, 3]), atol=1e-12)


def test_counts_are_exact_and_the_order_is_uniform():
    problem = jw.Problem(3, lam=1, priors=PRIORS)
    for n in (10, 30, 257, 70_001):
        assert np.abs(np.bincount(problem.sample(n, seed=0)[1]) - n * np.array(PRIORS)).max() < (
            1 if n % 10 else 1e-9
        )
    y = problem.sample(N, seed=0)[1]
    for lag in (1, 200):  # 200 is the shuffle's own width
        assert stats.chi2_contingency(np.histogram2d(y[lag:], y[:-lag], 3)[0]).pvalue > 1e-6
    three = jw.Problem(3, lam=1)
    orders = np.unique([three.clean_labels(3, seed=seed) for seed in range(240)], axis=0, return_counts=True)[
        1
    ]
    assert orders.size == 6 and stats.chisquare(orders).pvalue > 1e-6


def test_every_way_to_draw_gives_the_same_rows():
    problem = jw.Problem(
        3, bayes_error=0.3, label_noise=0.2, transforms=[T.Embed(40, noise=True), T.Rotate()]
    )
    X, y = problem.sample(9001, seed=4)
    for size in (7, 4096, 10**6):
        parts = list(problem.batches(9001, size, seed=4))
        assert {len(part[1]) for part in parts[:-1]} <= {size}
        assert (np.vstack([part[0] for part in parts]) == X).all()
        assert (np.hstack([part[1] for part in parts]) == y).all()
    on_device, labels = problem.sample_jax(9001, seed=4)
    assert (
        isinstance(on_device, jax.Array) and on_device.dtype == np.float32 and (np.asarray(labels) == y).all()
    )
    np.testing.assert_allclose(on_device, X, rtol=1e-6)
    clean = problem.clean_labels(9001, seed=4)
    assert np.bincount(clean).tolist() == [3001, 3000, 3000]
    assert_rate((y - clean) % 3 == 1, 0.1)
    assert_rate((y - clean) % 3 == 2, 0.1)
    for other in (
        problem.sample(9001, seed=5),
        problem.sample(9001, seed=2**32 + 4),
        problem.sample(9002, seed=4),
    ):
        assert not np.intersect1d(X, other[0]).size


def test_a_prior_shift_keeps_the_geometry():
    problem = jw.Problem(3, bayes_error=0.2, transforms=[T.FixCovariance(), T.Warp()])
    shifted = problem.with_priors(PRIORS)
    assert shifted.bayes_error == pytest.approx(jw.bayes_error(problem.lam, 3, priors=PRIORS))
    assert problem.bayes_error == 0.2
    X, y = shifted.sample(N, seed=0)
    assert_rate(shifted.predict(X) != y, shifted.bayes_error)
    again = jw.Problem.from_json(shifted.to_json())
    assert (again.centers == problem.centers).all() and (again.sample(N, seed=0)[0] == X).all()


@pytest.mark.slow
def test_ten_thousand_classes_build_no_square_matrix():
    import tracemalloc

    tracemalloc.start()
    problem = jw.Problem(10_000, bayes_error=0.3, transforms=[T.Scale(), T.FixCentroid(1)])
    X, y = problem.sample(400, stratify=False, seed=0)
    assert_rate(problem.predict(X) != y, 0.3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 10_000**2 / 3


@pytest.mark.slow
def test_make_wgks():
    X, y = jw.make_wgks(N, n_features=6, weights=[0.3], random_state=0)
    assert X.shape == (N, 6) and np.bincount(y).tolist() == [12_000, 28_000]
    lam = X[y == 0, 0].mean() - X[y == 1, 0].mean()
    assert_rate((X[:, 0] < np.log(7 / 3) / lam) != y, 0.1)
    assert (jw.make_wgks()[0] != jw.make_wgks()[0]).all()
    X, y = jw.make_wgks(N, n_classes=10, n_features=2, random_state=np.random.default_rng(0))
    means = np.array([X[y == c].mean(0) for c in range(10)])
    assert_rate(((X[:, None] - means) ** 2).sum(-1).argmin(1) != y, 0.1, 1e-3)


def test_warnings():
    with pytest.warns(jw.AccuracyWarning, match="chance"):
        assert jw.Problem(2, bayes_error=0.1, priors=[0.9, 0.1]).lam == 0
    with pytest.warns(jw.AccuracyWarning, match="chance"):
        jw.Problem(2, bayes_error=0.499)
    with pytest.warns(jw.AccuracyWarning, match="float32"):
        jw.Problem(2, lam=1, transforms=[T.FixCentroid(1e7)]).sample(10, dtype=np.float32, seed=0)
    with warnings.catch_warnings(action="error"):
        jw.Problem(1000, bayes_error=0.99)


def three(*transforms, **options):
    return jw.Problem(3, lam=1, transforms=transforms, **options)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: jw.Problem(3), "exactly one"),
        (lambda: jw.Problem(2, bayes_error=0.2, priors=[0.9, 0.1]), r"\(0, 0.1\]"),
        (lambda: jw.Problem(2, bayes_error=0.1, label_noise=0.1), r"\(0.1, 0.5\]"),
        (lambda: three(label_noise=0.7), "label_noise"),
        (lambda: three(T.Embed(1)), "at least 2"),
        (lambda: three(T.Rotate), r"Rotate\(\)"),
        (lambda: three(T.Translate(1e15)), "too extreme"),
        (lambda: three(T.Scale(2000)), "too extreme"),
        (lambda: three(T.FixCovariance([[1, 0.5], [0, 1]])), "symmetric"),
        (lambda: three(T.FixCovariance(np.ones((2, 2)))), "rank 2"),
        (lambda: three(T.Embed(3), T.FixCovariance()), "rank 2"),
        (lambda: three(T.Warp(), T.FixCentroid()), "after Warp"),
        (lambda: three(T.FixCentroid(), density=D.student_t(1)), "no mean"),
        (lambda: three(T.FixCovariance(), density=D.student_t(2)), "no covariance"),
        (lambda: three(T.FixCovariance(), density=NORMAL), "unknown"),
        (lambda: three(priors=PRIORS).sample(3, seed=0), "at least 10"),
        (lambda: three().sample(1e13, seed=0), "GB.*batches"),
        (lambda: three().sample(9, dtype=int, seed=0), "dtype"),
        (lambda: three().sample_jax(9, dtype=np.float64, seed=0), "x64"),
        (lambda: three().predict(np.ones((4, 3))), r"\(rows, 2\)"),
        (lambda: three().predict([[0, np.nan]]), "finite"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
