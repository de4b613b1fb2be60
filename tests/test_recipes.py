import json
import os
from pathlib import Path

import jax
import numpy as np
import pytest
from examples import GUMBEL, NORMAL

import jaxwgks as jw
from jaxwgks.io import documents
from jaxwgks.recipes import record

T = jw.transforms
STORED = sorted((Path(__file__).parent / "stored").glob("*.recipe.json"))


@pytest.mark.parametrize("recipe", STORED, ids=lambda path: path.name)
@pytest.mark.slow
def test_stored_recipes_replay_whatever_the_callers_settings(recipe):
    with jax.default_prng_impl("rbg"), jax.threefry_partitionable(False), jax.numpy_rank_promotion("raise"):
        assert jw.replay(recipe).reproduced


def test_generate_then_replay_in_another_format(cli):
    flags = (
        "--label-noise 0.05 --features 4 --rotate --scale 0.3 --translate 5,uniform --centroid 1,2,3,4 --warp"
    )
    outputs = "--posteriors --clean-labels --out d.csv --plot d.png"
    made = cli.json(f"generate --k 3 --error 0.2 --samples 500 --seed 7 {flags} {outputs}")
    stack = [
        T.Embed(4, noise=True),
        T.Rotate(),
        T.Scale(0.3),
        T.Translate(5, "uniform"),
        T.FixCentroid([1, 2, 3, 4]),
        T.Warp(),
    ]
    problem = jw.Problem(3, bayes_error=0.2, label_noise=0.05, transforms=stack)
    X, y = problem.sample(500, seed=7)
    expected = np.column_stack([X, problem.posterior(X), problem.clean_labels(500, seed=7), y])
    np.testing.assert_array_equal(np.loadtxt("d.csv", delimiter=",", skiprows=1), expected)
    assert made["lam"] == problem.lam and Path("d.png").read_bytes().startswith(b"\x89PNG")
    assert "Bayes error is 0.2 (exact)" in json.loads(Path(made["recipe"]).read_text("utf-8"))["description"]

    assert cli.json("replay d.csv.recipe.json --out again.npz")["identical"]
    with np.load("again.npz") as again:
        np.testing.assert_array_equal(again["X"], X)
    assert jw.replay("again.npz.recipe.json").identical


def test_transform_flags_take_values_in_order_or_by_name(cli):
    flags = "--shear None,0.2 --scale per_axis=False --translate length='uniform' --covariance [[2,1],[1,2]]"
    made = cli.json(
        f"generate --seed 0 --k 3 --lam 2 --samples 9 --out d.npz {flags} --covariance --centroid 4 --embed 3"
    )
    stack = [T.Shear(None, 0.2), T.Scale(per_axis=False), T.Translate(length="uniform")]
    stack += [T.FixCovariance([[2, 1], [1, 2]]), T.FixCovariance(), T.FixCentroid(4), T.Embed(3)]
    with np.load(made["out"]) as data:
        np.testing.assert_array_equal(data["X"], jw.Problem(3, lam=2, transforms=stack).sample(9, seed=0)[0])


@pytest.mark.slow
def test_quiet_silences_the_search(cli, monkeypatch):
    monkeypatch.setattr("jaxwgks.base.progress._DELAY", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    line = "generate --seed 0 --k 2 --error 0.2 --density laplace --error-tol 0.01 --samples 9 --out d.csv"
    assert "search" in cli(line)[2]
    assert cli(f"{line} --quiet")[::2] == (0, "")


@pytest.fixture
def recipe(cli):
    return jw.generate(jw.Problem(2, lam=1), 50, "d.csv", seed=0)


def test_a_recipe_may_be_reformatted(recipe):
    text = json.dumps(json.loads(recipe.read_bytes()), sort_keys=True, indent=4).replace(
        '"lam": 1.0', '"lam": 1'
    )
    recipe.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert jw.replay(recipe).identical


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:300], "not valid JSON"),
        (lambda text: "[]", "not a jaxwgks recipe"),
        (lambda text: text.replace('"lam": 1.0', '"lam": 2.0'), "checksum"),
        (lambda text: text.replace('"format_version": ', '"format_version": 9'), "upgrade"),
    ],
)
def test_a_damaged_or_newer_recipe_is_refused(cli, recipe, damage, cause):
    recipe.write_text(damage(recipe.read_text("utf-8")), "utf-8")
    cli.refuses(f"replay {recipe} --out again.csv", cause)
    assert not Path("again.csv").exists()


def test_data_that_differ_are_reported_and_not_written(cli, recipe):
    fields = documents.loads(recipe.read_bytes(), record.FORMAT, record.VERSION)
    fields["parameters"]["problem"]["lam"] += 1e-6
    recipe.write_text(documents.dumps(record.FORMAT, record.VERSION, fields), "utf-8")
    status, out, _ = cli(f"replay {recipe} --out again.csv --json")
    assert status == 1 and json.loads(out)["same_labels"] and not json.loads(out)["reproduced"]
    assert sorted(os.listdir()) == ["d.csv", "d.csv.recipe.json"]


@pytest.mark.slow
def test_a_custom_density_must_be_passed_again(cli):
    recipe = jw.generate(
        jw.Problem(3, lam=1, density=NORMAL, error_tol=0.01), 50, "d.npz", dtype=np.float32, seed=0
    )
    assert jw.replay(recipe, density=NORMAL).identical
    for density, cause in ((None, "pass the same density"), (GUMBEL, "not the density")):
        with pytest.raises(ValueError, match=cause):
            jw.replay(recipe, density=density)


def test_an_interrupted_run_leaves_both_files(cli, recipe, monkeypatch):
    before = {name: Path(name).read_bytes() for name in os.listdir()}

    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(record.Fingerprinter, "fingerprint", interrupt)
    assert cli("generate --seed 0 --k 2 --lam 2 --samples 60 --out d.csv")[0] == 130
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--samples 1e12 --out d.npz", "stream"),
        ("--samples 9 --out d.xlsx", ".parquet"),
        ("--samples 2 --out d.csv", "at least 3"),
        ("--samples 9 --out d.csv --features 1", "at least 2"),
        ("--samples 9 --out d.csv --scale big", "--scale"),
        ("--samples 9 --out d.csv --scale 1,True,3", "SIGMA[,PER_AXIS]"),
        ("--samples 9 --out d.csv --warp 1),Rotate(", "--warp"),
        ("--samples 9 --out d.csv --label-noise [[1,0],[0,1]]", "(3, 3) matrix"),
    ],
)
def test_bad_flags(cli, flags, cause):
    cli.refuses(f"generate --seed 0 --k 3 --error 0.1 {flags}", cause)
    assert not os.listdir()


def test_boundary_data_and_twins_replay(cli):
    cli.json(
        "boundary generate --seed 0 --samples 60 --features 3 --length 0.3 --weights 0.4,0.6 --out b.csv"
    )
    Path("real.csv").write_text(Path("b.csv").read_text().replace(",0\n", ",no\n").replace(",1\n", ",yes\n"))
    cli.json("boundary twin real.csv --out twin.arff")
    for name in ("b.csv", "twin.arff"):
        assert cli.json(f"replay {name}.recipe.json --out again-{name}")["identical"]
        assert Path(f"again-{name}").read_bytes() == Path(name).read_bytes()
