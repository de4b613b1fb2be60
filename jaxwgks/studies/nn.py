"""Section 4 of Frasch et al. (2011): the error of 1-NN against the Bayes error, classes and rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, runtime, seeds
from jaxwgks.base.checks import Floats
from jaxwgks.base.compiled import compiled
from jaxwgks.base.extras import import_extra
from jaxwgks.base.lazy import jax
from jaxwgks.data.classes import checked_source
from jaxwgks.data.rows import Draw
from jaxwgks.io.atomic import PathLike
from jaxwgks.models.geometry import vertices
from jaxwgks.models.white_error import edge_length
from jaxwgks.plots.studies import plot_nn_study
from jaxwgks.studies import estimators
from jaxwgks.studies.journal import Journal
from jaxwgks.studies.nearest import nearest_class
from jaxwgks.studies.results import Study, as_table, summarize, table_files, written

CLASSES = (2, 5, 10, 20)  # These are the paper's numbers of classes.
REPEATS = 12  # The paper repeats each setting this often.
# The full study has the paper's test rows a class, and the reduced one a fifth.
_TEST_ROWS = {True: 5000, False: 1000}
_STEPS = 20  # The paper's errors are multiples of 1/20.
_MAX_CLASSES, _MAX_REPEATS = 1000, 10**4  # More would take days, and is likely a typing error.
# These are the test rows of one call. On a CPU their scores stay in the cache.
_CPU_TILE, _ACCELERATOR_TILE = 256, 2048

_nearest_class = compiled()(nearest_class)


class Trial(NamedTuple):
    """One draw of the noise, which serves every error."""

    k: int
    n: int
    repeat: int


def paper_errors(k: int) -> list[float]:
    return [step / _STEPS for step in range(1, _STEPS) if step * k < _STEPS * (k - 1)] + [(k - 1) / k]


def paper_sizes(k: int) -> list[int]:
    return [100, 1000, 10_000] if k < 20 else [10, 100, 1000]


def draw_noise(trial: Trial, n_test: int, seed: int) -> tuple[Floats, Floats]:
    """Returns training noise (k, n, d) and test noise (k, n_test, d), which are rows at λ = 0."""
    source, labels = checked_source(trial.k)

    def rows(count: int, purpose: str) -> Floats:
        X = np.empty((trial.k * count, trial.k - 1))
        stream = f"{purpose} nn {trial.k} {trial.n} {trial.repeat}"
        Draw(source.model(labels), source.n_features, len(X), seed, False, X.dtype, stream).fill(X)
        return X.reshape(trial.k, count, -1)

    return rows(trial.n, "train"), rows(n_test, "evaluate")


def kernel_errors(train: Floats, test: Floats, lams: Floats) -> Floats:
    """Returns the share of the test rows that 1-NN gets wrong, at each edge length."""
    k, m, _ = test.shape
    size = _CPU_TILE if runtime.on_cpu() else _ACCELERATOR_TILE
    with runtime.pinned():
        points, centers, lengths = jax.device_put(
            (train, vertices(np.arange(k), k, np.float64), lams), runtime.device()
        )

    def wrong(tile: tuple[int, int]) -> Any:
        own, first = tile
        rows = test[own, np.minimum(np.arange(first, first + size), m - 1)]
        found = np.asarray(_nearest_class(points, rows, centers, own, lengths))
        return (found[:, : m - first] != own).sum(1)

    tiles = ((own, first) for own in range(k) for first in range(0, m, size))
    return np.sum(list(runtime.pipeline(wrong, tiles)), axis=0) / (k * m)


def classifier_errors(model: Any, train: Floats, test: Floats, lams: Floats) -> Floats:
    """Returns the share of the test rows that a classifier gets wrong, fitted afresh at each edge length."""
    k = len(train)
    clone = import_extra("sklearn.base", "study").clone
    centers = vertices(np.arange(k), k, np.float64)

    def data(noise: Floats, lam: float) -> tuple[Floats, Any]:
        # The classes take turns, for learners that go through the rows in order or hold out the last ones.
        X = (noise.swapaxes(0, 1) + lam * centers).reshape(-1, k - 1)
        return X, np.arange(len(X)) % k

    errors = []
    for lam in lams:
        fitted = clone(model)
        fitted.fit(*data(train, lam))
        X, y = data(test, lam)
        found = np.asarray(fitted.predict(X))
        if found.shape not in ((len(y),), (len(y), 1)) or not np.isin(found, np.arange(k)).all():
            raise ValueError(f"the classifier's predict must give one class from 0 to {k - 1} for each row")
        errors.append(np.mean(found.ravel() != y))
    return np.array(errors)


def _grid(
    k: ArrayLike, errors: ArrayLike | None, n_per_class: ArrayLike | None, n_test: int
) -> dict[int, tuple[list[float], list[int]]]:
    """Returns the checked Bayes errors and training sizes for each k."""
    grid = {}
    for classes in (checks.count("k", value, 2, _MAX_CLASSES) for value in checks.distinct("k", k)):
        targets = paper_errors(classes) if errors is None else checks.distinct("errors", errors)
        checks.error_cells(targets, checks.classes(classes))
        given = paper_sizes(classes) if n_per_class is None else checks.distinct("n_per_class", n_per_class)
        sizes = [checks.count("n_per_class", n) for n in given]
        rows = classes * (sizes[-1] + n_test)
        checks.fits_memory(f"{rows:,} rows of {classes:,} classes", 8 * rows * (4 * classes + len(targets)))
        grid[classes] = targets, sizes
    return grid


def study_nn(
    out: PathLike | None = None,
    *,
    full: bool = False,
    classifier: Any = None,
    k: ArrayLike = CLASSES,
    errors: ArrayLike | None = None,
    n_per_class: ArrayLike | None = None,
    n_test_per_class: int | None = None,
    repeats: int = REPEATS,
    seed: seeds.Seed = 0,
    figures: bool = True,
    progress: bool | None = None,
) -> Study:
    """The test error of 1-NN on white Gaussians, over a grid of classes, Bayes errors and training sizes.

    The errors of one repeat share their noise, so its curve is smooth. Repeats are independent.

    Args:
        out: a folder for the tables and figures. A run that was interrupted there continues.
        full: the paper's 5,000 test rows a class, in place of 1,000.
        classifier: a scikit-learn classifier to fit in place of 1-NN, on the same rows.
        k: the numbers of classes.
        errors: the Bayes errors; by default from 0.05 to chance, in steps of 0.05.
        n_per_class: the training rows a class; by default 100, 1,000 and 10,000, and from k = 20 on a tenth.
        n_test_per_class: the test rows a class, in place of what `full` chooses.
        repeats: the independent draws of each setting, at least 2.
        seed: fixes the rows, and every `random_state` in the classifier that is None.
        figures: whether to draw the figures in `out`, which needs Matplotlib.
        progress: whether a long run shows a bar; by default only on a terminal.

    Returns:
        A `Study`, with a row for each k, size, Bayes error and repeat.
    """
    n_test = _TEST_ROWS[checks.flag("full", full)]
    n_test = n_test if n_test_per_class is None else checks.count("n_test_per_class", n_test_per_class)
    repeats, seed = checks.count("repeats", repeats, 2, _MAX_REPEATS), seeds.as_integer(seed)
    grid = _grid(k, errors, n_per_class, n_test)
    model = None if classifier is None else estimators.checked(classifier)
    parameters = {
        "classifier": "1-NN" if model is None else type(model).__name__,
        "k": list(grid),
        "errors": [targets for targets, _ in grid.values()],
        "n_per_class": [sizes for _, sizes in grid.values()],
        "n_test_per_class": n_test,
        "repeats": repeats,
        "seed": seed,
    }
    if model is not None:
        parameters |= {f"classifier's {name}": value for name, value in estimators.describe(model).items()}
        parameters["scikit-learn"] = import_extra("sklearn", "study").__version__
    plots: dict[str, Any] = {}
    if checks.flag("figures", figures) and out is not None:
        import_extra("matplotlib", "plot")
        plots = {"nn.png": plot_nn_study, **{f"nn-k{c}.png": partial(plot_nn_study, k=c) for c in grid}}
    journal = Journal(out, "nn", parameters, [*table_files("nn"), *plots])
    lams = {c: edge_length(np.array(targets), c) for c, (targets, _) in grid.items()}

    def work(trials: list[Trial]) -> Iterator[list[float]]:
        for trial in trials:
            arguments = *draw_noise(trial, n_test, seed), lams[trial.k]
            if model is None:
                yield kernel_errors(*arguments).tolist()
            else:
                copy = estimators.seeded_copy(model, seed, f"nn {trial.k} {trial.n} {trial.repeat}")
                yield classifier_errors(copy, *arguments).tolist()

    # Repeats come first, so that the bar moves evenly and a classifier that fails somewhere fails early.
    trials = [
        Trial(c, n, repeat) for repeat in range(repeats) for c, (_, sizes) in grid.items() for n in sizes
    ]
    results = dict(zip(trials, journal.complete(trials, work, progress), strict=True))
    records = [
        {
            "k": trial.k,
            "n_per_class": trial.n,
            "bayes_error": target,
            "lam": lam,
            "nn_bound": target * (2 - target * trial.k / (trial.k - 1)),  # The paper inverts the fraction.
            "repeat": trial.repeat,
            "error": error,
        }
        for trial in sorted(trials)
        for target, lam, error in zip(grid[trial.k][0], lams[trial.k], results[trial], strict=True)
    ]
    summary = summarize(records, ("k", "n_per_class", "bayes_error", "lam", "nn_bound"), "error")
    return written(Study("nn", journal.parameters, as_table(records), summary), journal.folder, plots)
