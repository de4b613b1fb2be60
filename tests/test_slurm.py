"""What the command line makes of stand-ins for Slurm's variables. Nothing here opens a socket."""

import os

import jax
import pytest

from jaxwgks.cli import build_parser, slurm, startup

STEP = {
    "SLURM_JOB_ID": "1",
    "SLURM_STEP_NODELIST": "127.0.0.1",
    "SLURM_NTASKS": "4",
    "SLURM_STEP_NUM_TASKS": "4",
    "SLURM_STEP_NUM_NODES": "1",
    "SLURM_STEP_TASKS_PER_NODE": "4",
    "SLURM_PROCID": "0",
    "SLURM_LOCALID": "0",
    "CUDA_VISIBLE_DEVICES": "",
}


class Joined(Exception):
    pass


@pytest.fixture
def task(monkeypatch):
    """Starts a command as a task. It returns what JAX was told, or None if the task stays alone."""

    def initialize(address, processes, rank, **how):
        run.addresses = address, how.get("coordinator_bind_address")
        raise Joined(processes, how.get("local_device_ids"))

    def run(line="lambda --k 3 --error 0.1", **variables):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", {**STEP, **variables})
            patch.setattr(jax.distributed, "initialize", initialize)
            patch.setattr(jax.config, "update", lambda *_: None)
            for name in ("dup", "dup2", "fdopen"):
                patch.setattr(os, name, lambda *_, **__: None)
            args = build_parser().parse_args(line.split())
            startup.divide_gpus(args)
            run.env = os.environ
            try:
                assert not startup.join_hosts(args)
            except Joined as joined:
                return joined.args

    return run


@pytest.mark.parametrize("address", ["127.0.1.1:7777", "localhost:7777", "[::1]:7777", "first-host:7777"])
def test_the_coordinator_listens_only_on_the_address_given(task, address):
    for tasks in ("1", "4"):
        task(
            f"lambda --k 3 --error 0.1 --coordinator {address} --processes 4 --rank 0",
            SLURM_STEP_NUM_TASKS=tasks,
        )
        assert task.addresses == (address, address)


@pytest.mark.parametrize(
    ("nodes", "first"),
    [
        ("n1", "n1"),
        ("n1,m[2-3]", "n1"),
        ("gpu[07-09,12],login", "gpu07"),
        ("r[1,2]n[03-04].lan", "r1n03.lan"),
    ],
)
def test_under_slurm_it_listens_only_on_the_first_node(task, nodes, first):
    task(SLURM_STEP_NODELIST=nodes, SLURM_JOB_ID="4097")
    assert task.addresses == (f"{first}:61441",) * 2
    task(SLURM_STEP_NODELIST=nodes, JAX_COORDINATOR_PORT="7777")
    assert task.addresses == (f"{first}:7777",) * 2


def test_a_shell_in_an_allocation_waits_for_nobody(task, monkeypatch):
    assert task(SLURM_STEP_NUM_TASKS="1") is None
    assert task(SLURM_PTY_PORT="40000") is None
    monkeypatch.setattr(slurm, "_has_terminal", lambda: True)
    assert task(SLURM_PTY_PORT="40000", SLURM_TASK_PID=str(os.getppid())) is None


def test_a_step_started_from_a_shell_is_joined(task, monkeypatch):
    monkeypatch.setattr(slurm, "_has_terminal", lambda: False)
    for pid in (os.getpid(), os.getppid()):
        assert task(SLURM_PTY_PORT="40000", SLURM_TASK_PID=str(pid)) == (4, [])
    assert task(SLURM_PTY_PORT="40000", SLURM_PROCID="3") == (4, [])
    assert task(SLURM_STEP_NUM_TASKS="2") == (2, [])


@pytest.mark.parametrize(
    ("variables", "own"),
    [
        ({"CUDA_VISIBLE_DEVICES": "0,1,2,3"}, [3]),
        ({"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7", "SLURM_GPUS_ON_NODE": "8"}, [3, 7]),
        ({"CUDA_VISIBLE_DEVICES": "0,1,2,3", "SLURM_GPUS_PER_TASK": "1"}, [3]),
        ({"CUDA_VISIBLE_DEVICES": "0,1", "SLURM_GPUS_PER_TASK": "2"}, []),
        ({"CUDA_VISIBLE_DEVICES": "0,1", "SLURM_TRES_PER_TASK": "cpu=4,gres/gpu:a100=2"}, []),
        ({"CUDA_VISIBLE_DEVICES": "0", "SLURM_GPUS_ON_NODE": "4"}, []),
        ({"CUDA_VISIBLE_DEVICES": "0,1", "SLURM_STEP_TASKS_PER_NODE": "3,1", "SLURM_NODEID": "1"}, []),
    ],
)
def test_a_task_takes_only_gpus_that_it_sees(task, variables, own):
    assert task(SLURM_LOCALID="3", **variables) == (4, own)


@pytest.mark.parametrize(("seen", "on_node"), [("0", 1), ("0,1", 2), ("0", 2)])
def test_more_tasks_than_gpus_are_refused_with_the_line_to_run(task, seen, on_node):
    variables = {"CUDA_VISIBLE_DEVICES": seen, "SLURM_GPUS_ON_NODE": str(on_node)}
    with pytest.raises(ValueError, match=f"srun --nodes 1 --ntasks-per-node 1 --gpus-per-node {on_node} "):
        task(**variables)
    assert task("lambda --k 3 --error 0.1 --device cpu", **variables) == (4, [])


def test_tasks_that_run_apart_divide_the_cards_and_their_memory(task):
    line = "lambda --k 3 --error 0.1 --processes 1"
    assert task(line, CUDA_VISIBLE_DEVICES="5,6", SLURM_LOCALID="3") is None
    assert task.env["CUDA_VISIBLE_DEVICES"] == "6"
    assert float(task.env["XLA_PYTHON_CLIENT_MEM_FRACTION"]) == 0.75 / 2
