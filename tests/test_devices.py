"""Several CPU devices and processes. Each needs a new interpreter, as JAX fixes its devices at start."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxwgks as jw

slow = pytest.mark.slow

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


@pytest.mark.parametrize("devices", [2, pytest.param(8, marks=slow)])
def test_counts_are_identical_on_any_number_of_devices(devices):
    ((out, err, status),) = finish(start(["-m", "jaxwgks", *SWEEP.split()], devices))
    assert status == 0, err
    assert json.loads(out)["device"] == f"{devices} × cpu" and json.loads(out)["error"] == counts()


@slow
def test_sums_and_the_search_agree_to_rounding_under_a_callers_mesh():
    calls = """[
        jw.estimate_error(9, 10, n_samples=50_001).error,
        jw.solve_edge_length(0.1, 2, density=jw.densities.laplace(), solver="multisection").lam,
    ]"""
    script = f"import jax, jaxwgks as jw\nwith jax.set_mesh(jax.make_mesh((3,), ('x',))): print(*{calls})"
    ((out, err, status),) = finish(start(["-c", script], 3))
    assert status == 0, err
    np.testing.assert_allclose(np.array(out.split(), float), eval(calls), rtol=1e-9)


@slow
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


@slow
def test_slurm_tasks_find_each_other_and_refuse_different_work():
    port = str(free_port())
    slurm = {
        "SLURM_JOB_ID": "1",
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_NTASKS": "2",
        "SLURM_STEP_NUM_NODES": "1",
    }
    slurm |= {"JAX_COORDINATOR_PORT": port}
    tasks = [
        start(["-m", "jaxwgks", *SWEEP.split(), "--seed", r], SLURM_PROCID=r, SLURM_LOCALID=r, **slurm)
        for r in "01"
    ]
    for _, err, status in finish(*tasks):
        assert status == 2 and "different work" in err


@slow
def test_a_named_device_is_used_alone(cli):
    with jax.default_device(jax.devices("cpu")[0]):
        assert jw.estimate_error(1, 3).device == "cpu"
    cli.refuses("sweep --k 2 --lam 1 --rank 1", "together")


@slow
def test_the_command_line_keeps_its_compilations(tmp_path):
    arguments = ["-m", "jaxwgks", *SWEEP.split(), "--quiet"]
    first, second = (finish(start(arguments, XDG_CACHE_HOME=str(tmp_path)))[0] for _ in range(2))
    assert first == second and first[1:] == ("", 0)
    entries = list((tmp_path / "jaxwgks").iterdir())
    assert entries
    # A write that fails half way leaves such an entry. The next run replaces it, without a word.
    whole = {entry: entry.stat().st_size for entry in entries}
    for entry in entries:
        os.truncate(entry, whole[entry] // 2)
    assert finish(start(arguments, XDG_CACHE_HOME=str(tmp_path)))[0] == first
    assert all(entry.stat().st_size > 0.75 * size for entry, size in whole.items())


def together(script, devices=(1, 1)):
    """Library users' processes, which join each other themselves and then run `script`."""
    address = f"127.0.0.1:{free_port()}"
    head = f"""
import sys, jax, jax.numpy as jnp, numpy as np, jaxwgks as jw
rank = int(sys.argv[1])
jax.distributed.initialize(
    "{address}", {len(devices)}, rank, coordinator_bind_address="{address}", cluster_detection_method="deactivate"
)
"""
    return [start(["-c", head + script, str(rank)], count) for rank, count in enumerate(devices)]


def said(out):
    """The collectives print to standard output too."""
    return [line.removeprefix("> ") for line in out.splitlines() if line.startswith("> ")]


@slow
def test_hosts_with_different_methods_or_densities_are_refused():
    script = """
D = jw.densities
def scaled(s):
    return jw.Density(lambda key, shape: s * jax.random.laplace(key, shape), lambda x: -abs(x / s).sum(-1))
normal = jw.Density(lambda key, shape: jax.random.normal(key, shape), lambda x: -(x * x).sum(-1) / 2)
laplace = jw.Density(lambda key, shape: jax.random.laplace(key, shape), lambda x: -abs(x).sum(-1))
for name, pair in {
    "built in": [{"density": D.laplace(loc=1.0)}, {"density": D.gaussian(loc=1.0)}],
    "white": [{"density": D.laplace()}, {"density": D.gaussian()}],
    "counts": [{"method": "orthant"}, {"method": "extreme"}],
    "scores": [{"method": "posterior"}, {"method": "confusion"}],
    "lambdas": [{"density": normal}, {"density": laplace}],
    "closures": [{"density": scaled(1.0)}, {"density": scaled(1.01)}],
    "same": [{"density": scaled(1.0)}, {"density": scaled(1.0)}],
}.items():
    try:
        jw.estimate_error(2, 3, n_samples=1e4, **{"method": "posterior", **pair[rank]})
        print(">", name, "served", flush=True)
    except ValueError as error:
        print(">", name, "refused" if "different work" in str(error) else error, flush=True)
"""
    refused = [f"{name} refused" for name in ("built in", "white", "counts", "scores", "lambdas", "closures")]
    for out, err, status in finish(*together(script)):
        assert (status, said(out)) == (0, [*refused, "same served"]), err


@slow
def test_hosts_with_unequal_device_counts_give_identical_counts():
    hosts = f"--coordinator 127.0.0.1:{free_port()} --processes 2 --rank"
    first, second = finish(
        *(start(["-m", "jaxwgks", *f"{SWEEP} {hosts} {r}".split()], 1 + 2 * r) for r in (0, 1))
    )
    assert (first[2], second[2]) == (0, 0), first[1] + second[1]
    assert json.loads(first[0])["device"] == "4 × cpu" and json.loads(first[0])["error"] == counts()


@slow
def test_the_gpu_plan_on_several_devices_gives_the_cpu_plans_counts():
    ((out, err, status),) = finish(start(["-m", "jaxwgks", *SWEEP.split()], 3, JAXWGKS_PLAN="gpu"))
    assert status == 0, err
    assert json.loads(out)["device"] == "3 × cpu" and json.loads(out)["error"] == counts()


def wait_for(path, processes):
    deadline = time.monotonic() + 120
    while not path.exists() and time.monotonic() < deadline and all(p.poll() is None for p in processes):
        time.sleep(0.02)


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("user", ["library", "command line"])
@slow
def test_sigterm_to_one_process_saves_the_checkpoint_and_ends_all(user, rank, tmp_path):
    path = tmp_path / "run"
    if user == "library":
        processes = together(
            f"jw.estimate_error(2, 3, n_samples=1e13, method='extreme', checkpoint={str(path)!r})"
        )
    else:
        line = f"error --k 3 --lam 2 --samples 1e13 --method extreme --checkpoint {path} --processes 2"
        line += f" --coordinator 127.0.0.1:{free_port()} --rank"
        processes = [start(["-m", "jaxwgks", *line.split(), r]) for r in "01"]
    wait_for(path, processes)
    path.unlink(missing_ok=True)  # the next save by the clock is seconds away
    processes[rank].terminate()
    ends = finish(*processes)
    assert [status for *_, status in ends] == [143, 143], ends
    assert not any("Traceback" in err for _, err, _ in ends) and os.listdir(tmp_path) == ["run"]
    with pytest.raises(ValueError, match=r"it holds [\d,]+ samples, more than"):
        jw.estimate_error(2, 3, n_samples=2, method="extreme", checkpoint=path)


@slow
def test_sigterm_ends_a_process_that_waits_for_its_peer():
    port = free_port()
    line = f"error --k 3 --lam 2 --processes 2 --coordinator 127.0.0.1:{port} --rank 0"
    process = start(["-m", "jaxwgks", *line.split()])
    try:
        while process.poll() is None and not listens(port):
            time.sleep(0.1)
        time.sleep(0.5)
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM
    finally:
        process.kill()
        process.communicate()


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", int(port))) == 0


@slow
def test_sigterm_during_the_first_compilation_is_not_swallowed(tmp_path):
    script = f"""
import os, signal
def compiling(event, *_, **details):
    if rank and event.endswith("backend_compile_duration") and "chunk" in details.get("fun_name", ""):
        os.kill(os.getpid(), signal.SIGTERM)
jax.monitoring.register_event_duration_secs_listener(compiling)
jw.estimate_error(2, 3, n_samples=1e8, method="extreme", checkpoint={str(tmp_path / "run")!r})
"""
    ends = finish(*together(script))
    assert [status for *_, status in ends] == [143, 143] and os.listdir(tmp_path) == ["run"], ends


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="CUDA starts here")
@pytest.mark.parametrize(
    "line",
    [
        "boundary generate --seed 0 --samples 50 --features 2 --length 0.3 --out {}/data.csv --device gpu",
        "study boundary --no-figures --out {}/study --device gpu",
        "study nn --k 2 --error 0.2 --train-rows 20 --test-rows 20 --quiet --no-figures --out {}/study",
        "check",
    ],
)
@slow
def test_a_missing_cuda_is_one_line(line, tmp_path):
    ((out, err, status),) = finish(
        start(["-m", "jaxwgks", *line.format(tmp_path).split()], JAX_PLATFORMS="cuda")
    )
    assert (status, out, err.count("\n")) == (2, "", 1) and "JAX_PLATFORMS is cuda" in err, err


@slow
def test_a_command_that_needs_no_gpu_runs_without_cuda(tmp_path):
    line = (
        f"boundary generate --seed 0 --samples 50 --features 2 --length 0.3 --out {tmp_path}/data.csv --quiet"
    )
    assert finish(start(["-m", "jaxwgks", *line.split()], JAX_PLATFORMS="cuda"))[0][1:] == ("", 0)


@slow
def test_own_functions_statistics_and_label_noise_on_two_devices():
    script = """
import jax, jax.numpy as jnp, numpy as np, jaxwgks as jw
own = jw.Density(jax.random.laplace, lambda x: -abs(x).sum(-1))
def noise(x):
    return jnp.broadcast_to(0.8 * jnp.eye(2) + 0.1, (len(x), 2, 2))
found = [
    jw.estimate_error([1, 3], [[2], [7]], density=own, n_samples=5000).error.sum(),
    jw.estimate_error(2, 2, cost=[[0, 1], [3, 0]], n_samples=5000).error,
    jw.Problem(2, lam=2, label_noise=noise, error_tol=0.01).bayes_error,
]
print(">", *np.round(found, 9))
"""
    one, two = finish(start(["-c", script], 1), start(["-c", script], 2))
    assert (one[2], two[2]) == (0, 0), one[1] + two[1]
    assert said(one[0]) == said(two[0]) != []
