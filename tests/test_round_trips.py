"""Whatever is written comes back with the same names, labels and rows, in every format."""

import csv
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.io import arff

import jaxwgks as jw
from jaxwgks.data.columns import Names
from jaxwgks.io.datasets import write_dataset

SUFFIXES = (".csv", ".npz", ".parquet", ".arff", ".mat")
WHOLE_NAMES = [
    *("2", "3", "0", "1", "1.0", "01", "-1", "+1", "1e3", "1,5", "1.234", "inf", "true", "5%", "3 kg"),
    *(
        "NA",
        "?",
        "",
        "nan",
        "null",
        "N/A",
        "<null>",
        r"\N",
        "None",
        ".",
        "+",
        "-",
        "=A1",
        "@x",
        "'-1'",
        "'1'",
        "-1'",
        "'NA",
        "'",
    ),
    *(
        "y",
        "y_",
        "y_clean",
        "x0",
        "X",
        "posterior_0",
        "class",
        "target",
        "label",
        "index",
        "#",
        "# a",
        "sep=;",
    ),
    *("@data", "@relation r", "{1}", "a b", " a", "a ", "é", "e\u0301", "日本", "🌳", "1 2:3", "\ufeffa"),
]
PIECES = [*"'\"\\,;|\t\n\r %{}#=+-@?.:a1", "NA", "\u00a0", "\u2028"]
ROWS = 24


def awkward(rng, count):
    """Distinct names, all from the list or all made of awkward characters, or some of each."""
    names, listed = {}, rng.choice([0, 0.5, 1, 1])
    pool = WHOLE_NAMES[: rng.choice([8, len(WHOLE_NAMES), len(WHOLE_NAMES)])]
    while len(names) < count:
        pieces = [pool[rng.integers(len(pool))]]
        if rng.random() >= listed:
            pieces = [PIECES[i] for i in rng.integers(len(PIECES), size=rng.integers(1, 5))]
        names["".join(pieces)] = None
    return list(names)


def read(path, **options):
    with warnings.catch_warnings(action="ignore", category=jw.AccuracyWarning):
        return jw.read_dataset(path, **options)


def without_recipe(path, features):
    """Only the recipe beside a CSV file says that a feature which is named like a label is none."""
    if path.suffix != ".csv" or not {"y", "class", "target", "label"}.intersection(features):
        return {}
    return {"label": len(pd.read_csv(path, nrows=0).columns), "keep": range(1, len(list(features)) + 1)}


def assert_nothing_would_run(path):
    with path.open(encoding="utf-8", newline="") as text:
        for cell in (
            cell for row in csv.reader(text) for cell in row if cell.lstrip().startswith(tuple("=+-@"))
        ):
            assert np.isfinite(float(cell))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_awkward_names_of_columns_and_classes(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    for seed in range(200 if suffix == ".csv" else 40):
        rng = np.random.default_rng(seed)
        d, k = rng.integers(1, 4), rng.integers(2, 5)
        (*features, label), classes = awkward(rng, d + 1), awkward(rng, k)
        batch = {"X": rng.normal(size=(ROWS, d)), "y": np.arange(ROWS) % k}
        if rng.random() < 0.3:
            batch["posterior"] = rng.dirichlet(np.ones(k), ROWS)
        if rng.random() < 0.3:
            batch["y_clean"] = rng.permutation(batch["y"])
        write_dataset(path, [batch], class_names=classes, feature_names=features, label_name=label)
        data = read(path, **without_recipe(path, features))
        assert (data.feature_names, data.label) == (features, label), seed
        assert [data.classes[code] for code in data.codes] == [classes[code] for code in batch["y"]], seed
        assert np.array_equal(data.X, batch["X"]), seed
        if suffix == ".csv":
            assert_nothing_would_run(path)


def mixed(rng, names, values):
    def gappy(column, dtype):
        return pd.Series(column).astype(dtype).mask(np.arange(ROWS) % 7 == rng.integers(7))

    columns = [
        gappy(rng.normal(size=ROWS), float),
        gappy(rng.integers(-3, 3, ROWS), "Int64"),
        pd.Series(rng.integers(5, size=ROWS)),
        gappy(np.arange(ROWS) % 2 == 0, "boolean"),
        pd.Series(np.arange(ROWS) % 3 == 0),
        gappy(pd.Categorical.from_codes(np.arange(ROWS) % len(values), values), "category"),
        gappy(np.array(values, object)[np.arange(ROWS) % len(values)], object),
    ]
    return pd.concat(columns, axis=1).set_axis(names, axis=1)


@pytest.mark.parametrize("suffix", [".csv", ".arff", ".parquet"])
def test_frames_with_every_kind_of_column(tmp_path, suffix):
    path, y = tmp_path / f"a{suffix}", np.arange(ROWS) % 2
    for seed in range(25):
        rng = np.random.default_rng(seed)
        frame = mixed(rng, awkward(rng, 7), ["loam", "clay", *awkward(rng, 2)])
        batches = [{"X": frame.iloc[rows], "y": y[rows]} for rows in (slice(1), slice(1, None))]
        write_dataset(path, batches, class_names=2)
        data = read(
            path,
            missing="keep",
            categorical=[] if suffix == ".csv" else frame.columns[-1],
            **without_recipe(path, frame),
        )
        found = data.to_frame()
        assert data.kinds == ["number", "whole", "whole", "boolean", "boolean", "category", "category"], seed
        pd.testing.assert_frame_equal(found.iloc[:, :5], frame.iloc[:, :5], check_exact=True)
        for j in (5, 6):
            assert (
                found.iloc[:, j].astype(object).fillna(0).tolist()
                == frame.iloc[:, j].astype(object).fillna(0).tolist()
            )
        assert np.array_equal(data.y, y)
        if suffix == ".csv":
            assert_nothing_would_run(path)


def test_other_programs_read_our_frames(tmp_path):
    frame, y = mixed(np.random.default_rng(0), list("abcdefg"), ["loam", "sandy clay"]), np.arange(ROWS) % 2
    for suffix in (".csv", ".parquet"):
        write_dataset(tmp_path / f"a{suffix}", [{"X": frame, "y": y}], class_names=["ash", "elm"])
    expected = frame.assign(y=np.array(["ash", "elm"])[y]).astype({"g": "string", "y": "string"})
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "a.parquet").astype({"y": "string"}), expected)
    found = pd.read_csv(tmp_path / "a.csv", dtype=expected.dtypes.to_dict())
    pd.testing.assert_frame_equal(found, expected, rtol=1e-12)
    write_dataset(tmp_path / "a.arff", [{"X": frame[["b", "e"]], "y": y}], class_names=2)
    rows, meta = arff.loadarff(tmp_path / "a.arff")
    assert meta.types() == ["numeric", "nominal", "nominal"]
    np.testing.assert_array_equal(rows["b"], frame["b"].to_numpy(float, na_value=np.nan))


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_arrays_hold_a_frame_of_numbers_and_refuse_categories(tmp_path, suffix):
    path, y = tmp_path / f"a{suffix}", np.arange(ROWS) % 2
    frame = mixed(np.random.default_rng(0), list("abcdefg"), ["loam", "clay"])
    with pytest.raises(ValueError, match=r"cannot hold .* 'f', 'g'; write \.csv"):
        write_dataset(path, [{"X": frame, "y": y}], class_names=2)
    assert not list(tmp_path.iterdir())
    write_dataset(path, [{"X": frame.iloc[:, :5], "y": y}], class_names=2)
    data = read(path, missing="keep")
    np.testing.assert_array_equal(data.X, frame.iloc[:, :5].astype(float))
    assert data.feature_names == list("abcde")


@pytest.mark.parametrize("suffix", [".arff", ".parquet"])
def test_a_feature_named_class_stays_a_feature(tmp_path, suffix):
    frame, y = pd.DataFrame({"class": np.arange(ROWS) % 2, "age": np.arange(ROWS) / 7}), np.arange(ROWS) % 4
    write_dataset(tmp_path / f"a{suffix}", [{"X": frame, "y": y}], class_names=4, label_name="grade")
    assert read(tmp_path / f"a{suffix}").y.tolist() == y.tolist()


@pytest.mark.parametrize("header", [["soil", "shade"], ["1", "2"]])
def test_a_frame_of_categories_alone_keeps_its_header(tmp_path, header):
    frame = pd.DataFrame({"a": ["soil", "1", "x"] * 8, "b": ["shade", "no"] * 12}, dtype="category")
    batch = {"X": frame.set_axis(header, axis=1), "y": np.arange(ROWS) % 2}
    write_dataset(tmp_path / "a.csv", [batch], class_names=["ash", "elm"])
    data = read(tmp_path / "a.csv")
    assert data.feature_names == header and data.X.tolist() == frame.to_numpy().tolist()


def test_fit_then_generate_keeps_a_users_numbered_columns_and_quoted_labels(cli):
    rng = np.random.default_rng(0)
    with open("a.data", "w") as file:
        file.writelines(
            f"t{i},{rng.normal():.2f},{rng.normal() + i % 2:.2f},'{i % 2 * 2 - 1}'\n" for i in range(40)
        )
    cli.json("fit a.data --drop 1 --out problem.json")
    cli.json("generate --seed 0 --problem problem.json --samples 30 --posteriors --out b.csv")
    with pytest.warns(jw.AccuracyWarning, match="left out posterior_0, posterior_1"):
        data = jw.read_dataset("b.csv")
    assert (data.X.shape, data.feature_names, data.label, data.classes) == (
        (30, 2),
        ["2", "3"],
        "4",
        ["'-1'", "'1'"],
    )


@pytest.fixture(scope="module")
def twin():
    rng, n = np.random.default_rng(0), 200
    X = pd.DataFrame(
        {
            "class": rng.choice(["true", "false"], n),
            "zone_id": pd.Categorical(rng.choice([1, 2, 9], n)),
            "code": rng.choice(["00501", "1,5", "NA", "None", "2020-03-27", "5%", None], n),
            "day": rng.choice(["2020-03-27", "2020-03-28"], n),
            "seen": (pd.Timestamp("2020-01-01") + pd.Series(pd.to_timedelta(rng.integers(900, size=n), "D"))),
            "wait": pd.to_timedelta(rng.integers(10**5, size=n), "s"),
            "size": rng.normal(size=n).astype(np.float32),
        }
    )
    X.loc[::5, ["seen", "size"]] = None
    with warnings.catch_warnings(action="ignore", category=jw.AccuracyWarning):
        return jw.Problem.fit(X, (X["class"] == "true") ^ (rng.random(n) < 0.2))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".csv", ".arff", ".parquet"])
@pytest.mark.parametrize("n", [8, 100])
def test_a_twins_file_reads_back_with_no_options(twin, tmp_path, suffix, n):
    jw.generate(twin, n, path := tmp_path / f"a{suffix}", seed=0)
    (X, y), data = twin.sample(n, seed=0), jw.read_dataset(path)
    made, found = (frame.astype(object).where(frame.notna(), None) for frame in (X, data.to_frame()))
    assert found.to_dict() == made.to_dict()
    assert data.y.dtype == bool and np.array_equal(data.y, y)
    for rows in (data.to_frame(), data.X):
        assert np.array_equal(twin.posterior(rows), twin.posterior(X))


@pytest.mark.parametrize("classes", [[False, True], [3, 7], [0.0, 1.0], ["1", "0"], ["NA", "é"]])
def test_every_format_holds_the_labels_themselves(tmp_path, classes):
    problem = jw.Problem(2, lam=2)
    problem = jw.Problem(replace(problem.definition, names=Names(["a"], classes, "kind")))
    truth = problem.sample(20, seed=0)[1].tolist()
    for suffix in SUFFIXES:
        jw.generate(problem, 20, tmp_path / f"a{suffix}", seed=0)
        assert repr(jw.read_dataset(tmp_path / f"a{suffix}").y.tolist()) == repr(truth), suffix
    for y in (np.load(tmp_path / "a.npz")["y"], pd.read_parquet(tmp_path / "a.parquet")["kind"]):
        assert repr(y.tolist()) == repr(truth)


def test_an_archive_with_the_places_of_its_classes(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.array([[0.5], [1.5]], ">f8"), y=[1, 0], class_names=["1", "0"])
    assert jw.read_dataset(tmp_path / "a.npz").y.tolist() == [0, 1]
