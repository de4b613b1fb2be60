"""A cell means what it meant to the person who saved it, or else the file is refused with the cause."""

import bz2
import datetime
import gzip
import io
import json
import lzma
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from sklearn.datasets import dump_svmlight_file

import jaxwgks as jw
from jaxwgks.io import cells, documents

N = 12
HEIGHTS, KINDS = [i / 4 + 0.125 for i in range(N)], ["épicéa", "mélèze"] * (N // 2)
FRAME = pd.DataFrame({"höhe (€)": HEIGHTS, "kind": KINDS})
CSV = FRAME.to_csv(index=False)
STORED = Path(__file__).parent / "stored"


@pytest.fixture
def read(tmp_path):
    def run(contents, name="a.csv", **options):
        if isinstance(contents, pd.DataFrame):
            getattr(contents, "to_excel" if name.endswith("xlsx") else "to_parquet")(
                tmp_path / name, index=False
            )
        else:
            (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return jw.read_dataset(tmp_path / name, **options)

    return run


@pytest.fixture
def column(read):
    """Reads these cells, repeated, as the first column of a CSV file, and returns one round of its values."""

    def run(*cells, sep=",", **options):
        frame = FRAME.assign(extra=np.resize(cells, N))[["extra", *FRAME]]
        frame["höhe (€)"] = np.arange(N) % 5
        found = read(frame.to_csv(index=False, sep=sep), **{"missing": "keep", **options}).to_frame()["extra"]
        return [None if pd.isna(value) else value for value in found.tolist()[: len(cells)]]

    return run


def assert_is_the_frame(data):
    assert (data.feature_names, data.X.ravel().tolist(), data.y.tolist()) == (["höhe (€)"], HEIGHTS, KINDS)


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return buffer.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_neither_encoding_nor_packing_matters(read, encoding):
    contents = CSV.encode(encoding)
    for name, packed in {
        "a.csv": contents,
        "a.CSV.GZ": gzip.compress(contents),
        "unpacked on the way.csv.gz": contents,
        "a.csv.bz2": bz2.compress(contents),
        "a[1].xz": lzma.compress(contents),
        "a.zip": zipped(**{"d/": "", "d/a.csv": contents, "__MACOSX/d/._a.csv": "x"}),
    }.items():
        assert_is_the_frame(read(packed, name))


def test_other_encodings_and_archives(read, cli):
    russian = "рост,вид\n1.5,ель\n2.5,дуб\n"
    for encoding in ("cp1251", "utf-16-le"):
        assert read(russian.encode(encoding), encoding=encoding).classes == ["дуб", "ель"]
    assert cli.json("boundary measure a.csv --encoding utf-16-le")["label"] == "вид"
    cli.refuses("boundary measure a.csv", "with --encoding")
    cli.refuses("boundary measure a.csv --encoding klingon", "correct --encoding")
    assert_is_the_frame(read(zipped(**{"b.parquet": FRAME.to_parquet()}), "a.zip"))
    with pytest.raises(ValueError, match=r"holds train\.csv, test\.csv"):
        read(zipped(**{"train.csv": CSV, "test.csv": CSV}), "a.zip")


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress, lambda contents: zipped(a=contents)])
def test_every_packing_has_the_limit(read, monkeypatch, pack):
    monkeypatch.setattr(cells, "MAX_UNPACKED", len(CSV))
    with pytest.raises(ValueError, match="unpacks to over"):
        read(pack(CSV.encode() * 2))


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx"])
@pytest.mark.parametrize(
    "codes", [["250.1", "250.10", "401.9"], ["00501", "501", "7"], ["true", "NA", "1,5"]]
)
def test_text_stays_text_where_a_format_has_types(read, name, codes):
    for dtype in (object, "category"):
        frame = FRAME.assign(code=pd.Series(codes * 4, dtype=dtype))[["code", *FRAME]]
        assert read(frame, name).X[:, 0].tolist() == codes * 4


def test_codes_that_a_sheet_or_r_saved_as_text(read):
    frame = FRAME.assign(code=[250.1, "250.10", 401.9] * 4)[["code", *FRAME]]
    for data in (read(frame, "a.xlsx"), read(frame.astype({"code": str}).to_csv(index=False, quoting=2))):
        assert data.X[:, 0].tolist() == ["250.1", "250.10", "401.9"] * 4
    assert_is_the_frame(read(FRAME.astype(str), "a.xlsx"))  # Numbers that never repeat are no categories.
    assert_is_the_frame(read(FRAME.astype(str).replace(r"\.", ",", regex=True), "a.xlsx", decimal=","))
    with pytest.warns(jw.AccuracyWarning, match="'n' holds numbers that were saved as text"):
        assert read(FRAME.assign(n=list("123") * 4), "a.xlsx", label="kind").categorical == [1]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["00501", "02134", "10001", "501"], ["00501", "02134", "10001", "501"]),
        (["10001", "02134", "K1A 0B1", "-"], ["10001", "02134", "K1A 0B1", "-"]),
        (["250.1", "250.10", "038.9", "486"], ["250.1", "250.10", "038.9", "486"]),
        (["12345678901234567891", "12345678901234567892"], ["12345678901234567891", "12345678901234567892"]),
        (["05.3", "12.1", "00.5"], [5.3, 12.1, 0.5]),
        (["1.5", "-", ".", "None", r"\N", "2"], [1.5, None, None, None, None, 2]),
        (["None", "mild", "-", r"\N"], ["None", "mild", "-", None]),
        (["7%", "−12.5 %", "0"], [0.07, -0.125, 0]),
        (["−1.5", "2e−3", "８．５"], [-1.5, 0.002, 8.5]),
        (["1,234.5", "2,000", "3"], [1234.5, 2000, 3]),
        (["1\u202f234,5", "2,25"], [1234.5, 2.25]),
        (["TRUE", "false", "None"], [True, False, None]),
        (["40-47-84", "60-83-71"], ["40-47-84", "60-83-71"]),
    ],
)
def test_the_meaning_of_cells(column, cells, values):
    assert column(*cells) == column(*cells, sep="\t") == values


def test_na_values_replaces_the_list(column, read, cli):
    with pytest.raises(
        ValueError, match=r"line 2, column 'extra' is missing.*If 'NA' is a value.*na_values="
    ):
        column("NA", "EU", "AS", missing=None)
    assert cli.json("boundary measure a.csv --na-values= --quiet")["categorical"] == ["extra"]
    cli.refuses("boundary measure a.csv", "with --na-values")
    assert column("NA", "EU", "", na_values=[]) == ["NA", "EU", None]
    assert column("-999.0", "n.d.", "2.5", na_values=[-999, "n.d."]) == [None, None, 2.5]
    with pytest.raises(ValueError, match="'-' in line 3, column 'extra' is not a number"):
        column("1", "-", "2", na_values="NA")
    stored = FRAME.assign(a=[-999, 1, 2] * 4, b=["?", "u", "v"] * 4)[["a", "b", "kind"]]
    found = read(stored, "a.parquet", na_values=["?", -999], missing="keep").to_frame()
    assert found.isna().to_numpy().tolist() == [[True] * 2, [False] * 2, [False] * 2] * 4


def test_a_gap_is_no_class_in_silence(read):
    for labels in (["u", "v", r"\N"], ["0", "1", "-"]):
        with pytest.raises(ValueError, match="line 4, column 'kind' is missing"):
            read(FRAME.assign(kind=labels * 4).to_csv(index=False))
    with pytest.warns(jw.AccuracyWarning, match="N' is a value; list it in na_values="):
        read(FRAME.assign(kind=["u", "v", r"\N"] * 4), "a.parquet")
    assert read(FRAME.assign(kind=["+", "-", "None"] * 4).to_csv(index=False)).classes == ["+", "-", "None"]


TIMES = [datetime.datetime(2020, 3, 27, 15, 4), datetime.datetime(2021, 11, 2, 0, 30)]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y"),
        *("%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y", "%d%b%Y:%H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f"),
        *("%Y-%m-%d %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y, %H:%M"),
    ],
)
def test_dates_in_their_usual_spellings(column, form):
    truth = TIMES if "%M" in form else [time.replace(hour=0, minute=0) for time in TIMES]
    assert column(*(time.strftime(form) for time in TIMES), "", "-") == [*truth, None, None]


def test_zones_durations_and_far_dates(column):
    noon = datetime.datetime(2020, 3, 27, 12, tzinfo=datetime.UTC)
    assert column("2020-03-27 13:00:00+01", "2020-03-27T12:00:00Z", "2020-03-27 07:00 -0500") == [noon] * 3
    assert [day.year for day in column("9999-12-31", "1600-01-01")] == [9999, 1600]
    hours = [datetime.timedelta(hours=h) for h in (26, -1, 13.5, 0.25)]
    assert column("1 day, 2:00:00", "-1 days +23:00:00", "1:30 PM", "00:15:00") == hours


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2020", "03/04/2020"], "'01/02/2020' in column 'extra' may be 2020-02-01 or 2020-01-02"),
        (["20/03/27", "21/03/01"], "may be 2027-03-20 or 2020-03-27"),
        (["3/27/45", "3/27/99"], "century in doubt"),
        (["27/03/2020", "28/03/2020", "03/29/2020"], "'03/29/2020' in line 4, column 'extra' is not a date"),
        (["2020-03-01", "2020-04-01", "13/03/2020", "14/03/2020"], "'13/03/2020' in line 4"),
        (["2020-03-27", "2020-03-28", "soon"], "'soon' in line 4"),
        (["2020-03-27 10:00Z", "2020-03-27 10:00"], "unusable time"),
        (["2020-03-27 10:00 CET", "2020-03-29 10:00 CEST"], "unusable time"),
        (["50%", "60"], "'60' in line 3, column 'extra' lacks the per cent sign"),
    ],
)
def test_cells_that_could_mean_two_things_are_refused(column, cells, cause):
    with pytest.raises(ValueError, match=cause):
        column(*cells)
    assert column(*cells, categorical="extra") == cells


def test_dates_are_the_same_in_every_format_and_are_measured_in_days(read):
    days = np.random.default_rng(0).permutation(N) ** 2
    frame = FRAME.assign(seen=pd.Timestamp("2020-03-13") + pd.to_timedelta(days, "D"))[["seen", *FRAME]]
    truth = jw.measure_boundary(frame[list(frame)[:2]].assign(seen=days), KINDS, scale="minmax")
    text = frame.to_csv(index=False, date_format="%d/%m/%Y")
    for data in (read(text), read(frame, "a.xlsx"), read(frame.assign(seen=frame.seen.dt.date), "a.parquet")):
        assert data.kinds == ["time", "number"] and data.X[:, 0].tolist() == frame.seen.tolist()
        for X in (data.X, data.to_frame()):
            assert jw.measure_boundary(X, data.y, scale="minmax") == truth


@pytest.mark.parametrize("times", [1, 2])
def test_pandas_index_is_left_out(read, times):
    text = FRAME.to_csv() if times == 1 else pd.read_csv(io.StringIO(FRAME.to_csv())).to_csv()
    with pytest.warns(jw.AccuracyWarning, match="the header has no name for it"):
        assert_is_the_frame(read(text))
    assert read(FRAME.to_csv(), keep=1).X[:, 0].tolist() == list(range(N))


@pytest.mark.parametrize(
    "comments", ["# by a, b\n# cm,name\n", "#cm,name\n", '# "a\n' * 300, "## x\n\n# y,z\n"]
)
def test_a_comment_is_not_the_header(read, comments):
    with pytest.warns(jw.AccuracyWarning, match="skipped"):
        assert_is_the_frame(read(comments + CSV + "# the end\n"))


def test_a_comment_over_rows_without_a_header_and_a_header_of_percentages(read):
    with pytest.warns(jw.AccuracyWarning, match="skipped the comments in lines 1"):
        assert read("# made by, me\n" + CSV.partition("\n")[2]).feature_names == ["1"]
    assert read(CSV.replace("höhe (€)", "25%")).feature_names == ["25%"]


def test_a_label_in_doubt_is_refused_with_the_candidates(read):
    frame = FRAME.assign(sex=list("ffm") * 4, seen=["2020-03-27", "2020-03-28"] * 6)
    for columns, cause in [
        (frame.rename(columns={"kind": "species"}).iloc[:, :3], "'species' or the last column, 'sex'"),
        (frame[["kind", "sex", "höhe (€)"]], "'kind', 'sex' or the last column, 'höhe"),
        (frame, "'kind', 'sex' or the last column, 'seen'"),
    ]:
        with pytest.raises(ValueError, match=f"the label could be {cause}.*label="):
            read(columns.to_csv(index=False))
    assert (
        read(frame.iloc[:, :3].set_axis(["a", "category", "label"], axis=1).to_csv(index=False)).label
        == "label"
    )


def test_bytes_and_lists_are_left_out_by_name(read, tmp_path):
    odd = {"hash": [bytes([255, i]) for i in range(N)], "tags": [[1, 2], None] * 6, "at": [{"x": 1}] * N}
    table = pa.table({**FRAME.assign(kind=[kind.encode() for kind in KINDS]), **odd})
    pyarrow.parquet.write_table(table, path := tmp_path / "a.parquet")
    with pytest.warns(jw.AccuracyWarning, match="left out column '(hash|tags|at)', as it holds") as caught:
        assert_is_the_frame(jw.read_dataset(path))
    assert len(caught) == 3 and jw.read_dataset(path, drop=list(odd)).left_out == list(odd)
    with pytest.raises(ValueError, match="'tags' was asked for, but it holds lists"):
        jw.read_dataset(path, keep="tags")


@pytest.mark.parametrize("length", [140_000, 3 * 10**6])
def test_a_very_long_cell(read, length):
    notes = ["a, b\n" * (length // 5) + "c", *["c"] * (N - 1)]
    assert read(FRAME.assign(note=notes).to_csv(index=False), label="kind").X[:, 1].tolist() == notes


@pytest.mark.parametrize("notes", [['"a', "b", '5" c'], ['"a', "b", 'c"'], ['"a" b', '"', "c"]])
def test_a_lone_quote_between_tabs_is_a_character(read, notes):
    rows = zip(HEIGHTS, notes * 4, KINDS, strict=True)
    data = read("a\tnote\tkind\n" + "".join("\t".join(map(str, row)) + "\n" for row in rows), "a.tsv")
    assert data.X[:, 1].tolist() == notes * 4 and data.y.tolist() == KINDS


def test_an_error_names_the_line_past_cells_of_several_lines(read):
    text = 'a,note,kind\n1,"b\nc",u\n\n2,"b\nc",v\n' + "3,d,u\n" * 300
    for row, cause in [
        ("x,d,u", "'x' in line 307"),
        ("4,u", "line 307 has 2"),
        ('4,"d,u\n5,"d,v', "line 307 has a stray"),
    ]:
        with pytest.raises(ValueError, match=cause):
            read(f"{text}{row}\n")


def test_libsvm_keeps_its_column_numbers(read):
    X, y = [[0, 1.5, 2], [0, 0, 3]], [1, 2]
    for zero_based, names in ((True, ["0", "1", "2"]), (False, ["1", "2", "3"])):
        dump_svmlight_file(X, y, buffer := io.BytesIO(), zero_based=zero_based, comment="c")
        data = read(buffer.getvalue(), "a.libsvm")
        assert (data.feature_names, data.X.tolist()) == (names, X)
        assert read(buffer.getvalue().replace(b"\n", b"\r"), "a.libsvm").X.tolist() == X
    with pytest.warns(jw.AccuracyWarning, match="skipped each row's qid"):
        assert read("1 qid:7 0:4 2:5\n2 qid:7 1:6\n", drop="2").X.tolist() == [[4, 0], [0, 6]]


@pytest.mark.parametrize("flag", ["generate --samples 5 --out a.csv --problem", "replay"])
def test_a_document_that_is_too_deep_or_something_else_is_refused_at_once(cli, flag):
    for depth in (100, 10**5):
        Path("a.json").write_text('{"format": ' + "[" * depth + "]" * depth + "}")
        cli.refuses(f"{flag} a.json", "nested over 64 levels")
    with open("a.json", "wb") as file:
        file.truncate(2**40)  # It takes no room on the disk.
    cli.refuses(f"{flag} a.json", "its first 34 MB lack")
    Path("a.json").unlink()


def test_a_large_document_of_ours_is_read_whole(monkeypatch):
    monkeypatch.setattr(documents, "_SMALL", 100)
    path = STORED / "twin-4.recipe.json"
    assert documents.read(path, *documents.RECIPE)["data"] == json.loads(path.read_text())["data"]


def test_control_characters_do_not_break_an_svg(tmp_path):
    X, y = [[0, 1], [1, 3], [3, 2]], ["\x1b[32ma", "b\x00\x0c", "b\x00\x0c"]
    figure = jw.plots.plot_tree(
        X, np.array(y, object), tmp_path / "a.svg", feature_names=["c\x01--", "d\uffff"]
    )
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")
    assert figure.axes[0].get_xlabel() == r"c\x01--"


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_lookup_table_in_another_encoding(tmp_path, encoding):
    text = "Größen\n" + (STORED / "table-1.csv").read_text()
    text = text.replace(",-", ",−") if encoding == "utf-16" else text
    (tmp_path / "a.csv").write_text(text, encoding)
    assert np.array_equal(jw.load_table(tmp_path / "a.csv").k, jw.load_table(STORED / "table-1.csv").k)


@pytest.mark.slow
def test_only_users_files_need_the_data_extra():
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["pandas", "pyarrow", "charset_normalizer", "openpyxl", "sklearn"]))
import jaxwgks as jw
from jaxwgks.cli import main
assert jw.load_table().k.size and jw.replay({str(STORED / "twin-4.recipe.json")!r}).reproduced
assert jw.measure_boundary([[0, "a"], [1, "b"]], [0, 1]).cross_edges == 1
main(["boundary", "measure", "a.csv"])
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=STORED.parents[1], capture_output=True, text=True
    )
    assert done.stderr.count("\n") == 1 and 'pip install ".[data]"' in done.stderr


@pytest.mark.parametrize("first", ["y", "Survived"])
def test_a_first_column_that_is_named_as_an_answer_puts_the_label_in_doubt(read, first):
    with pytest.raises(ValueError, match=f"could be '{first}' or the last column, 'z'"):
        read(pd.DataFrame({first: [0, 1] * 6, "x": HEIGHTS, "z": [0, 1, 2] * 4}).to_csv(index=False))


@pytest.mark.parametrize("feature", [HEIGHTS, list("abc") * 4])
def test_two_files_joined_with_both_headers_are_refused(read, feature):
    with pytest.raises(ValueError, match="line 14"):
        read(2 * pd.DataFrame({"feature": feature, "kind": KINDS}).to_csv(index=False))


@pytest.mark.parametrize("label", ["Total", None])
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_row_of_totals_is_no_example(read, label, name):
    table = FRAME.assign(site=["a", "b", "c"] * (N // 3))[["site", *FRAME]]
    table.loc[N] = ["Summe", round(sum(HEIGHTS) + 0.1, 1), label]
    with pytest.warns(UserWarning, match=f"skipped (line|row) {N + 2}, as it holds the totals"):
        data = read(table if name.endswith("xlsx") else table.to_csv(index=False), name)
    assert data.X[:, 1].tolist() == HEIGHTS and data.y.tolist() == KINDS
    assert data.categories[0].names == ["a", "b", "c"]


def test_an_example_that_equals_the_totals_stays(read):
    assert len(read(f"{CSV}{sum(HEIGHTS)},{KINDS[0]}\n").y) == N + 1


def test_a_merged_cell_holds_its_value_in_every_row(tmp_path):
    table = FRAME.assign(site=np.repeat(["north", "south"], N // 2), dose=np.repeat([1.5, 3, 1.5], N // 3))
    table.set_index(["site", "dose", "höhe (€)"]).to_excel(tmp_path / "a.xlsx")
    found = jw.read_dataset(tmp_path / "a.xlsx").to_frame()
    assert found.to_dict("list") == table.drop(columns="kind").to_dict("list")


def test_a_time_of_24_hours_in_a_sheet_is_a_duration(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["end", "kind"])
    for i, kind in enumerate(KINDS):
        book.active.append([(i % 3 + 1) / 2, kind])
        book.active.cell(i + 2, 1).number_format = "h:mm"
    book.save(tmp_path / "a.xlsx")
    found = jw.read_dataset(tmp_path / "a.xlsx").to_frame()["end"]
    assert (found / pd.Timedelta(hours=1)).tolist() == [12, 24, 36] * (N // 3)
