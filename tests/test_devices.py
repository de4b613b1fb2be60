"""Several CPU devices and processes. Each needs a new interpreter, as JAX fixes its devices at start."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxwgks as jw

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
SWEEP = "sweep --k 2,9,30 --lam-grid 0 6 5 --samples 100003 --method orthant --json"


def start(arguments, devices=1, **variables):
    env = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), **variables}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *arguments], cwd=ROOT, env=env, **pipes)


def finish(*processes):
    try:
        return [(*process.communicate(timeout=200), process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def counts():
    return jw.estimate_error(
        np.linspace(0, 6, 5), [[2], [9], [30]], n_samples=100_003, method="orthant"
    ).error.tolist()


@pytest.mark.parametrize("devices", [2, 8])
def test_counts_are_identical_on_any_number_of_devices(devices):
    ((out, err, status),) = finish(start(["-m", "jaxwgks", *SWEEP.split()], devices))
    assert status == 0, err
    assert json.loads(out)["device"] == f"{devices} × cpu" and json.loads(out)["error"] == counts()


def test_sums_and_the_search_agree_to_rounding_under_a_callers_mesh():
    calls = """[
        jw.estimate_error(9, 10, n_samples=50_001).error,
        jw.solve_edge_length(0.1, 2, density=jw.densities.laplace(), solver="multisection").lam,
    ]"""
    script = f"import jax, jaxwgks as jw\nwith jax.set_mesh(jax.make_mesh((3,), ('x',))): print(*{calls})"
    ((out, err, status),) = finish(start(["-c", script], 3))
    assert status == 0, err
    np.testing.assert_allclose(np.array(out.split(), float), eval(calls), rtol=1e-9)


def test_two_processes_share_a_run_and_one_writes(tmp_path):
    jw.estimate_error(
        np.linspace(0, 6, 5),
        [[2], [9], [30]],
        n_samples=70_000,
        method="orthant",
        checkpoint=tmp_path / "0.run",
    )
    hosts = f"--coordinator 127.0.0.1:{free_port()} --processes 2"
    lines = [
        f"{SWEEP} {hosts} --rank {r} --out {tmp_path}/{r}.csv --checkpoint {tmp_path}/{r}.run" for r in (0, 1)
    ]
    first, second = finish(*(start(["-m", "jaxwgks", *line.split()]) for line in lines))
    assert (first[2], second[2], second[0]) == (0, 0, ""), first[1] + second[1]
    assert json.loads(first[0])["device"] == "2 × cpu" and json.loads(first[0])["error"] == counts()
    assert sorted(os.listdir(tmp_path)) == ["0.csv", "0.run"]


def test_slurm_tasks_find_each_other_and_refuse_different_work():
    port = str(free_port())
    slurm = {
        "SLURM_JOB_ID": "1",
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_NTASKS": "2",
        "SLURM_STEP_NUM_NODES": "1",
    }
    slurm |= {"JAX_COORDINATOR_PORT": port, "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}"}
    tasks = [
        start(["-m", "jaxwgks", *SWEEP.split(), "--seed", r], SLURM_PROCID=r, SLURM_LOCALID=r, **slurm)
        for r in "01"
    ]
    for _, err, status in finish(*tasks):
        assert status == 2 and "different work" in err


def test_a_named_device_is_used_alone(cli):
    with jax.default_device(jax.devices("cpu")[0]):
        assert jw.estimate_error(1, 3).device == "cpu"
    cli.refuses("sweep --k 2 --lam 1 --rank 1", "together")


def test_the_command_line_keeps_its_compilations(tmp_path):
    arguments = ["-m", "jaxwgks", *SWEEP.split(), "--quiet"]
    first, second = (finish(start(arguments, XDG_CACHE_HOME=str(tmp_path)))[0] for _ in range(2))
    assert first == second and first[1:] == ("", 0)
    assert os.listdir(tmp_path / "jaxwgks")
