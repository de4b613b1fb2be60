import csv
import sys
import weakref

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.io import arff, loadmat

from jaxwgks.base.extras import MissingExtraError
from jaxwgks.base.seeds import from_random_state
from jaxwgks.io.datasets import check_dataset_path, write_dataset

SUFFIXES = (".csv", ".npz", ".parquet", ".arff", ".mat")
COLUMNS = ["x0", "x1", "posterior_0", "posterior_1", "posterior_2", "y_clean", "y"]


def batch(rows=7, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 2)) * 10.0 ** rng.integers(-30, 30, (rows, 2))
    y, y_clean = rng.integers(0, 3, (2, rows))
    return {"y": y, "X": X.astype(dtype), "y_clean": y_clean, "posterior": rng.dirichlet([1, 1, 1], rows)}


def load(path):
    """By other libraries' readers."""
    if path.suffix == ".npz":
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    if path.suffix == ".mat":
        return loadmat(path, squeeze_me=True)
    if path.suffix == ".csv":
        frame = pd.read_csv(path, dtype=object).map(float)
    else:
        frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.DataFrame(arff.loadarff(path)[0])
    assert list(frame) == COLUMNS
    labels = {key: frame[key].to_numpy().astype(int) for key in ("y", "y_clean")}
    return {"X": frame[COLUMNS[:2]].to_numpy(), "posterior": frame[COLUMNS[2:5]].to_numpy(), **labels}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_values_read_back_exactly(tmp_path, suffix, dtype):
    batches = [batch(rows, dtype, rows) for rows in (5, 0, 10_000, 1)]
    write_dataset(tmp_path / f"a{suffix}", iter(batches), class_names=3)
    found = load(tmp_path / f"a{suffix}")
    for key, like in batches[0].items():
        assert np.array_equal(found[key].astype(like.dtype), np.concatenate([b[key] for b in batches]))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_run_leaves_the_old_file(tmp_path, suffix):
    def interrupted():
        yield batch()
        raise KeyboardInterrupt

    path = tmp_path / f"a{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_dataset(path, interrupted(), class_names=3)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.parametrize("suffix", [".csv", ".arff", ".parquet"])
def test_streams_let_go_of_their_batches(tmp_path, suffix):
    def batches():
        seen = []
        for _ in range(12):
            part = batch()
            seen.append(weakref.ref(part["X"]))
            yield part
        assert sum(ref() is not None for ref in seen) <= 3

    write_dataset(tmp_path / f"a{suffix}", batches(), class_names=3)


def test_class_names_stay_text(tmp_path):
    names = ["=1+1", "'=1+1", "-1", 'a,"b"', "it's 5%", "two\nlines", "é"]
    rows = [{"X": np.zeros((7, 1)), "y": np.arange(7)}]
    for suffix in SUFFIXES:
        write_dataset(tmp_path / f"a{suffix}", rows, class_names=names)
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as text:
        assert [row[1] for row in csv.reader(text)] == ["y", "'=1+1", "''=1+1", *names[2:]]
    nominal = r"""{'=1+1','\'=1+1',-1,'a,"b"','it\'s 5%','two\nlines',é}"""
    assert nominal in (tmp_path / "a.arff").read_text("utf-8")
    assert list(pd.read_parquet(tmp_path / "a.parquet")["y"]) == names
    assert (
        list(load(tmp_path / "a.npz")["class_names"])
        == list(load(tmp_path / "a.mat")["class_names"])
        == names
    )


def test_refusals(tmp_path, monkeypatch):
    for name, rows, cause in [
        ("a.xlsx", 1, "end it in .csv"),
        ("no/a.csv", 1, "does not exist"),
        ("a.mat", 10**8, "8.0 GB.*which stream"),
        ("a.npz", 10**12, "160,000.0 GB.*which stream"),
    ]:
        with pytest.raises(ValueError, match=cause):
            check_dataset_path(tmp_path / name, rows, 80)
    check_dataset_path(tmp_path / "a.csv", 10**12, 80)
    for batches, names, cause in [
        ([], 3, "no rows"),
        ([batch()], 1, "from 0 to 0"),
        ([batch()], ["a", "b", "a"], "same name"),
        ([batch(), batch(dtype=np.float32)], 3, "same columns"),
    ]:
        with pytest.raises(ValueError, match=cause):
            write_dataset(tmp_path / "a.csv", batches, class_names=names)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(MissingExtraError, match=r"\[data\]"):
        check_dataset_path(tmp_path / "a.parquet", 1, 8)
    assert not list(tmp_path.iterdir())


def test_random_states():
    assert from_random_state(5) == from_random_state(jax.random.key(5)) == 5
    assert from_random_state(None) != from_random_state(None)
    for make in (np.random.default_rng, np.random.RandomState):
        state = make(1)
        assert from_random_state(make(1)) == from_random_state(state) != from_random_state(state)
    with pytest.raises(ValueError, match="random_state must be a"):
        from_random_state(-1)
