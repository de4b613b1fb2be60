"""How much memory this process may still take, on the host and on its device."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from jaxwgks.base import plans, runtime

_PROCESS, _GROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")
_NEGLIGIBLE = 2**24  # bytes; small calls are not worth reading the limits for


def _lines(path: Path) -> list[str]:
    """Returns a file's lines, or none where the system has no such file."""
    try:
        return path.read_text().splitlines()
    except OSError:
        return []


def _group_limits() -> Iterator[int]:
    """Yields the memory limits of the control group and those above it, which Slurm and Docker set."""
    for line in _lines(_PROCESS / "cgroup"):
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, file = (_GROUPS / "memory", "memory.limit_in_bytes") if controllers else (_GROUPS, "memory.max")
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            yield from (int(word) for word in _lines(root / folder / file) if word.isdecimal())


def available() -> tuple[float, str]:
    """Returns the bytes left under the tightest limit, after what this process holds, and the name of that limit."""
    if sys.platform == "win32":
        return math.inf, "this machine"
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    pages = "".join(_lines(_PROCESS / "statm")).split() or ["0"] * 6
    mapped, resident, of_files, _, _, data = (page * int(word) for word in pages[:6])
    held = resident - of_files
    left = [(os.sysconf("SC_PHYS_PAGES") * page - held, "this machine")]
    left += [(limit - held, "this job's control group") for limit in _group_limits()]
    for kind, used, name in (
        (resource.RLIMIT_AS, mapped, "the address-space limit (ulimit -v)"),
        (resource.RLIMIT_DATA, data, "the data limit (ulimit -d)"),
    ):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            left.append((limit - used, name))
    return min(left)


def give_back() -> None:
    """Returns freed memory to the system. glibc would keep what XLA's compiler threads once used."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def _require(what: str, size: float, left: float, where: str, remedy: str) -> None:
    if size > left:
        needs, has = (f"{n / 1e9:,.{1 if size >= 1e10 else 2}f} GB" for n in (size, max(left, 0)))
        raise ValueError(f"{what} would need {needs} of memory, and {where} has {has} left; {remedy}")


def fits_memory(what: str, size: float, remedy: str = "ask for less") -> None:
    """Refuses to go on if `size` more bytes cannot fit on the host."""
    if size > _NEGLIGIBLE:
        _require(what, size, *available(), remedy)


def fits_device(what: str, size: float, remedy: str = "ask for less") -> None:
    """Refuses to go on if `size` more bytes cannot fit on JAX's device, where the device tells its limit."""
    device = runtime.device()
    if (free := plans.free_bytes(device)) is not None:
        _require(what, size, free, "the device", remedy)
    elif device.platform == "cpu":
        fits_memory(what, size, remedy)
