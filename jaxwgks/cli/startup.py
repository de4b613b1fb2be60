"""What a command-line process sets up before JAX starts: its device, cache, signals and other hosts."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NoReturn

from jaxwgks.cli import failures
from jaxwgks.cli.options import Args, Parser, count


class Terminated(KeyboardInterrupt):
    """SIGTERM, which ends a command as Ctrl-C does: checkpoints are saved and drafts removed."""


def end_on_sigterm() -> None:
    def stop(*_: Any) -> NoReturn:
        raise Terminated

    signal.signal(signal.SIGTERM, stop)


def _configure(name: str, value: Any) -> None:
    """Sets an option of JAX without importing it: it reads the variable if it is ever imported."""
    os.environ[name.upper()] = str(value)
    if "jax" in sys.modules:
        sys.modules["jax"].config.update(name, value)


def choose_device(args: Args, own_process: bool) -> Callable[[], AbstractContextManager[Any]]:
    """What makes the scope to run the command in. That may start JAX, so call it after `join_hosts`."""
    kind = "cpu" if args.device == "auto" and getattr(args, "cpu_only", False) else args.device
    if kind == "cpu" and own_process:
        _configure("jax_platforms", "cpu")  # a GPU back end takes most of the card's memory as it starts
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
    group.add_argument("--coordinator", metavar="HOST:PORT", help="a free port on the host of rank 0")
    group.add_argument("--processes", type=count, help="how many there are; 1 keeps a Slurm task to itself")
    group.add_argument("--rank", type=count, help="this one's number, from 0; rank 0 writes the results")


def keep_compilations() -> None:
    """In the user's cache folder, unless JAX's own variable names another or the folder cannot be written."""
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


def join_hosts(args: Args) -> bool:
    """Starts `jax.distributed` if the flags or Slurm ask for it, and says whether it did.

    It silences every process but the first.
    """
    if not hasattr(args, "rank") or (args.processes == 1 and not args.rank):
        return False
    flags, env = (args.coordinator, args.processes, args.rank), os.environ
    under_srun = "SLURM_STEP_NODELIST" in env and int(env.get("SLURM_NTASKS", 1)) > 1
    how: dict[str, Any] = {"cluster_detection_method": "slurm" if under_srun else "deactivate"}
    if under_srun:
        # JAX would give each task one GPU. That is wrong for a task alone on its node, or bound to a GPU already.
        alone = env["SLURM_NTASKS"] == env.get("SLURM_STEP_NUM_NODES")
        how["local_device_ids"] = [] if alone or "," not in env.get("CUDA_VISIBLE_DEVICES", ",") else None
    elif flags == (None, None, None):
        return False
    elif None in flags or args.rank >= args.processes:
        raise ValueError("give --coordinator, --processes and --rank together, with the rank below the count")
    if args.coordinator is not None:
        host, _, port = args.coordinator.rpartition(":")
        if not (host and port.isdecimal()):
            raise ValueError(f"--coordinator takes HOST:PORT; got {args.coordinator}")
        if host in ("localhost", "127.0.0.1", "[::1]"):  # JAX would listen on every interface
            how["coordinator_bind_address"] = args.coordinator

    import jax

    # Only rank 0 writes the cache. Once it finds a program there, the others wait for its share of autotuning.
    jax.config.update("jax_enable_compilation_cache", False)
    # This service would take over SIGTERM, and only take note of it.
    jax.config.update("jax_enable_preemption_service", False)
    # The collectives' libraries print to standard output, which is for results.
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    jax.distributed.initialize(*flags, **how)
    sys.stdout = results if jax.process_index() == 0 else open(os.devnull, "w")  # noqa: SIM115
    args.quiet |= jax.process_index() > 0
    return True
