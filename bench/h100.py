"""XLA's CUDA compiler, pointed at a description of an H100, so that it needs no card. Import this before JAX."""

import logging
import math
import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

_folder = tempfile.TemporaryDirectory()
os.environ.update(
    JAX_PLATFORMS="cpu", XLA_FLAGS=f"--xla_dump_to={_folder.name} --xla_dump_hlo_module_re=jit_planned"
)
logging.getLogger("jax._src.xla_bridge").disabled = True  # it would report the missing driver

import jax  # noqa: E402

KIB, MULTIPROCESSORS = 1024, 132
_CARD = {
    "core_count": MULTIPROCESSORS,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": KIB,
    "threads_per_core_limit": 2 * KIB,
    **{f"thread_dim_limit_{axis}": n for axis, n in zip("xyz", (KIB, KIB, 64), strict=True)},
    **{f"block_dim_limit_{axis}": 2**n - 1 for axis, n in zip("xyz", (31, 16, 16), strict=True)},
    **{f"registers_per_{unit}_limit": 64 * KIB for unit in ("core", "block")},
    **{
        f"shared_memory_per_{unit}": n * KIB
        for unit, n in (("block", 48), ("block_optin", 227), ("core", 228))
    },
    "l2_cache_size": 50 * KIB**2,
    "device_memory_size": 79 * KIB**3,
    "memory_bandwidth": 3352 * 10**9,
    **{f"{part}_version": '"13.0.0"' for part in ("driver", "runtime", "compile_time_toolkit")},
    "dnn_version": '"9.10.0"',
    "cuda_compute_capability": "{major: 9 feature_extension: ACCELERATED_FEATURES}",
}


class Counts(NamedTuple):
    kernels: int  # one inside a loop counts once
    waits: int  # loops and branches at which the device waits for the host
    atomics: int  # updates, in all the scatters that may hit an address twice
    megabytes: float
    seconds: float  # of CPU time, to compile


def _seconds():
    """CPU time, with that of NVIDIA's assembler, which XLA runs as a child process."""
    return sum(os.times()[:4])


def counts(function, *arguments):
    from jax.experimental.topologies import get_topology_desc

    card = " ".join(f"{name}: {value}" for name, value in _CARD.items())
    config = f'platform_name: "CUDA" dnn_version_info {{major: 9 minor: 10}} gpu_device_info {{{card}}}'
    (device,) = get_topology_desc(platform="cuda", target_config=config, topology="1x1x1").devices

    def planned(*arguments):
        return function(*arguments)

    def abstract(value):
        kind = jax.typeof(value)
        return jax.ShapeDtypeStruct(
            kind.shape, kind.dtype, sharding=jax.sharding.SingleDeviceSharding(device)
        )

    for old in Path(_folder.name).iterdir():
        old.unlink()
    began = _seconds()
    program = jax.jit(planned).lower(*jax.tree.map(abstract, arguments)).compile()
    seconds, text = _seconds() - began, program.as_text()
    (launches,) = Path(_folder.name).glob("*thunk_sequence.txt")
    sizes = {
        name: math.prod(map(int, re.findall(r"\d+", shape)))
        for name, shape in re.findall(r"(%\S+) = \w+\[(.*?)\]", text)
    }
    return Counts(
        len(re.findall(r"\bk(Custom)?Kernel\b", launches.read_text())),
        len(re.findall(r" conditional\(| while\((?!.*known_trip_count)", text)),
        sum(
            sizes[name]
            for name in re.findall(r" scatter\(\S+ \S+ (%[\w.-]+)\)(?!.*unique_indices=true)", text)
        ),
        program.memory_analysis().temp_size_in_bytes / 1e6,
        seconds,
    )
