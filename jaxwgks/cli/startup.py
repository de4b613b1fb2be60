"""What a command-line process sets up before JAX starts: its device, cache, signals and other hosts."""

import glob
import os
import re
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NoReturn

from jaxwgks.cli import failures, slurm
from jaxwgks.cli.options import Args, Parser, count

_MEMORY_FRACTION = 0.75  # JAX takes this share of a card's memory as it starts.
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([^'/]+)'")


class Terminated(KeyboardInterrupt):
    """SIGTERM, which ends a command as Ctrl-C does: checkpoints are saved and drafts removed."""


def end_on_sigterm() -> None:
    def stop(*_: Any) -> NoReturn:
        raise Terminated

    signal.signal(signal.SIGTERM, stop)


def print_any_text() -> None:
    """Where the locale cannot encode a user's label, it is printed with escapes rather than ending the report."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")


def _configure(name: str, value: Any) -> None:
    """Sets an option of JAX without importing it: it reads the variable if it is ever imported."""
    os.environ[name.upper()] = str(value)
    if "jax" in sys.modules:
        sys.modules["jax"].config.update(name, value)


def choose_device(args: Args, own_process: bool) -> Callable[[], AbstractContextManager[Any]]:
    """Returns a function that makes the command's scope. That may start JAX, so call it after `join_hosts`."""
    kind = "cpu" if args.device == "auto" and getattr(args, "cpu_only", False) else args.device
    if kind == "cpu" and own_process:
        _configure("jax_platforms", "cpu")  # A GPU back end takes most of the card's memory as it starts.
        return nullcontext
    if kind == "auto":
        return nullcontext

    def scope() -> AbstractContextManager[Any]:
        import jax

        if problem := failures.missing_device(kind):
            raise ValueError(problem)
        return jax.default_device(jax.local_devices(backend=kind)[0].platform)

    return scope


def add_hosts(parser: Parser) -> None:
    group = parser.add_argument_group(
        "several hosts, each running this same command; found by itself under srun"
    )
    group.add_argument(
        "--coordinator",
        metavar="HOST:PORT",
        help="an address of rank 0 that the others reach, and a free port; it listens only there",
    )
    group.add_argument("--processes", type=count, help="how many there are; 1 keeps a Slurm task to itself")
    group.add_argument("--rank", type=count, help="this one's number, from 0; rank 0 writes the results")


def keep_compilations() -> None:
    """Turns on JAX's compilation cache, in the user's cache folder unless JAX's own variable names another."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        usual = {"darwin": "~/Library/Caches", "win32": "~/AppData/Local"}.get(sys.platform, "~/.cache")
        folder = Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or usual), "jaxwgks")
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError:
            return
        if not os.access(folder, os.W_OK):
            return
        _configure("jax_compilation_cache_dir", str(folder))
    _configure("jax_persistent_cache_min_compile_time_secs", 0)


def forget_damaged_compilation(warning: str) -> bool:
    """If JAX warns of a cache entry that it cannot read, removes it. Returns whether the warning is dealt with.

    JAX writes entries in place and never replaces one, so a full disk or a kill would leave it damaged for good.
    The warning gives only the program's name, so the other entries of that name go too, and are compiled again.
    """
    unreadable, folder = _UNREADABLE.match(warning), os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if not (unreadable and folder):
        return False
    try:
        entries = list(Path(folder).glob(f"{glob.escape(unreadable[1])}-*cache"))
        for entry in entries:
            entry.unlink(missing_ok=True)
    except OSError:
        return False
    return bool(entries)


def _may_use_gpu(args: Args) -> bool:
    return args.device != "cpu" and os.environ.get("JAX_PLATFORMS") != "cpu"


def _runs_apart(args: Args) -> bool:
    return not hasattr(args, "rank") or (args.processes == 1 and not args.rank)


def divide_gpus(args: Args) -> None:
    """Gives each of a node's Slurm tasks its part of the GPUs, if the tasks do not share one run."""
    env = os.environ
    if _runs_apart(args) and _may_use_gpu(args) and slurm.step_tasks(env) > 1:
        share, names = slurm.gpu_share(env), slurm.visible_gpus(env)
        if share.own:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(names[i] for i in share.own)
        # XLA refuses to start if both spellings of its variable are set.
        if share.tasks_a_gpu > 1 and "XLA_CLIENT_MEM_FRACTION" not in env:
            env.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", f"{_MEMORY_FRACTION / share.tasks_a_gpu:.4f}")


def join_hosts(args: Args) -> bool:
    """Starts `jax.distributed` if the flags or Slurm ask for it, and says whether it did.

    It silences every process but the first.
    """
    if _runs_apart(args):
        return False
    flags, env = (args.coordinator, args.processes, args.rank), os.environ
    tasks = slurm.step_tasks(env)
    how: dict[str, Any] = {"cluster_detection_method": "slurm" if tasks > 1 else "deactivate"}
    if tasks > 1:
        address = args.coordinator or env.get("JAX_COORDINATOR_ADDRESS") or slurm.coordinator(env)
        flags = address, args.processes or tasks, args.rank
        if not _may_use_gpu(args):
            how["local_device_ids"] = []
        elif "JAX_LOCAL_DEVICE_IDS" not in env:
            share = slurm.gpu_share(env)
            slurm.refuse_shared_cards(share, env)
            how["local_device_ids"] = share.own
    elif flags == (None, None, None):
        return False
    elif None in flags or args.rank >= args.processes:
        raise ValueError("give --coordinator, --processes and --rank together, with the rank below the count")
    host, _, port = flags[0].rpartition(":")
    if not (host and port.isdecimal()):
        raise ValueError(f"--coordinator takes HOST:PORT; got {flags[0]}")
    # Left to itself, JAX would listen on every interface.
    how["coordinator_bind_address"] = env.get("JAX_COORDINATOR_BIND_ADDRESS") or flags[0]

    import jax

    # Only rank 0 writes the cache. Once it finds a program there, the others wait for its share of autotuning.
    jax.config.update("jax_enable_compilation_cache", False)
    # This service would take over SIGTERM, and only take note of it.
    jax.config.update("jax_enable_preemption_service", False)
    # The collectives' libraries print to standard output, which is for results.
    results = os.fdopen(os.dup(1), "w", errors="backslashreplace")
    os.dup2(2, 1)
    # No Python handler can run while JAX waits for the other processes, and there is nothing to save yet.
    handlers = {each: signal.signal(each, signal.SIG_DFL) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        jax.distributed.initialize(*flags, **how)
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler or signal.SIG_DFL)
    sys.stdout = results if jax.process_index() == 0 else open(os.devnull, "w", errors="ignore")  # noqa: SIM115
    args.quiet |= jax.process_index() > 0
    return True
