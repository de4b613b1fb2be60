import csv
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from truth import assert_agrees

import jaxwgks as jw
from jaxwgks.base import progress, runtime
from jaxwgks.cli.options import log_spaced
from jaxwgks.io.atomic import replacing


def test_lambda_and_error(cli):
    assert cli.json("lambda --k 10 --error 0.1")["lam"] == pytest.approx(4.218496, abs=1e-6)
    status, out, _ = cli("lambda --k 10,1000 --error 0.5,0.1")
    assert status == 0 and "4.5767554" in out and runtime.device_name() in out
    law = cli.json("lambda --k 10 --error 0.01 --table")
    assert "approximate" in law["method"] and law["achieved_error"] == pytest.approx(0.0122, abs=1e-4)
    assert cli.json("error --k 2 --lam 0 --priors 0.2,0.8")["error"] == pytest.approx(0.2)
    sampled = cli.json("error --k 10 --lam 4.218496 --method orthant --samples 1e5")
    assert (sampled["n_samples"], sampled["method"]) == (100_000, "orthant")
    assert_agrees(sampled["error"], sampled["stderr"], 0.1)


def test_sweep_writes_rows_and_a_plot(cli):
    assert cli("sweep --k 2,10 --lam-grid 0 8 9 --samples 1e5 --out s.csv --plot s.png")[0] == 0
    rows = list(csv.DictReader(Path("s.csv").read_text().splitlines()))
    k, lam, error, stderr = (
        np.array([float(row[n]) for row in rows]) for n in ("k", "lam", "error", "stderr")
    )
    assert len(rows) == 18
    assert_agrees(error, stderr, jw.bayes_error(lam, k))
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")
    assert sorted(os.listdir()) == ["s.csv", "s.png"]


def test_sweep_at_given_errors(cli):
    result = cli.json("sweep --k-grid 2 1e9 6 --error 1e-6,1e-12 --rtol 0.02")
    assert result["method"] == "tilted" and np.all(result["converged"]) and result["k"][-1][0] == 10**9
    assert_agrees(result["error"], result["stderr"], np.array([1e-6, 1e-12]))


def test_a_cap_warns_on_standard_error(cli):
    status, out, err = cli("error --k 3 --lam 20 --method extreme --max-samples 5e4")
    assert status == 0 and "False" in out and "warning: extreme hit its cap" in err


def test_table_then_lookup(cli):
    assert cli("table --k-max 300 --stderr 0.01 --plot t.svg")[0] == 0
    assert "erfcinv law" in Path("t.svg").read_text()
    assert_agrees(cli.json("lambda --k 10 --error 0.5 --table erfcinv-table.csv")["lam"], 0.01, 2.08572071)
    cli.refuses("lambda --k 301 --error 0.5 --table erfcinv-table.csv", "2 to 300")


def test_progress_goes_to_standard_error(cli, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY", 0)
    assert "samples/s" in cli("error --k 3 --lam 1 --samples 1e5 --json")[2]
    assert cli("error --k 3 --lam 1 --samples 1e5 --quiet")[2] == ""


def test_info(cli):
    assert cli.json("info")["jaxwgks"] == jw.__version__


@pytest.mark.parametrize("command", ["", "lambda", "error", "sweep", "table", "info"])
def test_help_shows_an_example(cli, command):
    status, out, _ = cli(f"{command} --help")
    assert status == 0 and f"example:\n  jaxwgks {command}" in out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "required"),
        ("lambda --k 1 --error 0.1", "k must be"),
        ("lambda --k ten --error 0.1", "'ten'"),
        ("lambda --k 2 --error 0.7", "(0, 0.5]"),
        ("lambda --k 2 --error 0.1 --table none.csv", "none.csv"),
        ("error --k 2 --lam nan", "lam must be"),
        ("error --k 2 --lam 1 --priors 0.5,0.6", "sum to 1"),
        ("sweep --k 2 --lam-grid 8 0 5", "FROM ≤ TO"),
        ("sweep --k 2 --lam 1 --samples 1e14 --out none/s.csv", "does not exist"),
        ("sweep --k 2 --lam 1 --samples 1e14 --out .", "is a folder"),
        ("sweep --k 2 --lam 1 --samples 1e14 --plot s.txt", ".png"),
        ("table --k-max 1e12", "--points"),
        ("table --k-max 2.5", "whole number"),
        ("table --k-max 9 --method exact --stderr 0.1", "no samples"),
    ],
)
def test_bad_input_exits_2_with_one_line(cli, line, cause):
    cli.refuses(line, cause)
    assert not os.listdir()


def test_a_missing_gpu_or_extra_is_an_error(cli, monkeypatch):
    if runtime.on_cpu():
        cli.refuses("info --device gpu", "no GPU")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    cli.refuses("sweep --k 2 --lam 1 --samples 1e14 --plot s.png", 'pip install ".[plot]"')


@pytest.mark.parametrize(("high", "points"), [(1e6, 500), (50, 40), (1e12, 2), (10, 8)])
def test_log_spaced_gives_as_many_distinct_values_as_asked(high, points):
    k = log_spaced(2, high, points)
    assert (k.size, k[0], k[-1]) == (points, 2, high) and (np.diff(k) >= 1).all()


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "kept.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["kept.csv"]
