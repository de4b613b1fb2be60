import re
from pathlib import Path

import numpy as np
import pytest
from scipy.special import erfcinv
from truth import assert_agrees

import jaxwgks as jw
from jaxwgks.curves.tables.table import COLUMNS, shipped_path


def test_the_documented_command_makes_the_shipped_table(cli):
    command = re.search(r"^jaxwgks (table .*) --out", (shipped_path().parent / "README.md").read_text(), re.M)
    assert cli(f"{command[1]} --out again.csv")[0] == 0
    shipped, again = jw.load_table(), jw.load_table("again.csv")
    for name in COLUMNS:
        np.testing.assert_allclose(getattr(again, name), getattr(shipped, name), rtol=1e-10)
    assert shipped.k[:999].tolist() == list(range(2, 1001)) and shipped.k[-1] == 10**12
    assert shipped_path().stat().st_size < 200_000


def test_the_law_and_its_interpolation():
    table = jw.load_table()
    k = np.rint(np.geomspace(3, 1e12, 3001))[:, None]
    shift, errors = jw.edge_length(0.5, k), np.array([0.5, 0.1, 1e-12])
    law = shift * (1 + erfcinv(2 * errors) / erfcinv(2 / k))
    np.testing.assert_allclose(table.approx_edge_length(errors, k), law, rtol=0, atol=1e-6)
    np.testing.assert_allclose(table.approx_edge_length(errors, 2), jw.edge_length(errors, 2), rtol=1e-10)
    assert table.approx_edge_length(0.9, 10) == 0
    with pytest.raises(ValueError, match="2 to 1000000000000"):
        table.approx_edge_length(0.1, 10**12 + 1)


def test_the_laws_miss_is_as_documented():
    page = (Path(__file__).parents[1] / "docs" / "accuracy.md").read_text().partition("## The erfcinv law")[2]
    head, _, *rows = (
        line.strip("| ").split(" | ") for line in page.partition("\n## ")[0].splitlines() if line[:1] == "|"
    )
    errors = np.array(head[1:], float)
    assert rows
    for k, *ratios in np.array(rows, float):
        achieved = jw.bayes_error(jw.load_table().approx_edge_length(errors, k), k)
        np.testing.assert_allclose(achieved / errors, ratios, rtol=5e-3)


@pytest.mark.parametrize("k", [[2, 10**6], [2, 10, 1000, 10**6], np.rint(np.geomspace(2, 1e6, 9))])
def test_rows_too_sparse_to_interpolate_warn(k):
    with pytest.warns(jw.AccuracyWarning, match="too far apart"):
        jw.build_table(k, method="exact").approx_edge_length(0.1, 5)


@pytest.mark.parametrize(
    ("method", "k"),
    [("auto", [*range(2, 2000), 10**6, 10**12]), ("orthant", [40, 2, 3, 3]), ("tilted", [2, 3, 10**9])],
)
def test_monte_carlo_tables_agree_with_the_exact_one(method, k):
    table, exact = jw.build_table(k, method=method, shift_stderr=0.004), jw.build_table(k, method="exact")
    assert table.shift_stderr.max() < 0.004
    assert (table.shift[0], table.slope[0]) == (0, -(8**-0.5))
    assert_agrees(table.shift[1:], table.shift_stderr[1:], exact.shift[1:])
    assert_agrees(table.slope[1:], table.slope_stderr[1:], exact.slope[1:])


@pytest.mark.slow
def test_the_shifts_standard_error_is_honest():
    exact = jw.edge_length(0.5, [3, 5000])
    tables = [jw.build_table([3, 5000], n_samples=1e4, seed=seed) for seed in range(300)]
    z = np.array([(table.shift - exact) / table.shift_stderr for table in tables])
    np.testing.assert_allclose(z.mean(0), 0, atol=5 / 300**0.5)
    np.testing.assert_allclose(z.std(0), 1, atol=5 / 600**0.5)


@pytest.fixture
def saved(tmp_path):
    table = jw.build_table(range(2, 9), n_samples=1e4, seed=3)
    table.save(tmp_path / "t.csv")
    return table, tmp_path / "t.csv"


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", ",,\n\n"),
        lambda text: "\n".join('"' + line.replace(",", '","') + '"' for line in text.splitlines()),
        lambda text: re.sub(
            r"(?m)^\w.*", lambda row: row[0].replace(",", ";").replace(".", ",") + ";x", text
        ),
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: "Shifts, by k\n\n" + text.replace("\nk,", "\nMade in May\nk,"),
        lambda text: re.sub(r"(?m)^(?=.)", ",", text),
    ],
    ids=["as written", "windows", "padded", "quoted", "semicolons", "sep line", "titles", "empty column"],
)
def test_a_saved_table_reads_back_exactly(saved, resave):
    table, path = saved
    path.write_bytes(resave(path.read_text()).encode())
    again = jw.load_table(path)
    for name in (*COLUMNS, "method", "n_samples", "seed", "device", "version"):
        np.testing.assert_array_equal(getattr(again, name), getattr(table, name))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: "", "no line of column names"),
        (lambda text: text[: text.rindex("\n8,") + 1], "6 rows where it should have 7"),
        (lambda text: text[:-5], "checksum"),
        (lambda text: text.replace("\n5,-0.", "\n5,-1."), "checksum"),
        (lambda text: text.replace("\n5,", "\n5,x"), "line 15"),
        (lambda text: text.replace("format_version: 1", "format_version: 2"), "upgrade"),
        (lambda text: text.replace(",", ":"), "no line of column names"),
        (lambda text: "k,b\n1,2\n", "jaxwgks table"),
    ],
)
def test_a_damaged_table_is_refused(saved, damage, cause):
    _, path = saved
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=cause):
        jw.load_table(path)


def test_a_table_of_format_1_still_opens():
    table = jw.load_table(Path(__file__).parent / "stored" / "table-1.csv")
    assert (table.method, table.seed, table.k.tolist()) == ("extreme", 0, [2, 3, 4, 5])
    assert_agrees(table.shift[1:], table.shift_stderr[1:], jw.edge_length(0.5, [3, 4, 5]))
