"""What a command-line process sets up before JAX starts: its compilation cache, and the other processes."""

import os
import sys
from pathlib import Path
from typing import Any

from jaxwgks.cli.options import Args, Parser, count


def add_hosts(parser: Parser) -> None:
    group = parser.add_argument_group(
        "several hosts, each running this same command; found by itself under srun"
    )
    group.add_argument("--coordinator", metavar="HOST:PORT", help="a free port on the host of rank 0")
    group.add_argument("--processes", type=count, help="how many there are; 1 keeps a Slurm task to itself")
    group.add_argument("--rank", type=count, help="this one's number, from 0; rank 0 writes the results")


def keep_compilations() -> None:
    """In the user's cache folder, unless JAX's own variable names another or the folder cannot be written."""
    import jax

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        usual = {"darwin": "~/Library/Caches", "win32": "~/AppData/Local"}.get(sys.platform, "~/.cache")
        folder = Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or usual), "jaxwgks")
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError:
            return
        if not os.access(folder, os.W_OK):
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def join_hosts(args: Args) -> None:
    """Starts `jax.distributed` if the flags or Slurm ask for it, and silences every process but the first."""
    import jax

    if not hasattr(args, "rank") or (args.processes == 1 and not args.rank):
        return
    flags, env = (args.coordinator, args.processes, args.rank), os.environ
    under_srun = "SLURM_STEP_NODELIST" in env and int(env.get("SLURM_NTASKS", 1)) > 1
    how: dict[str, Any] = {"cluster_detection_method": "slurm" if under_srun else "deactivate"}
    if under_srun:
        # JAX would give each task one GPU. That is wrong for a task alone on its node, or bound to a GPU already.
        alone = env["SLURM_NTASKS"] == env.get("SLURM_STEP_NUM_NODES")
        how["local_device_ids"] = [] if alone or "," not in env.get("CUDA_VISIBLE_DEVICES", ",") else None
    elif flags == (None, None, None):
        return
    elif None in flags or args.rank >= args.processes:
        raise ValueError("give --coordinator, --processes and --rank together, with the rank below the count")
    if args.coordinator is not None:
        host, _, port = args.coordinator.rpartition(":")
        if not (host and port.isdecimal()):
            raise ValueError(f"--coordinator takes HOST:PORT; got {args.coordinator}")
        if host in ("localhost", "127.0.0.1", "[::1]"):  # JAX would listen on every interface
            how["coordinator_bind_address"] = args.coordinator

    # The collectives' libraries print to standard output, which is for results.
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    jax.distributed.initialize(*flags, **how)
    sys.stdout = results if jax.process_index() == 0 else open(os.devnull, "w")  # noqa: SIM115
    args.quiet |= jax.process_index() > 0
