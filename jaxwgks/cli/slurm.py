"""What Slurm's environment variables say about this task: its peers, and the GPUs that are its own."""

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

Variables = Mapping[str, str]

_PORTS = 2**12  # The jobs on a node are spread over this many of the highest ports, as JAX spreads them.


class Share(NamedTuple):
    """A task's part of its node's GPUs.

    Attributes:
        own: the indices of its GPUs among those that it sees, or an empty list for all of them.
        tasks_a_gpu: how many tasks use one card.
        gpus, tasks: how many of each the step has on this node.
    """

    own: list[int]
    tasks_a_gpu: int
    gpus: int
    tasks: int


def step_tasks(env: Variables) -> int:
    """Returns how many tasks run this command. It is 1 in a batch script, in a shell, and outside Slurm.

    SLURM_NTASKS alone would mislead: a shell from salloc or srun --pty has the whole allocation's.
    """
    if "SLURM_STEP_NODELIST" not in env or _in_shell(env):
        return 1
    return int(env.get("SLURM_STEP_NUM_TASKS", env.get("SLURM_NTASKS", 1)))


def coordinator(env: Variables) -> str:
    """Returns the step's first node, with a port that follows from the job's number unless JAX's variable names one."""
    # In "gpu[07-09,12],login" that node is gpu07.
    node = re.sub(r"\[(\d+)[^]]*]", r"\1", env["SLURM_STEP_NODELIST"]).split(",")[0]
    port = env.get("JAX_COORDINATOR_PORT") or 2**16 - _PORTS + int(env["SLURM_JOB_ID"]) % _PORTS
    return f"{node}:{port}"


def _in_shell(env: Variables) -> bool:
    """Tells whether the command was typed into the shell that srun --pty runs as task 0."""
    if "SLURM_PTY_PORT" not in env or env.get("SLURM_PROCID", "0") != "0":
        return False
    # A step that was started from such a shell may inherit the port, but it has no terminal.
    task = env.get("SLURM_TASK_PID")
    return task is None or (int(task) != os.getpid() and _has_terminal())


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True


def _tasks_on_node(env: Variables) -> int:
    # "2(x3),1" means three nodes with two tasks each, and then a node with one.
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", env.get("SLURM_STEP_TASKS_PER_NODE", ""))
    counts = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    if (node := int(env.get("SLURM_NODEID", 0))) < len(counts):
        return counts[node]
    return math.ceil(step_tasks(env) / int(env.get("SLURM_STEP_NUM_NODES", 1)))


def visible_gpus(env: Variables) -> list[str]:
    """Returns the names by which CUDA_VISIBLE_DEVICES calls the GPUs that this task sees."""
    if "CUDA_VISIBLE_DEVICES" not in env:  # Slurm does not manage them, so every task sees them all.
        return [str(i) for i, _ in enumerate(Path("/dev").glob("nvidia[0-9]*"))]
    return [name for name in env["CUDA_VISIBLE_DEVICES"].split(",") if name not in ("", "-1", "NoDevFiles")]


def gpu_share(env: Variables) -> Share:
    """Divides the node's GPUs among its tasks. JAX would take the one numbered SLURM_LOCALID, seen or not."""
    seen, tasks = len(visible_gpus(env)), _tasks_on_node(env)
    if not seen or tasks == 1:
        return Share([], 1, seen, tasks)
    gpus = max(seen, int(env.get("SLURM_GPUS_ON_NODE", 0)), env.get("SLURM_STEP_GPUS", "").count(",") + 1)
    asked = re.search(r"(\d+)$", env.get("SLURM_GPUS_PER_TASK", "")) or re.search(
        r"gpu(?::[\w.-]+)?[:=](\d+)(?:,|$)", env.get("SLURM_TRES_PER_TASK", "")
    )
    if asked and seen <= int(asked[1]):
        return Share([], 1, tasks * seen, tasks)
    if gpus > seen:  # Slurm has bound each task to some of them.
        return Share([], math.ceil(tasks * seen / gpus), gpus, tasks)
    place = int(env.get("SLURM_LOCALID", 0))
    return Share(list(range(place % seen, seen, tasks)), math.ceil(tasks / seen), gpus, tasks)


def refuse_shared_cards(share: Share, env: Variables) -> None:
    """The tasks of one run cannot share a card: NCCL, which adds up their results, allows one process on each."""
    if share.tasks_a_gpu > 1:
        nodes, cards = env.get("SLURM_STEP_NUM_NODES", 1), f"{share.gpus} GPU{'s' * (share.gpus > 1)}"
        raise ValueError(
            f"{share.tasks} tasks on this node would share {cards}, and each needs a card of its own; run "
            f"srun --nodes {nodes} --ntasks-per-node 1 --gpus-per-node {share.gpus} jaxwgks ..., which uses "
            "them all, or add --device cpu"
        )
