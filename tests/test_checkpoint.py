import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import GUMBEL, NORMAL, D
from truth import assert_agrees

import jaxwgks as jw
from jaxwgks.io.archives import read_archive, write_archive
from jaxwgks.montecarlo.engine import checkpoint
from jaxwgks.montecarlo.engine import run as engine

ROOT = Path(__file__).parents[1]
LAM, KS = np.array([4.0, 0.0, 1.5, 4.0, 7.0]), np.array([30, 2, 9, 30])[:, None]
pytestmark = pytest.mark.filterwarnings("ignore:.*do not resolve")


def saved_samples(path):
    return (
        read_archive(path.read_bytes(), checkpoint.FORMAT, checkpoint.VERSION)[0]["n_samples"]
        if path.exists()
        else [0]
    )


@pytest.mark.parametrize(
    "options",
    [
        {"k": KS, "method": "orthant"},
        {"k": KS, "method": "tilted"},
        {"k": 3, "density": NORMAL, "priors": [0.1, 0.2, 0.7]},
        {"k": KS, "density": D.student_t(3)},
    ],
    ids=["counts", "weights", "by class", "several samplers"],
)
@pytest.mark.slow
def test_more_samples_extend_a_finished_run(options, tmp_path):
    jw.estimate_error(LAM, n_samples=17_001, checkpoint=tmp_path / "run", **options)
    extended = jw.estimate_error(LAM, n_samples=30_000, checkpoint=tmp_path / "run", **options)
    whole = jw.estimate_error(LAM, n_samples=30_000, **options)
    for name in ("error", "stderr", "low", "high", "class_error"):
        if getattr(whole, name) is not None:
            np.testing.assert_allclose(getattr(extended, name), getattr(whole, name), rtol=1e-9)


def test_an_interrupted_rtol_run_stops_where_an_unbroken_one_does(tmp_path, monkeypatch):
    whole = jw.estimate_error(3, 10, rtol=5e-4)
    draw, path, drawn = engine.Run._draw, tmp_path / "run", []

    def interrupted(self, span):
        if span[0] > whole.n_samples * 0.7:
            raise KeyboardInterrupt
        return draw(self, span)

    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(engine, "CHUNK_SECONDS", 0)
    monkeypatch.setattr(engine.Run, "_draw", interrupted)
    with pytest.raises(KeyboardInterrupt):
        jw.estimate_error(3, 10, rtol=5e-4, checkpoint=path)
    monkeypatch.setattr(engine.Run, "_draw", lambda self, span: drawn.append(span) or draw(self, span))
    for _ in range(2):
        again = jw.estimate_error(3, 10, rtol=5e-4, checkpoint=path)
        assert (again.error, again.n_samples) == (whole.error, whole.n_samples)
    assert 0 < sum(stop - start for start, stop in drawn) <= 0.3 * whole.n_samples


def test_the_method_that_auto_chose_is_kept(tmp_path):
    assert jw.estimate_error(7, 5, n_samples=2e4, checkpoint=tmp_path / "run").method == "tilted"
    assert jw.estimate_error(7, 5, n_samples=2e5).method == "extreme"
    assert jw.estimate_error(7, 5, n_samples=2e5, checkpoint=tmp_path / "run").method == "tilted"


@pytest.mark.slow
def test_other_parameters_and_damage_are_refused_and_left_untouched(tmp_path):
    path = tmp_path / "run"
    request = {"lam": 1, "k": 3, "density": NORMAL, "rtol": 0.1, "checkpoint": path}
    jw.estimate_error(**request)
    content = path.read_bytes()
    changes = {"lam": 1.001, "k": 4, "seed": 1, "method": "confusion", "density": GUMBEL, "rtol": 0.2}
    for name, value in {**changes, "priors": [0.1, 0.2, 0.7], "centers": "grid"}.items():
        with pytest.raises(ValueError, match=f"made with .*{name}"):
            jw.estimate_error(**{**request, name: value})
    with pytest.raises(ValueError, match="more than"):
        jw.estimate_error(**request, max_samples=100)
    with pytest.raises(ValueError, match="task"):
        jw.build_table(3, checkpoint=path)
    assert path.read_bytes() == content
    at = content.index(b"NUMPY", content.index(b"cells 0.npy")) + 130
    for damaged in (b"", b"text", content[:-30], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"damaged|empty"):
            jw.estimate_error(**request)
        assert path.read_bytes() == damaged


def test_a_checkpoint_of_format_1_still_continues(tmp_path):
    path = shutil.copy(Path(__file__).parent / "stored" / "checkpoint-1.npz", tmp_path)
    est = jw.estimate_error(LAM, KS, n_samples=20_001, checkpoint=path)
    assert est.method == "tilted"
    assert_agrees(est.error, est.stderr, jw.bayes_error(LAM, KS))


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.slow
def test_real_kills_and_a_change_of_devices(tmp_path):
    path = tmp_path / "run"
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # a background job ignores it
        "from jaxwgks.montecarlo.engine import checkpoint as c; c.INTERVAL = 0.05; import jaxwgks.__main__"
    )
    command = [
        sys.executable,
        "-c",
        script,
        *f"table --k-max 50 --device cpu --json --checkpoint {path}".split(),
    ]
    command += ["--out", str(tmp_path / "table.csv"), "--samples"]

    for stop, devices, status in ((signal.SIGKILL, 1, -9), (signal.SIGINT, 3, 130)):
        before, deadline = saved_samples(path), time.monotonic() + 120
        env = {**os.environ, "JAX_NUM_CPU_DEVICES": str(devices)}
        with subprocess.Popen([*command, "1e11"], cwd=ROOT, env=env) as process:
            try:
                while (
                    saved_samples(path) == before and process.poll() is None and time.monotonic() < deadline
                ):
                    time.sleep(0.02)
            finally:
                process.send_signal(stop)
        assert process.returncode == status and saved_samples(path) > before

    n = saved_samples(path)[0] + 12_345
    result = subprocess.run([*command, str(n)], cwd=ROOT, capture_output=True, check=True)
    np.testing.assert_array_equal(
        json.loads(result.stdout)["shift"], jw.build_table(range(2, 51), n_samples=n).shift
    )
    assert sorted(os.listdir(tmp_path)) == ["run", "table.csv"]


def test_a_repeated_k_is_the_same_request(tmp_path):
    jw.estimate_error([1, 2], [2, 2], density=D.laplace(), n_samples=5000, checkpoint=tmp_path / "run")
    est = jw.estimate_error([1, 2], 2, density=D.laplace(), n_samples=9000, checkpoint=tmp_path / "run")
    assert_agrees(est.error, est.stderr, np.exp([-0.5, -1]) / 2)


@pytest.mark.slow
def test_flat_densities_are_told_apart(tmp_path):
    def box(width):
        return jw.Density(
            lambda key, shape: jax.random.uniform(key, shape, minval=-width, maxval=width),
            lambda x: jnp.where(jnp.abs(x) <= width, 0.0, -jnp.inf).sum(-1),
        )

    jw.estimate_error(1.5, 2, density=box(1), n_samples=5000, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="another density"):
        jw.estimate_error(1.5, 2, density=box(5), n_samples=9000, checkpoint=tmp_path / "run")


@pytest.mark.parametrize("factor", [0.5, -1, np.nan, 1e9])
def test_edited_totals_are_refused_in_both_versions(factor, tmp_path):
    def edit(path):
        arrays = dict(np.load(path))
        np.savez(path, **{**arrays, "cells 0": arrays["cells 0"] * factor})

    new = tmp_path / "new.npz"
    jw.build_table(range(2, 12), n_samples=1e4, points="random", checkpoint=new)
    fields, arrays = read_archive(new.read_bytes(), checkpoint.FORMAT, checkpoint.VERSION)
    fields = {name: value for name, value in fields.items() if not name.startswith("format")}
    write_archive(old := tmp_path / "old.npz", checkpoint.FORMAT, 1, {**fields, "density": None}, arrays)
    for path, cause in ((new, "checksum"), (old, "damaged")):
        edit(path)
        with pytest.raises(ValueError, match=cause):
            jw.build_table(range(2, 12), n_samples=1e4, checkpoint=path)
    with pytest.raises(ValueError, match="checkpoint must be"):
        jw.estimate_error(1, 2, checkpoint=True)
