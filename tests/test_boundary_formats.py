"""Each format that the reader takes, written by its own library or by hand, against the numbers put in."""

import gzip
import io
import re
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

import jaxwgks as jw
from jaxwgks.base import memory
from jaxwgks.io import cells

X = [[1.5, 20], [-2.25, 0], [0, 20], [4.5, 1234.5]]
Y = ["u", "v", "u", "v"]
FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(kind=Y)
CSV = FRAME.to_csv(index=False)
ARFF = "@relation r\n@attribute a real\n@attribute b numeric\n@attribute kind {u,v}\n@data\n"
ROWS = CSV.partition("\n")[2]
KEEL = (
    "@relation r\n@attribute a real [-3.0, 5.0]\n@attribute kind {u, v}\n@attribute b real[0,2000]\n"
    "@inputs a, b\n@outputs kind\n@data\n1.5, u, 20\n-2.25, v, 0\n0, u, 20\n4.5, v, 1234.5\n"
)


@pytest.fixture
def read(tmp_path):
    def run(contents, name="a.txt", **options):
        (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return jw.read_dataset(tmp_path / name, **options)

    return run


def written(write, **options):
    buffer = io.BytesIO()
    write(buffer, **options)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    return written(book.save)


TABLE = [list(FRAME), *FRAME.to_numpy().tolist()]


def assert_is_the_sample(data, y=Y):
    assert (data.X.tolist(), data.y.tolist()) == (X, y)


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_string(index=False),
        FRAME.to_string(index=False, header=False),
        ROWS.replace(",", " \t "),
        ROWS.replace(",", "\t").replace("\t20", "\t\t20"),
        (ROWS * 60).replace(",", "\t") + "1.5\t\t20\tu\n",
        FRAME.to_csv(sep=" ", index=False, quoting=2),
        FRAME.to_csv(sep=" ", index=False, decimal=","),
        FRAME.to_csv(sep=" ", index=False, header=False, decimal=","),
        CSV.replace(",", " ").replace("\n", " \r\n"),
    ],
)
def test_runs_of_spaces_and_tabs(read, text):
    data = read(text)
    assert data.X.tolist() == (X * 61)[: len(data.X)] and data.y.tolist() == (Y * 61)[: len(data.X)]
    assert len(data.X) == text.count("u") + text.count("v")


def test_a_gap_between_tabs_is_a_missing_value(read):
    with pytest.raises(ValueError, match="line 6, column 'b' is missing"):
        read((CSV + "7,,u\n").replace(",", "\t"))


@pytest.mark.parametrize("options", [{}, {"header": "a b kind"}, {"header": "a,b,kind", "delimiter": ","}])
def test_savetxt(read, options):
    data = read(written(np.savetxt, X=np.column_stack([X, [0, 12, 0, 12]]), **options))
    assert_is_the_sample(data, [0, 12, 0, 12])
    assert data.feature_names == (["a", "b"] if options else ["1", "2"])


@pytest.mark.parametrize("sep", " \t,")
@pytest.mark.parametrize("rows", [["1", "2", "3", "4"], ["New York", "Rome", "Oslo", "Bonn"]])
def test_r_row_names_are_left_out_aloud(read, sep, rows):
    with pytest.warns(jw.AccuracyWarning, match="left out column 'row names'"):
        data = read(FRAME.set_axis(rows).to_csv(sep=sep, quoting=2, index_label=False))
    assert_is_the_sample(data)
    assert (data.feature_names, data.label, data.left_out) == (["a", "b"], "kind", ["row names"])


def test_a_trailing_separator_does_not_make_row_names(read):
    data = read("a,b,kind\n3,1.5,u,\n1,2.5,v,\n2,3.5,u,\n")
    assert (data.X.tolist(), data.feature_names) == ([[3, 1.5], [1, 2.5], [2, 3.5]], ["a", "b"])


@pytest.mark.parametrize("labels", [["a;b", "c;d"], ["a|b", "c|d"], ["1;2", "3;4"], ["a\tb", "c d"]])
@pytest.mark.parametrize("quoting", [0, 1, 2])
def test_other_separators_in_the_labels_of_a_comma_file(read, labels, quoting):
    for header in (True, False):
        text = FRAME.assign(kind=labels * 2).to_csv(index=False, quoting=quoting, header=header)
        assert_is_the_sample(read(text), labels * 2)


@pytest.mark.parametrize(
    "rows",
    [
        ROWS.replace(",", "\t"),
        ROWS.replace(",", "  "),
        ROWS.replace("\n", ",{1}\n"),
        ROWS.replace("\n", " {1.0} % a comment\n"),
        "{0 1.5, 1 20}\n{0 -2.25, 2 v}\n{1 20, 2 'u'}, {1}\n4.5,1234.5,v\n",
    ],
)
def test_arff_rows(read, rows):
    assert_is_the_sample(read(ARFF + rows, "a.arff"))


def test_arff_weights_are_ignored_aloud(read):
    with pytest.warns(jw.AccuracyWarning, match="weights, of which 2 are not 1"):
        assert_is_the_sample(read(ARFF + ROWS.replace("u", "u {2}"), "a.arff"))


@pytest.mark.parametrize(("spelt", "label"), [("NA", "NA"), ("'?'", "?"), ("'x, {2}'", "x, {2}")])
def test_a_declared_value_is_taken_at_its_word(read, spelt, label):
    text = ARFF.replace("{u,", f"{{{spelt},") + ROWS.replace("u", spelt)
    assert_is_the_sample(read(text, "a.arff"), [label, "v"] * 2)


def test_declared_numbers_stay_distinct_classes(read):
    text = ARFF.replace("{u,v}", "{1,1.0}") + ROWS.replace("u", "1").replace("v", "1.0")
    assert_is_the_sample(read(text, "a.arff"), ["1", "1.0"] * 2)


def test_keel(read):
    assert_is_the_sample(read(KEEL, "a.dat"))
    with pytest.warns(jw.AccuracyWarning, match="dropped 1 rows"):
        assert_is_the_sample(read(KEEL + "<null>, u, 3\n", "a.dat", drop_missing=True))
    with pytest.warns(jw.AccuracyWarning, match="left out column 'b', as @inputs"):
        assert read(KEEL.replace("a, b", "a"), "a.dat").feature_names == ["a"]


@pytest.mark.parametrize("name", ["a.libsvm", "a1a"])
@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm(read, name, zero_based):
    y = [-1, 1, -1, 1]
    text = written(lambda file: dump_svmlight_file(X, y, file, zero_based=zero_based, comment="c"))
    assert_is_the_sample(read(text, name), y)


def test_workbooks(read):
    assert_is_the_sample(read(written(FRAME.to_excel, index=False), "a.xlsx"))
    assert_is_the_sample(read(workbook(data=[[], *([None, *row] for row in TABLE[1:])]), "a.xlsx"))
    two = workbook(first=TABLE, second=[TABLE[0], *TABLE[:0:-1]])
    with pytest.warns(jw.AccuracyWarning, match="only the sheet 'first'.*first, second"):
        assert_is_the_sample(read(two, "a.xlsx"))
    assert read(two, "a.xlsx", sheet="second").X.tolist() == X[::-1]


def test_gzip_around_each_kind_of_reader(read):
    for name, contents in {
        "a.csv.gz": CSV.encode(),
        "a.gz": KEEL.encode(),
        "a.xlsx.gz": workbook(data=TABLE),
        "a.parquet.gz": written(FRAME.to_parquet),
        "a.npz.gz": written(np.savez, X=X, y=Y),
    }.items():
        assert_is_the_sample(read(gzip.compress(contents), name))


def test_what_unpacks_too_far_is_refused(read, monkeypatch):
    monkeypatch.setattr(cells, "MAX_UNPACKED", 1000)
    for name, contents in {"a.gz": gzip.compress(ROWS.encode() * 100), "a.xlsx": workbook(a=TABLE)}.items():
        with pytest.raises(ValueError, match="unpacks to over"):
            read(contents, name)


def test_a_sparse_file_too_large_when_dense_is_refused(read):
    with pytest.raises(ValueError, match=r"2,000,000,000 columns would need .* GB"):
        read("1 1:1 2000000000:1\n0 1:2\n" * 5000)


def test_a_parquet_index_is_reported_and_can_be_the_label(read):
    contents = written(FRAME.assign(c=[0, 1, 1, 0]).set_index("kind").to_parquet)
    with pytest.warns(jw.AccuracyWarning, match="left out column 'kind', as pandas stored it as the index"):
        assert read(contents, "a.parquet").left_out == ["kind"]
    assert_is_the_sample(read(contents, "a.parquet", label="kind", drop="c"))


def test_nullable_parquet_columns(read):
    frame = pd.DataFrame({"a": [True, False, None], "b": [1, 2, 3], "kind": [True, False, True]})
    with pytest.warns(jw.AccuracyWarning, match="dropped 1 rows.*rows 3"):
        data = read(written(frame.convert_dtypes().to_parquet), "a.parquet", drop_missing=True)
    assert (data.X.tolist(), data.y.tolist()) == ([[1, 1], [0, 2]], ["True", "False"])


def zipped(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a.csv", CSV)


REFUSED = {
    "line 10 is not a declared value of 'kind'": (ARFF + ROWS + "1,2,w\n", "a.arff", {}),
    "line 6 has 2 values for 3": (ARFF + "1,u\n", "a.arff", {}),
    "line 6 should be .index value": (ARFF + "{3 1}\n", "a.arff", {}),
    "line 12, column 'a' is missing": (KEEL + "<null>, u, 3\n", "a.dat", {}),
    "outputs kind, b; choose one": (KEEL.replace("@outputs kind", "@outputs kind, b"), "a.dat", {}),
    "'c', which is no attribute": (KEEL.replace("a, b", "a, c"), "a.dat", {}),
    "each line of LIBSVM": ("1,2 1:1 2:1\n0 1:2\n", "a.txt", {}),
    "row 6, column 'a' is missing.*formulas in A6 have no saved value": (
        workbook(a=[*TABLE, ["=1+1", 2, "u"]]),
        "a.xlsx",
        {},
    ),
    "fewer than two rows.*sheet= chooses among a, b": (workbook(a=[["Notes"]], b=TABLE), "a.xlsx", {}),
    "no sheet 'b'": (workbook(a=TABLE), "a.xlsx", {"sheet": "b"}),
    "not an Excel workbook": (written(zipped), "a.xlsx", {}),
    "only an Excel workbook has sheets": (CSV, "a.csv", {"sheet": "a"}),
    "cannot be unpacked": (gzip.compress(CSV.encode())[:-9], "a.gz", {}),
    "packed twice": (gzip.compress(gzip.compress(CSV.encode())), "a.csv.gz", {}),
    "a Parquet file": (written(FRAME.to_parquet), "a.pq", {}),
    "a single NumPy array": (written(np.save, arr=X), "a.npy", {}),
    "it is binary": (bytes(range(256)), "a.csv", {}),
    "decimal must be": (CSV, "a.csv", {"decimal": ";"}),
    "drop_missing must be True or False": (CSV, "a.csv", {"drop_missing": "no"}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_true_cause(read, cause):
    contents, name, options = REFUSED[cause]
    with pytest.raises(ValueError, match=cause):
        read(contents, name, **options)


def test_the_decimal_mark_applies_only_to_text_in_a_workbook(read):
    rows = [["a", "kind"], [1.234, "u"], ["3,456", "v"], [2.125, "u"], ["1.234", "v"]]
    assert read(workbook(a=rows), "a.xlsx", decimal=",").X.ravel().tolist() == [1.234, 3.456, 2.125, 1234]
    long = [rows[0], *([i / 8, "uv"[i % 2]] for i in range(40)), ["0,5", "u"]]
    assert read(workbook(a=long), "a.xlsx").X.ravel().tolist() == [*(i / 8 for i in range(40)), 0.5]


def test_text_that_has_a_type_is_no_gap(read):
    y = ["NA", "EU", "NA", "EU"]
    for name, contents in {
        "a.parquet": written(FRAME.assign(kind=y).to_parquet),
        "a.xlsx": written(FRAME.assign(kind=y).to_excel, index=False),
        "a.npz": written(np.savez, X=X, y=y),
        "a.mat": written(lambda file: savemat(file, {"X": X, "y": y})),
    }.items():
        assert_is_the_sample(read(contents, name, drop_missing=True), y)
    with pytest.warns(jw.AccuracyWarning, match="dropped 2 rows"):
        rows = [*TABLE, ["NA", 2, "u"], [1, 2, "#N/A"]]
        assert_is_the_sample(read(workbook(a=rows), "a.xlsx", drop_missing=True))
    with pytest.warns(jw.AccuracyWarning, match=r"'kind', '\?' is a value"):
        assert read(workbook(a=[*TABLE, [1, 2, "?"]]), "a.xlsx").classes == ["?", "u", "v"]


def test_parquet_decimals_and_coded_categories(read):
    frame = FRAME.assign(a=[Decimal("1.234"), Decimal(2)] * 2, b=pd.Categorical([5, 7, 9, 5]))
    with pytest.warns(jw.AccuracyWarning, match="declares 'b' nominal"):
        data = read(written(frame.to_parquet), "a.parquet", decimal=",")
    assert data.X.tolist() == [[1.234, 5], [2, 7], [1.234, 9], [2, 5]] and data.categorical == [1]


def test_a_hidden_first_sheet_is_passed_over(read):
    book = openpyxl.load_workbook(io.BytesIO(workbook(old=[TABLE[0], *TABLE[:0:-1]], data=TABLE)))
    book["old"].sheet_state, book.active = "hidden", 1
    with pytest.warns(jw.AccuracyWarning, match="only the sheet 'data'"):
        assert_is_the_sample(read(written(book.save), "a.xlsx"))


def test_a_stale_name_in_keels_inputs(read):
    with pytest.warns(jw.AccuracyWarning, match="ignored 'plot' in @inputs"):
        assert_is_the_sample(read(KEEL.replace("a, b", "plot, a, b"), "a.dat"))


def test_no_break_spaces(read):
    data = read(CSV.replace(",", "\u00a0", 2).replace(",", " "))
    assert_is_the_sample(data)
    assert data.feature_names == ["a", "b"]
    assert read(CSV.replace(",", " ").replace("u", "New\u00a0York")).classes == ["New\u00a0York", "v"]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("mark", ";|")
def test_a_comma_file_whose_labels_end_in_a_number_after_another_separator(read, mark, header):
    y = [f"ash{mark}2", f"elm{mark}1"] * 2
    assert_is_the_sample(read(FRAME.assign(kind=y).to_csv(index=False, header=header)), y)
    y = ["ash, 2", "elm, 1"] * 2
    assert_is_the_sample(read(FRAME.assign(kind=y).to_csv(index=False, header=header, sep=mark)), y)


def repacked(contents, change):
    """A workbook with `change(name, bytes)` applied to each of its parts."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(contents)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "damage",
    [
        (rb"<sheet .*?/>", b""),
        (rb't="(inlineStr|s)">.*?</c>', b't="s"><v>99</v></c>'),
        (rb'sheetId="1"', b'sheetId="one"'),
        (rb"<row ", b"<row <"),
        (rb'<row r="5"', b'<row r="2000000000"'),
    ],
)
def test_a_damaged_workbook(read, damage):
    with pytest.raises(ValueError, match="damaged, or not an Excel workbook"):
        read(repacked(workbook(a=TABLE), lambda _, part: re.sub(*damage, part)), "a.xlsx")


LIMITS = {
    "40,000,000 columns would need": ("a.libsvm", lambda: "1 1:1 40000000:1\n0 1:2\n"),
    "rows of 20,000 columns would need": (
        "a.arff",
        lambda: (
            "@relation r\n"
            + "".join(f"@attribute a{j} real\n" for j in range(20_000))
            + "@data\n"
            + "{0 1}\n" * 10**5
        ),
    ),
    "line 1 is over": ("a.csv.gz", lambda: gzip.compress(b"0," * 2**20) * 33),
    "columns would need": ("a.csv", lambda: "0," * 10**7 + "0\n"),
    "2,000,000 rows of 10 columns would need": ("a.csv", lambda: "9,2,3,4,5,6,7,8,9,u\n" * (2 * 10**6)),
}


@pytest.mark.parametrize("cause", LIMITS)
def test_what_cannot_fit_is_refused_before_it_is_read(read, monkeypatch, cause):
    monkeypatch.setattr(memory, "available", lambda: (4e8, "the cap"))
    name, contents = LIMITS[cause]
    with pytest.raises(ValueError, match=cause):
        read(contents(), name)
