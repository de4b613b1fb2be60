"""Holds random problems to their true values, whatever their units, origin, order, float type, plan or spelling.

The tests run a seeded few. `python -m bench invariance` runs a thousand, or as many as PROBLEMS says, from the
form numbered FIRST on.
"""

import os
import warnings
from unittest import mock

import numpy as np

from bench.problems import Case, Form

SIGMAS = (
    5.5  # a right value strays this far once in 26 million, and a thousand problems make 3,000 comparisons
)
A_FORM = 10  # problems, which share their compilations
SAMPLES = 2**16
FLOAT32 = 0.004  # relative; centres 1e4 from the origin keep three digits of their gaps


def _compared(name, value, stderr, truth, slack=0.0):
    """Yields a complaint if the two differ."""
    if not abs(value - truth[0]) <= SIGMAS * np.hypot(stderr, truth[1]) + slack * abs(truth[0]) + 1e-12:
        yield f"{name}: {value:.6g} ± {stderr:.2g}, but the truth is {truth[0]:.6g} ± {truth[1]:.2g}"


def methods(case):
    """One of the methods that can serve the classes, and the quadrature if it can."""
    import jaxwgks as jw
    from jaxwgks.models.build import as_model
    from jaxwgks.montecarlo.engine.choice import candidates
    from jaxwgks.montecarlo.sampling.method import Request

    lam, k, classes, _ = case.restated()
    able = [method.name for method in candidates(Request.at(as_model(k, **classes), lam))]
    name = able[::-1][case.seed // A_FORM // len(PROBES) % len(able)]
    found = jw.estimate_error(lam, k, method=name, n_samples=SAMPLES // 2, seed=case.seed, **classes)
    yield from _compared(name, found.error, found.stderr, case.true("error"))
    try:
        yield from _compared("quadrature", jw.bayes_error(lam, k, **classes), 0, case.true("error"), 1e-3)
    except ValueError as refusal:
        if "need sampling" not in str(refusal):
            raise


def statistics(case):
    import jaxwgks as jw

    lam, k, classes, cost = case.restated()
    found = jw.estimate_error(lam, k, cost=cost, n_samples=SAMPLES, seed=case.seed, **classes)
    yield from _compared("cost", found.error, found.stderr, case.true("cost"))
    found = jw.estimate_information(lam, k, n_samples=SAMPLES, seed=case.seed, **classes)
    yield from _compared("information", found.information, found.stderr, case.true("information"))


def kernels(case):
    """A value and its slope in λ, in float32. The docs say that a box's slope is wrong."""
    import jax

    from jaxwgks import kernels

    lam, k, classes, _ = case.restated()
    density, which = classes.pop("density"), case.seed // A_FORM // len(PROBES) % 3

    def value(factor, key):
        kernel = (kernels.smoothed_error, kernels.log_error, kernels.mutual_information)[which]
        found = kernel(key, factor * np.float32(lam), k, density, SAMPLES // 16, **classes)
        return jax.numpy.exp(found.log_error) if which == 1 else found

    keys = jax.random.split(jax.random.key(case.seed), 64)
    values, slopes = np.asarray(jax.vmap(jax.value_and_grad(value), (None, 0))(1.0, keys), float)
    truth = case.true("information" if which == 2 else "error")
    if which == 1 and truth[0] * SAMPLES / 16 < 40:  # the docs say that log_error is then NaN
        return
    yield from _compared(f"kernel {which}", values.mean(), values.std() / 7, truth, FLOAT32)
    if which < 2 and case.form.family != "box":
        yield from _compared(f"slope {which}", slopes.mean(), slopes.std() / 7, case.true("slope"), 0.02)


def rows(case):
    """A problem's stated error, the errors that its rule makes on its rows, and that rule in float32."""
    import jax

    import jaxwgks as jw

    lam, k, classes, _ = case.restated()
    problem, truth = jw.Problem(k, lam=lam, error_tol=5e-3, **classes), case.true("error")
    yield from _compared("stated", problem.bayes_error, problem.bayes_error_stderr, truth, 1e-3)
    X, y = problem.sample(20_000, seed=case.seed, stratify=False)
    stderr = (truth[0] * (1 - truth[0]) / len(y) + len(y) ** -2) ** 0.5
    yield from _compared("counted", (problem.predict(X) != y).mean(), stderr, truth)
    gaps = np.abs(np.asarray(jax.jit(problem.posterior)(X[:2000])) - problem.posterior(X[:2000])).max(1)
    if not np.quantile(gaps, 0.97) < 0.02:  # a point at the edge of a box may round across it
        yield f"float32 posteriors: off by {np.quantile(gaps, 0.97):.2g}"


def search(case):
    """The error at a searched λ, which need not be the λ that the target came from."""
    import jaxwgks as jw

    lam, k, classes, _ = case.restated()
    target, start = case.true("error")[0], case.true("error", 0)[0]
    if not 0.01 < target < 0.95 * start:
        return
    solver = ("auto", "multisection")[case.seed // A_FORM // len(PROBES) % 2]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the curve is not monotone")
        found = jw.solve_edge_length(
            target, k, error_tol=target / 20, solver=solver, seed=case.seed, **classes
        )
    yield from _compared(
        "search", found.error, found.error_stderr, case.true("error", case.lam * found.lam / lam)
    )


PROBES = methods, kernels, rows, statistics, methods, search, kernels


def complaints(number, problems=A_FORM):
    """Returns what is wrong with the problems of the form with this number. A warning or a refusal is wrong too."""
    form, probe, found = Form.drawn(np.random.default_rng([number, 0])), PROBES[number % len(PROBES)], []
    plan = {"JAXWGKS_PLAN": "gpu"} if form.change == "plan" else {}
    for seed in range(A_FORM * number, A_FORM * number + problems):
        with mock.patch.dict(os.environ, plan), warnings.catch_warnings():
            warnings.filterwarnings("error", module="jaxwgks|bench")
            warnings.filterwarnings("ignore", ".*do not resolve|Out-of-support|Explicitly requested dtype")
            # Importing Distrax reaches for parts of JAX that are deprecated.
            warnings.filterwarnings(
                "ignore", category=DeprecationWarning, module="tensorflow_probability|distrax"
            )
            try:
                found += [f"{form}, seed {seed}, {text}" for text in probe(Case(form, seed))]
            except ModuleNotFoundError:
                return []
            except Exception as error:
                found.append(f"{form}, seed {seed}, {probe.__name__}: {type(error).__name__}: {error!s:.200}")
    return found


def main():
    first, wrong = int(os.environ.get("FIRST", 0)), 0
    forms = int(os.environ.get("PROBLEMS", 1000)) // A_FORM
    for number in range(first, first + forms):
        for text in complaints(number):
            print(f"  {number}: {text}", flush=True)
            wrong += 1
    print(f"  > {forms * A_FORM} problems, {wrong} complaints")
    if wrong:
        raise SystemExit("a random problem gave a wrong value")
