"""Users' files, and the commands that read and write them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

import jaxwgks as jw
from jaxwgks.io.datasets import write_dataset

SUFFIXES = (".csv", ".npz", ".parquet", ".arff", ".mat")
X = [[1.5, 20], [-2.25, 10], [3e-3, 20], [4.5, 1234.5]]
HEADER = "a,b,kind\n"
BODY = "1.5,20,u\n-2.25,10,v\n3e-3,20,u\n4.5,1234.5,v\n"
CLEAN = HEADER + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
ARFF = "% c\n@RELATION r\n@attribute 'a 1' real\n@ATTRIBUTE\tb numeric\n@attribute kind{u,v}\n@DATA\n"


@pytest.fixture
def read(tmp_path):
    def run(text, suffix=".csv", **options):
        path = tmp_path / f"a{suffix}"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return jw.read_dataset(path, **options)

    return run


def assert_is_the_sample(data):
    assert (data.X.tolist(), data.y.tolist(), data.classes) == (X, list("uvuv"), ["u", "v"])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        BODY,
        GERMAN,
        GERMAN.partition("\n")[2],
        GERMAN.replace(";", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        "\ufeff" + BODY.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n,,\n\n"),
        "".join(f",{line},,\n" for line in CLEAN.split()),
        "".join('"' + line.replace(";", '","') + '"\n' for line in GERMAN.split()),
        "0,1,kind\n" + BODY,
    ],
)
def test_forms_of_one_csv(read, text):
    assert_is_the_sample(read(text))


@pytest.mark.parametrize(
    "text", ["Survey\n" + BODY, "Survey,,\n\n" + CLEAN, "Survey, May\n" + CLEAN, "sep=;\n" + GERMAN]
)
def test_a_title_is_skipped_aloud(read, text):
    with pytest.warns(jw.AccuracyWarning, match="skipped line 1 as a title"):
        assert_is_the_sample(read(text))


def test_options_settle_what_is_ambiguous(read):
    assert_is_the_sample(read(GERMAN.replace("1234", "1.234"), decimal=","))
    assert_is_the_sample(read("400,410,kind\n" + BODY, header=True))
    assert len(read("400,410,kind\n" + BODY, header=False).X) == 5
    assert [read("1,234\tu\n5\tv\n", decimal=mark).X[0, 0] for mark in ".,"] == [1234, 1.234]
    assert_is_the_sample(read(ARFF + BODY.replace("u", "'u' % c").replace("v", '"v"'), ".arff"))
    data = read("kind,note,a\n1,x,5\n1.0,y,6\n10,z,7\n2,z,8\n", label="1", drop=["note"])
    assert (data.classes, data.y.tolist(), data.label) == (["1", "2", "10"], [1, 1, 10, 2], "kind")
    assert (data.feature_names, data.left_out) == (["a"], ["note"])
    assert read("a,kind\n5,1.1\n6,1.10\n").classes == ["1.1", "1.10"]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (CLEAN + "\n1,,u\n", {}, "line 7, column 'b' is missing.*drop_missing=True"),
        (CLEAN + "1,2,?\n", {}, "line 6, column 'kind' is missing"),
        ("?,?,u\n" + BODY, {}, "line 1, column '1' is missing"),
        (CLEAN + "1,1_0,u\n", {}, "'1_0' in line 6, column 'b' is not a number"),
        (CLEAN + "1,u\n", {"drop_missing": True}, "line 6 has 2 values"),
        ("1,2,u,4\n" + BODY, {}, "line 1 has 4 values"),
        (HEADER + BODY * 100 + "1,2,u,4\n", {}, "line 402 has 4 values"),
        (CLEAN + '1,2,"u\n' + BODY, {}, "line 6 has a stray or unclosed quote"),
        (CLEAN.replace("v", "u"), {}, "'kind' holds the single class 'u'"),
        (CLEAN + "1,x,u\n", {}, "'x' in line 6, column 'b' is not a number.*drop="),
        (CLEAN, {"label": "c"}, "no column 'c'.*a, b, kind"),
        (CLEAN, {"label": "a", "drop": ["1"]}, "both the label and dropped"),
        (CLEAN, {"drop": ["a", "b"]}, "no column is left"),
        ("a,a,kind\n" + BODY, {"drop": ["a"]}, "2 columns are called"),
        ("1.5,oops,u\n" + BODY, {}, "line 1 could be a header or data"),
        ("400,410,kind\n" + BODY * 2, {}, "label 'kind' of line 1.*header=True"),
        ("1,234\tu\n5\tv\n", {}, "decimals or thousands"),
        ("1.234;u\n5;v\n", {}, "decimals or thousands"),
        (GERMAN + "1.234;5;u\n", {}, "both .*decimal="),
        (GERMAN, {"decimal": "."}, "'1,5' in line 2"),
        (CLEAN.encode("utf-16-le"), {}, "null characters.*encoding="),
        (CLEAN.replace(",", ":"), {}, "one column"),
        ("", {}, "empty"),
        (ARFF + "1,?,u\n" + BODY, {"suffix": ".arff"}, "line 7, column 'b' is missing"),
        *((CLEAN, {"suffix": suffix}, "cannot read") for suffix in SUFFIXES[1:]),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(text, **options)


def test_warnings(read):
    with pytest.warns(jw.AccuracyWarning, match="dropped 2 rows.*lines 6, 7"):
        assert_is_the_sample(read(CLEAN + "1,NA,w\n1,2,\n", drop_missing=True))
    with pytest.warns(jw.AccuracyWarning, match="'U.', 'u' of column 'kind' look alike"):
        read(CLEAN + "1,2,U.\n")
    with pytest.warns(jw.AccuracyWarning, match="only one row has the label 'uu'"):
        read(HEADER + BODY * 10 + "1,2,uu\n")
    with pytest.warns(jw.AccuracyWarning, match="'row' looks like a row number"):
        read(load_wine(as_frame=True).frame.sample(frac=1, random_state=0).to_csv(index_label="row"))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_our_own_files_read_back_without_their_answers(tmp_path, suffix):
    rng, path = np.random.default_rng(0), tmp_path / f"a{suffix}"
    names, y = ['a,"b"', "it's 5%", "é\\"], np.arange(30) % 3
    batch = {"X": rng.random((30, 2)), "y": y, "y_clean": y[::-1], "posterior": rng.random((30, 3))}
    write_dataset(path, [batch], class_names=names)
    with pytest.warns(jw.AccuracyWarning, match="left out posterior_0, posterior_1, posterior_2, y_clean"):
        data = jw.read_dataset(path)
    assert np.array_equal(data.X, batch["X"]) and np.array_equal(data.codes, y) and data.classes == names
    with pytest.warns(jw.AccuracyWarning, match="posterior_2, y:"):
        assert jw.read_dataset(path, label="y_clean").feature_names == ["x0", "x1"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_generate_then_measure(cli, suffix):
    made = cli.json(
        f"boundary generate --samples 101 --features 4 --length 0.3 --k 3 --seed 5 --out a{suffix}"
    )
    found = cli.json(f"boundary measure a{suffix}")
    assert made["cross_edges"] == found["cross_edges"] == 30
    assert (found["label"], found["n_samples"], found["features"]) == ("y", 101, ["x0", "x1", "x2", "x3"])
    X, y = jw.make_boundary(101, n_features=4, boundary_length=0.3, n_classes=3, random_state=5)
    data = jw.read_dataset(f"a{suffix}")
    assert np.array_equal(data.X, X) and np.array_equal(data.y, y)


def test_twins_of_a_file(cli):
    frame = load_wine(as_frame=True).frame
    frame["target"] = np.array(["=red", "rosé", "white"])[frame["target"]]
    frame.to_csv("wine.csv", sep=";", decimal=",")
    real = cli.json("boundary measure wine.csv --drop 1 --scale minmax")
    paths = cli.json("boundary twin wine.csv --drop 1 --count 2 --out twin.csv")["out"]
    assert paths == ["twin-1.csv", "twin-2.csv"] and len({Path(path).read_bytes() for path in paths}) == 2
    for path in paths:
        assert cli.json(f"boundary measure {path} --scale minmax")["cross_edges"] == real["cross_edges"]
        assert pd.read_csv(path)["y"].value_counts().to_dict() == {"'=red": 59, "rosé": 71, "white": 48}
    status, out, err = cli("boundary measure wine.csv")
    assert status == 0 and "(13 in all)" in out and "left out column 'unnamed-1'" in err
    cli.refuses("boundary twin wine.csv --out wine.csv", "would replace")
    cli.refuses("boundary measure wine.csv --drop 1 --plot a.png", "needs 2 features")
    cli.refuses("boundary measure none.csv", "No such file")
    cli.refuses("boundary generate --seed 0 --samples 9 --features 2 --length 0.5 --out a.txt", "end it in")


def test_the_plot_shows_the_counted_edges(cli):
    cli.json("boundary generate --seed 0 --samples 41 --features 2 --length 0.25 --out a.csv --plot a.png")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    data = jw.read_dataset("a.csv")
    figure = jw.plots.plot_tree(data.X, np.array(["$\\a$", "b"])[data.y], "a.svg")
    assert [len(lines.get_segments()) for lines in figure.axes[0].collections[:2]] == [30, 10]


def test_a_legend_keeps_a_class_whose_name_starts_with_an_underscore():
    figure = jw.plots.plot_data(X, ["_other", "elm"] * 2)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_other", "elm"]


def test_a_report_is_whole_under_an_ascii_locale(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN.replace("u", "chêne"), "utf-8")
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    line = [sys.executable, "-m", "jaxwgks", "boundary", "measure", tmp_path / "a.csv"]
    out = subprocess.run(line, cwd=Path(__file__).parents[1], env=env, capture_output=True, check=True).stdout
    assert rb"ch\xeane, v" in out and b"device" in out
