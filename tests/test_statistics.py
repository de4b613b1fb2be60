"""Costs, information, and the search for any parameter."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import D
from scipy import special, stats
from truth import assert_agrees, assert_covers

import jaxwgks as jw
from jaxwgks import kernels as K
from jaxwgks.montecarlo.engine.run import Run

slow = pytest.mark.slow
Q = stats.norm.sf
QPSK = {"k": 4, "centers": [0, 1, 1j, 1 + 1j]}
HAMMING = np.array([[0, 1, 1, 2], [1, 0, 2, 1], [1, 2, 0, 1], [2, 1, 1, 0]]) / 2
FLIPS = np.array([[0.95, 0.05], [0.3, 0.7]])


def information(lam, prior=0.5, noise=None):
    """Of two white Gaussians on a line, by a sum over a grid."""
    x = np.linspace(-14, 14, 5601)
    joint = stats.norm.pdf(x[:, None], [lam / 2, -lam / 2]) * [prior, 1 - prior] * (x[1] - x[0])
    if noise is not None:
        joint = (joint[:, :, None] * (np.asarray(noise(x[:, None])) if callable(noise) else noise)).sum(1)
    return special.rel_entr(joint, joint.sum(1, keepdims=True) * joint.sum(0)).sum()


@pytest.mark.parametrize(("lam", "method"), [(3, "posterior"), (12, "halfspace")])
def test_a_hamming_matrix_gives_the_bit_error_rate(lam, method):
    found = jw.estimate_error(lam, cost=HAMMING, rtol=0.03, **QPSK)
    assert (found.method, found.class_error) == (method, None)
    assert_agrees(found.error, found.stderr, Q(lam / 2))


@slow
def test_costs_may_be_lopsided_negative_and_in_any_units():
    cost = np.array([[0, 1], [9, 0]])
    truth = 5 * jw.bayes_error([2, 12], 2, priors=[0.1, 0.9])
    found = jw.estimate_error(12, 2, cost=cost, rtol=0.03)
    assert_agrees(found.error, found.stderr, truth[1])
    found = jw.estimate_error(2, 2, cost=1e6 * (cost - [[3], [5]]))
    assert found.converged and found.low < found.error < found.high < 0
    assert_agrees(found.error, found.stderr, 1e6 * (truth[0] - 4))
    assert jw.estimate_error(2, 2, cost=[[0, 1], [2, 7]]).error == 1  # predicting class 0 is always best


@slow
def test_a_rare_cost_of_any_density():
    found = jw.estimate_error(36, density=D.laplace(), cost=HAMMING, rtol=0.06, **QPSK)
    assert found.method == "annealing"
    assert_agrees(found.error, found.stderr, np.exp(-18) / 2)


def test_a_method_that_cannot_serve_names_those_that_can(tmp_path):
    with pytest.raises(ValueError, match=r"cannot give this information; here use posterior$"):
        jw.estimate_information(1, 3, method="extreme")
    with pytest.raises(ValueError, match="here use posterior or halfspace or annealing"):
        jw.estimate_error(1, 4, cost=HAMMING, method="orthant")
    jw.estimate_error(1, cost=HAMMING, n_samples=1000, checkpoint=tmp_path / "run", **QPSK)
    for cost in (None, 2 * HAMMING):
        with pytest.raises(ValueError, match="another statistic"):
            jw.estimate_error(1, cost=cost, n_samples=2000, checkpoint=tmp_path / "run", **QPSK)


def test_information_and_its_intervals():
    lam = np.array([0, 1, 2, 9])
    truth = np.array([0, *(information(each, 0.2) for each in lam[1:])])
    runs = [
        jw.estimate_information(lam, 2, priors=[0.2, 0.8], n_samples=10**4, seed=seed) for seed in range(200)
    ]
    assert_covers(sum((run.low <= truth) & (truth <= run.high) for run in runs), 200)
    z = np.array([(run.information - truth)[1:3] / run.stderr[1:3] for run in runs])
    assert_agrees(z.mean(0), 200**-0.5, 0)
    assert_agrees(z.std(0), 400**-0.5, 1)
    assert runs[0].converged.all() and runs[0].high[0] == 0


@slow
def test_the_information_kernel_and_its_gradients():
    def ours(x, key):
        return K.mutual_information(key, x[0], 2, D.gaussian(), 10**4, priors=jnp.stack([x[1], 1 - x[1]]))

    keys = jax.random.split(jax.random.key(0), 40)
    value, slopes = map(
        np.asarray, jax.vmap(jax.value_and_grad(ours), (None, 0))(jnp.array([2.0, 0.2]), keys)
    )
    assert_agrees(value.mean(), stats.sem(value), information(2, 0.2))
    truth = [information(2.001, 0.2) - information(1.999, 0.2), information(2, 0.201) - information(2, 0.199)]
    assert_agrees(slopes.mean(0), stats.sem(slopes), np.array(truth) / 0.002)


def by_the_row(x):
    flip = 0.4 / (1 + jnp.exp(-x[:, 0, None, None]))
    return (1 - flip) * jnp.eye(2) + flip * (1 - jnp.eye(2))


@pytest.mark.parametrize(
    "noise",
    [0.0, 0.1, FLIPS, by_the_row],
    ids=["none", "rate", "matrix", "function"],
)
@slow
def test_a_problems_information_is_that_of_its_labels_as_delivered(noise):
    problem = jw.Problem(2, lam=2, priors=[0.3, 0.7], label_noise=noise, error_tol=2e-3)
    matrix = noise if callable(noise) or np.ndim(noise) else np.where(np.eye(2), 1 - noise, noise)
    assert_agrees(problem.mutual_information, problem.mutual_information_stderr, information(2, 0.3, matrix))
    assert 0 < problem.mutual_information_stderr < 2e-3


def test_the_command_line(cli):
    found = cli.json("error --k 2 --lam 2 --statistic information")
    assert_agrees(found["information"], found["stderr"], information(2))
    found = cli.json("sweep --k 2 --lam 2,3 --cost [[0,2],[2,0]] --samples 1e5")
    assert "exact" not in found
    assert_agrees(found["error"][0], found["stderr"][0], 2 * Q([1, 1.5]))
    cli.refuses("error --k 3 --lam 2 --cost [[0,2],[2,0]]", "cost must have shape (3, 3)")


def fading(snr):
    """Non-coherent binary FSK in Rayleigh fading, whose error is 1/(2 + snr)."""
    loud = np.sqrt([1 + snr, 1 + snr, 1, 1])
    return {"density": [D.gaussian(scale=loud), D.gaussian(scale=loud[::-1])], "centers": np.zeros((2, 4))}


@pytest.mark.parametrize("error", [0.05, pytest.param(2e-4, marks=slow)])
def test_the_signal_to_noise_ratio_of_fading(error):
    found = jw.solve_parameter(error, 2, fading, (1e5, 1), error_tol=error / 10)
    assert found.converged and found.method == "posterior"
    assert_agrees(found.parameter, found.parameter_stderr, 1 / error - 2)
    assert found.parameter_stderr < 0.03 / error


@slow
def test_rare_targets_a_cost_and_a_rising_error():
    found = jw.solve_parameter(
        1e-9,
        4,
        lambda s: {"centers": QPSK["centers"], "density": D.gaussian(scale=s)},
        (0.01, 1),
        cost=HAMMING,
    )
    assert found.converged and found.method == "halfspace"
    assert_agrees(found.parameter, found.parameter_stderr, 0.5 / stats.norm.isf(1e-9))


@slow
def test_a_parameter_without_sampling():
    found = jw.solve_parameter(1e-10, 2, lambda b: {"lam": 4, "density": D.laplace(b)}, (0.05, 10))
    assert found.method == "quadrature" and found.converged
    assert_agrees(found.parameter, found.parameter_stderr, -2 / np.log(2e-10))
    assert np.exp(-2 / found.parameter) / 2 == pytest.approx(1e-10, rel=1e-3)


def test_a_bracket_without_a_crossing_is_refused_with_its_errors():
    with pytest.raises(ValueError, match=r"no crossing of 0.01: the error is 0.33\d* at 1 and 0.0\d+ at 10"):
        jw.solve_parameter(0.01, 2, fading, (1, 10))
    with pytest.raises(ValueError, match="dict of lam, density, centers, priors; got \\['scale'\\]"):
        jw.solve_parameter(0.1, 2, lambda s: {"scale": s}, (1, 10))


@slow
@pytest.mark.parametrize(
    "search",
    [
        lambda path: jw.solve_parameter(0.05, 2, fading, (1, 100), checkpoint=path).parameter,
        lambda path: (
            jw.Problem(
                3,
                bayes_error=0.3,
                label_noise=np.roll(np.eye(3), 1, 1) / 5 + np.eye(3) * 0.8,
                checkpoint=path,
            ).lam
        ),
    ],
    ids=["parameter", "label noise"],
)
def test_a_finished_checkpoint_draws_nothing_more(search, tmp_path, monkeypatch):
    first = search(tmp_path / "run")
    monkeypatch.setattr(Run, "_draw", None)
    assert search(tmp_path / "run") == pytest.approx(first, rel=1e-12)


@slow
def test_a_solutions_gradient_in_centres_and_priors():
    centers, priors = np.array([[5e3, 0], [5e3 + 1, 2]]), np.array([0.3, 0.7])
    found = jw.solve_edge_length(0.1, 2, centers=centers, priors=priors)
    along = found.lam * np.array([1, 2]) / 5
    assert_agrees(found.gradient["centers"], found.gradient_stderr["centers"], np.array([along, -along]))
    changed = [priors + step for step in np.concatenate([np.eye(2), -np.eye(2)]) * 1e-5]
    lams = np.array([jw.edge_length(0.1, 2, priors=each / each.sum()) for each in changed]) / np.sqrt(5)
    assert_agrees(found.gradient["priors"], found.gradient_stderr["priors"], (lams[:2] - lams[2:]) / 2e-5)
    assert found.gradient_stderr["centers"].max() < 0.02 * along.max()

    found = jw.solve_edge_length(0.1, 2, centers=[0, 1 + 2j], density=[D.laplace(), D.laplace(1.2)])
    assert found.gradient.priors is None and found.gradient.centers.shape == (2,)
    # λ falls in proportion as all the centres spread.
    spread = (found.gradient.centers[1].conjugate() * (1 + 2j)).real
    assert_agrees(spread, 3 * abs(found.gradient_stderr.centers[1]), -found.lam)
