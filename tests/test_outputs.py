"""No command writes over one of its inputs, or starts work whose result it could not write."""

import os
from pathlib import Path

import numpy as np
import pytest

import jaxwgks as jw

DENSITY = "import jaxwgks as jw\nd = jw.densities.laplace()\n"


@pytest.fixture
def folder(cli):
    """Writes an input of each kind, and returns a function that reads every file in the folder."""
    Path("dens.py").write_text(DENSITY)
    Path("problem.json").write_text(jw.Problem(2, lam=1).to_json())
    cli.json("boundary generate --samples 30 --features 2 --length 0.3 --out data.csv")
    return lambda: {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("line", "source", "written"),
    [
        ("table --density dens.py:d --k 3", "dens.py", "curves.csv"),
        ("table --density dens.py:d --k 3 --plot a.png", "dens.py", "a.png"),
        ("sweep --density dens.py:d --k 3 --lam 1 --out a.csv", "dens.py", "a.csv"),
        ("error --density dens.py:d --k 3 --lam 1 --samples 99 --checkpoint a.ckpt", "dens.py", "a.ckpt"),
        ("lambda --density dens.py:d --k 3 --error 0.1 --solver gradient --plot a.png", "dens.py", "a.png"),
        ("generate --problem problem.json --samples 9 --out a.csv", "problem.json", "a.csv"),
        ("generate --problem problem.json --samples 9 --out a.csv", "problem.json", "a.csv.recipe.json"),
        ("replay data.csv.recipe.json --out a.csv", "data.csv.recipe.json", "a.csv"),
        ("fit data.csv --out a.json", "data.csv", "a.json"),
        ("boundary measure data.csv --plot a.png", "data.csv", "a.png"),
        ("boundary twin data.csv --out a.csv --count 3", "data.csv", "a-3.csv"),
    ],
)
def test_an_input_is_never_written_under_another_name(cli, folder, link, line, source, written):
    link(source, written)
    before = folder()
    cli.refuses(line, f"would replace the input {source}")
    assert folder() == before


def test_an_input_is_never_written_under_another_spelling(cli, folder, monkeypatch):
    monkeypatch.setenv("HOME", os.getcwd())
    before = folder()
    for out in ("dens.py", "./dens.py", "~/dens.py", f"../{Path.cwd().name}/dens.py"):
        cli.refuses(f"table --density dens.py:d --k 3 --out {out}", "would replace the input dens.py")
    assert folder() == before


def test_replay_restores_the_data_beside_their_recipe_and_leaves_it_alone(cli, folder):
    recipe = Path("data.csv.recipe.json")
    recipe.write_text(recipe.read_text() + "\n")  # A recipe that was written anew would lack this line.
    before = folder()
    os.remove("data.csv")
    assert cli.json(f"replay {recipe} --out data.csv")["identical"] and folder() == before
    os.symlink(recipe, "a.csv")
    with pytest.raises(ValueError, match="would replace the input"):
        jw.replay(recipe, "a.csv")


@pytest.mark.parametrize(
    "line",
    [
        "sweep --density absent.py:d --k 3 --lam 1 --out c.xlsx",
        "table --density absent.py:d --k 3 --out c.parquet",
        "fit absent.csv --out other.csv",
        "generate --problem absent.json --samples 9 --out c.xlsx",
        "replay absent.json --out c.xlsx",
        "boundary measure absent.csv --plot c.gif",
        "boundary twin absent.csv --out c.xlsx",
    ],
)
def test_a_format_that_cannot_be_written_is_refused_before_any_input_is_read(cli, line):
    cli.refuses(line, "end it in .")
    assert not os.listdir()


def test_a_table_is_saved_only_as_csv(tmp_path):
    with pytest.raises(ValueError, match=r"end it in \.csv"):
        jw.load_table().save(tmp_path / "table.xlsx")
    with pytest.raises(ValueError, match=r"end it in \.png"):
        jw.plots.plot_tree(np.empty((0, 0)), [], tmp_path / "tree.gif")
    assert not os.listdir(tmp_path)
