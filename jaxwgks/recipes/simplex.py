"""Data files from a `Problem`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jaxwgks.base import checks, seeds
from jaxwgks.data.noise import warn_of_empty_class
from jaxwgks.data.rows import Share
from jaxwgks.data.source import Definition, Measurement, Request
from jaxwgks.io.atomic import PathLike
from jaxwgks.io.datasets import Batch
from jaxwgks.problems import schema
from jaxwgks.problems.description import describe
from jaxwgks.problems.problem import Problem
from jaxwgks.problems.sampling import checked_request
from jaxwgks.recipes.record import Contents, check_paths, record

KIND = "wgks"
_BATCH_BYTES = 2**24  # A batch is large enough for a Parquet row group, and small beside any memory.


def generate(
    problem: Problem,
    n_samples: float,
    path: PathLike,
    *,
    seed: seeds.RandomState = None,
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
        seed, stratify, dtype: as in `Problem.sample`. The recipe keeps the seed, even if it was drawn afresh.
        posteriors: add the true posteriors.
        clean_labels: add the labels before noise.
        progress: whether a long run shows a bar; by default only on a terminal.

    Returns:
        The recipe's path.
    """
    if not isinstance(problem, Problem):
        raise ValueError(f"generate takes a Problem first; got {problem!r:.60}")
    request = checked_request(problem.definition, n_samples, seed, stratify, dtype)
    options = {
        "n_samples": request.n,
        "seed": request.seed,
        "stratify": request.stratify,
        "dtype": request.dtype.name,
        "posteriors": checks.flag("posteriors", posteriors),
        "clean_labels": checks.flag("clean_labels", clean_labels),
        "fused_warps": False,
    }
    check_paths(path, 0, 0)  # A bad path is refused before the problem's error is estimated.
    fields = schema.encode(problem.definition, Measurement(problem.bayes_error, problem.bayes_error_stderr))
    return record(_contents(problem.definition, {"problem": fields, **options}), path, progress)


def from_parameters(parameters: dict[str, Any], density: Any, label_noise: Any = None) -> Contents:
    return _contents(schema.decode(parameters["problem"], density, label_noise), parameters)


def _contents(problem: Definition, parameters: dict[str, Any]) -> Contents:
    source, labels, names = problem.source, problem.labels, problem.names
    n, dtype, k = parameters["n_samples"], np.dtype(parameters["dtype"]), source.k
    request = Request(
        n,
        parameters["seed"],
        parameters["stratify"],
        dtype,
        problem.stream,
        fused_warps=parameters["fused_warps"],
    )
    posterior_bytes = dtype.itemsize * k * parameters["posteriors"]
    size = max(1, _BATCH_BYTES // (source.row_bytes(dtype) + posterior_bytes))
    drawn = source.batches(labels, request, Share(0, size, size))

    def batches() -> Iterator[Batch]:
        """X holds the rows as floats for the recipe, and `rows` holds them for the file."""
        seen, seen_clean = np.zeros((2, k), bool)
        for rows, y, clean in drawn:
            seen[y] = seen_clean[clean] = True
            batch = {"X": source.as_numbers(rows), "y": y, "rows": rows}
            if parameters["posteriors"]:
                batch["posterior"] = source.posterior_of(labels, rows).astype(dtype)
            yield batch | ({"y_clean": clean} if parameters["clean_labels"] else {})
        warn_of_empty_class(np.flatnonzero(seen_clean), np.flatnonzero(seen), k)

    def for_file(batch: Batch) -> Batch:
        shown = {key: value for key, value in batch.items() if key != "rows"}
        return shown | {"X": source.for_file(batch["rows"], dtype, names.of_features(source.n_features))}

    features = "features" if schema.is_of_trees(parameters["problem"]) else f"{dtype} features"
    counts = "exact class counts" if parameters["stratify"] else "independent labels"
    description = (
        f"The data set has {n:,} rows of {source.n_features:,} {features}, drawn with seed {parameters['seed']} "
        f"and {counts}. {describe(parameters['problem'])}"
    )
    row_bytes = dtype.itemsize * source.n_features + posterior_bytes + 16
    return Contents(
        KIND,
        parameters,
        description,
        n,
        row_bytes,
        names.classes or k,
        batches(),
        names.features,
        names.label,
        for_file,
    )
