"""Reading a user's file beside pandas, and the memory that a category of many values costs the boundary measure."""

import tempfile
from pathlib import Path

import numpy as np

from bench.harness import measure, target


def ours(path):
    from jaxwgks import read_dataset

    return lambda: read_dataset(path, progress=False).X.shape


def with_pandas(path):
    from pandas import read_csv

    return lambda: read_csv(path).shape


def postcodes(n, count):
    from jaxwgks import measure_boundary

    rng = np.random.default_rng(0)
    X, y = np.column_stack([rng.random((n, 3)), rng.integers(count, size=n)]), rng.integers(2, size=n)
    return lambda: measure_boundary(X, y, categorical=[3], progress=False).cross_edges


def main():
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.standard_normal((200_000, 10)), rng.integers(3, size=200_000)])
    header = ",".join([*"abcdefghij", "kind"])
    with tempfile.TemporaryDirectory() as folder:
        for digits in (17, 4):
            path = Path(folder, "a.csv")
            np.savetxt(path, table, f"%.{digits}g", ",", header=header, comments="")
            mine = measure(f"read_dataset, 200,000 × 11, {digits} digits", ours, path)
            peer = measure("pandas.read_csv", with_pandas, path)
            target("time over pandas'", mine.warm / peer.warm, at_most=2)
    found = measure("measure_boundary, 20,000 × 4, 4,900 postcodes", postcodes, 20_000, 4900, repeats=0)
    target("peak memory, MB", found.megabytes, at_most=500)
