"""Data files from a `Problem`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jaxwgks.base import checks, seeds
from jaxwgks.data import schema
from jaxwgks.data.noise import warn_of_empty_class
from jaxwgks.data.problem import Problem
from jaxwgks.data.rows import MAX_ROWS, rebatched
from jaxwgks.io.atomic import PathLike
from jaxwgks.io.datasets import Batch
from jaxwgks.recipes.record import Source, check_paths, record

KIND = "wgks"
_BATCH_BYTES = 2**24


def generate(
    problem: Problem,
    n_samples: float,
    path: PathLike,
    *,
    seed: seeds.Seed = 0,
    stratify: bool = True,
    dtype: DTypeLike = np.float64,
    posteriors: bool = False,
    clean_labels: bool = False,
    progress: bool | None = None,
) -> Path:
    """Writes the rows of `problem.sample` to `path`, and a recipe beside it.

    Args:
        problem: the distribution. A fitted one gives the file its column names and class names.
        n_samples: the number of rows.
        path: its suffix gives the format: .csv, .arff and .parquet stream, and .npz and .mat must fit in memory.
        seed, stratify, dtype: as in `Problem.sample`.
        posteriors: add the true posteriors.
        clean_labels: add the labels before noise.
        progress: whether a long run shows a bar; by default only on a terminal.

    Returns:
        The recipe's path.
    """
    if not isinstance(problem, Problem):
        raise ValueError(f"generate takes a Problem first; got {problem!r:.60}")
    options = {
        "n_samples": checks.count("n_samples", n_samples, most=MAX_ROWS),
        "seed": seeds.as_integer(seed),
        "stratify": checks.flag("stratify", stratify),
        "dtype": checks.float_dtype(dtype).name,
        "posteriors": checks.flag("posteriors", posteriors),
        "clean_labels": checks.flag("clean_labels", clean_labels),
    }
    check_paths(path, 0, 0)  # the problem may still have its error to estimate
    return record(_source(problem, {"problem": schema.encode(problem), **options}), path, progress)


def from_parameters(parameters: dict[str, Any], density: Any, label_noise: Any = None) -> Source:
    return _source(schema.decode(Problem, parameters["problem"], density, label_noise), parameters)


def _source(problem: Problem, parameters: dict[str, Any]) -> Source:
    n, seed, stratify, dtype = (parameters[name] for name in ("n_samples", "seed", "stratify", "dtype"))
    draw = problem._draw(n, seed, stratify, np.dtype(dtype))
    row_bytes = np.dtype(dtype).itemsize * (problem.n_features + problem.k * parameters["posteriors"]) + 16

    def batches() -> Iterator[Batch]:
        seen, seen_clean = np.zeros((2, problem.k), bool)
        for X, y, clean in rebatched(draw.tiles(), max(1, _BATCH_BYTES // row_bytes), n):
            batch, seen[y], seen_clean[clean] = {"X": X, "y": y}, True, True
            if parameters["posteriors"]:
                batch["posterior"] = problem.posterior(X).astype(dtype)
            yield {**batch, "y_clean": clean} if parameters["clean_labels"] else batch
        warn_of_empty_class(np.flatnonzero(seen_clean), np.flatnonzero(seen), problem.k)

    description = (
        f"The data set has {n:,} rows of {problem.n_features:,} {dtype} features, drawn with seed {seed} and "
        f"{'exact class counts' if stratify else 'independent labels'}. {schema.describe(parameters['problem'])}"
    )
    features, classes, label = problem._names
    names = problem.k if classes in (None, list(range(problem.k))) else [*map(str, problem.class_names)]
    version = schema.version_needed(parameters["problem"])
    return Source(KIND, parameters, description, n, row_bytes, names, batches(), features, label, version)
