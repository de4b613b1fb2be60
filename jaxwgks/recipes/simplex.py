"""Data files from a `Problem`."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jaxwgks.base import checks, seeds
from jaxwgks.data.noise import warn_of_empty_class
from jaxwgks.data.rows import MAX_ROWS, rebatched
from jaxwgks.io.atomic import PathLike
from jaxwgks.io.datasets import Batch
from jaxwgks.problems import schema
from jaxwgks.problems.problem import Problem
from jaxwgks.recipes.record import Source, check_paths, record
from jaxwgks.twins.trees.problem import TreeProblem

KIND = "wgks"
_BATCH_BYTES = 2**24  # A batch is large enough for a Parquet row group, and small beside any memory.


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
        "fused_warps": False,
    }
    check_paths(path, 0, 0)  # A bad path is refused before the problem's error is estimated.
    return record(_source(problem, {"problem": schema.encode(problem), **options}), path, progress)


def from_parameters(parameters: dict[str, Any], density: Any, label_noise: Any = None) -> Source:
    return _source(schema.decode(Problem, parameters["problem"], density, label_noise), parameters)


def _class_batches(problem: Problem, parameters: dict[str, Any], size: int) -> Iterator[Batch]:
    """Returns the batches of a problem of densities. This and `_tree_batches` check the request before they
    return.
    """
    n, dtype = parameters["n_samples"], np.dtype(parameters["dtype"])
    fused = parameters.get("fused_warps", True)  # Recipes without the key were made that way.
    tiles = problem._draw(n, parameters["seed"], parameters["stratify"], dtype, fused_warps=fused).tiles()

    def batch(X: Any, y: Any, clean: Any) -> Batch:
        truth = {"posterior": problem.posterior(X).astype(dtype)} if parameters["posteriors"] else {}
        return {"X": X, "y": y, "y_clean": clean, **truth}

    return itertools.starmap(batch, rebatched(tiles, size, n))


def _tree_batches(problem: TreeProblem, parameters: dict[str, Any], size: int) -> Iterator[Batch]:
    """Returns the batches of a twin. X holds its cells as floats for the recipe, and `levels` holds them for the
    file.
    """
    n, dtype = parameters["n_samples"], np.dtype(parameters["dtype"])
    draw = problem._draw_table(n, parameters["seed"], parameters["stratify"], dtype)

    def batch(first: int) -> Batch:
        rows = draw.rows(first, first + size)
        cells: dict[str, Any] = {"X": problem._table.numbers_at(rows.levels), "levels": rows.levels}
        if parameters["posteriors"]:
            cells["posterior"] = np.exp(problem._log_posterior_of(rows.scores)).astype(dtype)
        return {**cells, "y": rows.labels, "y_clean": rows.clean_labels}

    return map(batch, range(0, n, size))


def _source(problem: Problem, parameters: dict[str, Any]) -> Source:
    n, dtype = parameters["n_samples"], np.dtype(parameters["dtype"])
    row_bytes = dtype.itemsize * (problem.n_features + problem.k * parameters["posteriors"]) + 16
    if isinstance(problem, TreeProblem):  # Its batches hold every class's score, with or without posteriors.
        drawn = _tree_batches(problem, parameters, max(1, _BATCH_BYTES // (row_bytes + 8 * problem.k)))
    else:
        drawn = _class_batches(problem, parameters, max(1, _BATCH_BYTES // row_bytes))

    def batches() -> Iterator[Batch]:
        seen, seen_clean = np.zeros((2, problem.k), bool)
        for batch in drawn:
            seen[batch["y"]] = seen_clean[batch["y_clean"]] = True
            yield batch
        warn_of_empty_class(np.flatnonzero(seen_clean), np.flatnonzero(seen), problem.k)

    def for_file(batch: Batch) -> Batch:
        shown = {key: batch[key] for key in ("X", "y", "posterior", "y_clean") if key in batch}
        if not parameters["clean_labels"]:
            del shown["y_clean"]
        if isinstance(problem, TreeProblem):
            shown["X"] = (
                problem._table.for_file()
                .frame_at(batch["levels"], dtype)
                .set_axis(problem.feature_names, axis=1)
            )
        return shown

    features = "features" if isinstance(problem, TreeProblem) else f"{dtype} features"
    labels = "exact class counts" if parameters["stratify"] else "independent labels"
    description = (
        f"The data set has {n:,} rows of {problem.n_features:,} {features}, drawn with seed {parameters['seed']} "
        f"and {labels}. {schema.describe(parameters['problem'])}"
    )
    names = problem._names
    is_numbered = names.classes in (None, list(range(problem.k)))
    return Source(
        KIND,
        parameters,
        description,
        n,
        row_bytes,
        problem.k if is_numbered else [*map(str, problem.class_names)],
        batches(),
        names.features,
        names.label,
        schema.version_needed(parameters["problem"]),
        for_file,
    )
