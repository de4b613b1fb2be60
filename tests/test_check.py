"""`jaxwgks check`."""

import dataclasses
import json
import subprocess
import sys
from collections import OrderedDict

import pytest
from truth import gaussian_error

from jaxwgks.base import compiled
from jaxwgks.cli.selfcheck import cases, values
from jaxwgks.io import documents
from jaxwgks.montecarlo import methods
from jaxwgks.montecarlo.methods import tilted


def only(monkeypatch, *subjects):
    chosen = [trial for trial in values.trials() if trial.subject in subjects]
    monkeypatch.setattr(values, "trials", lambda: chosen)


@pytest.mark.slow
def test_everything_passes_without_any_extra():
    script = """
import sys
sys.modules.update(dict.fromkeys("matplotlib pandas pyarrow openpyxl sklearn mpmath numpyro distrax pytest".split()))
from jaxwgks.cli import main
sys.exit(main(["check", "--json", "--quiet"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    for plan in ("cpu", "gpu"):
        rows = [row for row in report["checks"] if row["plan"] == plan and row["ok"]]
        subjects = {*methods.METHODS, "kernels.log_error", "kernels.smoothed_error", "replay"}
        subjects |= {"information", "cost", "quadrature"}
        assert {row["subject"] for row in rows} == subjects
        assert {row["case"] for row in rows} >= {"independent scores", "list of densities"}
        assert min(row["samples_per_second"] for row in report["speeds"] if row["plan"] == plan) > 0


@pytest.mark.slow
def test_a_formula_broken_under_one_plan_exits_1(cli, monkeypatch):
    only(monkeypatch, "tilted")
    monkeypatch.setattr(compiled, "_programs", OrderedDict())
    right = tilted.weights
    monkeypatch.setattr(
        tilted, "weights", lambda *a: right(*a) * (0.99 if tilted.plans.current().wide else 1)
    )
    status, out, _ = cli("check")
    cpu, gpu = (line.split() for line in out.splitlines() if " tilted " in line)
    assert (status, cpu[0], cpu[-1], gpu[0], gpu[-1]) == (1, "cpu", "ok", "gpu", "WRONG")
    assert "1 of 2 checks are WRONG" in out


@pytest.mark.slow
def test_rows_that_differ_from_the_recipes_fail(monkeypatch, tmp_path):
    fields = documents.loads(values.RECIPE.read_text(), "jaxwgks recipe", 1)
    fields["data"]["probe_values"][2][1] += 1e-6
    monkeypatch.setattr(values, "RECIPE", tmp_path / "r.json")
    values.RECIPE.write_text(documents.dumps("jaxwgks recipe", 1, fields))
    *_, replay = values.trials()
    found = replay.run()
    assert not found.ok and found.note.startswith("same labels, features within")


def test_a_new_method_is_checked_and_its_crash_reported(cli, monkeypatch):
    def crash(*_):
        raise RuntimeError("no kernel\nimage")

    new = dataclasses.replace(methods.METHODS["posterior"], name="new", sampler=crash)
    monkeypatch.setitem(methods.METHODS, "new", new)
    monkeypatch.setitem(
        methods.METHODS, "odd", dataclasses.replace(new, name="odd", supports=lambda _: False)
    )
    only(monkeypatch, "new", "odd")
    status, out, _ = cli("check --json")
    notes = [row["note"] for row in json.loads(out)["checks"] if not row["ok"]]
    assert (status, notes) == (1, ["RuntimeError: no kernel image", "no case has the classes it needs"] * 2)


@pytest.mark.parametrize(
    ("value", "stderr", "ok"),
    [(0.105, 0.001, True), (0.107, 0.001, False), (0.2, 1.0, False), (float("nan"), 0.001, False)],
)
def test_the_limit_cannot_be_widened_by_a_wrong_standard_error(value, stderr, ok):
    assert values._judged([0.3, value], [0.001, stderr], [0.3, 0.1]).ok is ok


def test_the_exact_values():
    assert cases.WHITE.exact(8.0) == pytest.approx(float(gaussian_error(8.0, 5)), rel=1e-9)
    assert cases.GRID.exact(12.4) == pytest.approx(8.47e-10, rel=1e-3)
