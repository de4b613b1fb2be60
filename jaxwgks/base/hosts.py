"""What several processes must agree on, once `jax.distributed` is initialised. With one, all of it is trivial."""

import hashlib
from collections.abc import Callable

import jax
import numpy as np

from jaxwgks.base import runtime


def is_leader() -> bool:
    """Whether this is the process that reads and writes files."""
    return jax.process_index() == 0


def on_leader(work: Callable[[], bytes | None]) -> bytes:
    """Runs `work` in one process. Every process gets its bytes, or raises its error."""
    if jax.process_count() == 1:
        return work() or b""
    from jax.experimental.multihost_utils import broadcast_one_to_all

    message = b""
    if is_leader():
        try:
            message = b"+" + (work() or b"")
        except (ValueError, OSError, ImportError) as error:
            message = b"-" + str(error).encode()
    with runtime.pinned():
        size = int(broadcast_one_to_all(np.int64(len(message))))
        shared = broadcast_one_to_all(np.frombuffer(message.ljust(size), np.uint8))
    message = np.asarray(shared, np.uint8).tobytes()
    if message.startswith(b"-"):
        raise ValueError(message[1:].decode())
    return message[1:]


def require_same(*parts: object) -> None:
    """Processes that add up different work would give wrong numbers without a sign."""
    if jax.process_count() == 1:
        return
    from jax.experimental.multihost_utils import process_allgather

    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(parts):
        array = np.asarray(leaf)
        with np.errstate(over="ignore"):  # hosts may round the last bits of a float differently
            digest.update((array.astype(np.float32) if array.dtype.kind == "f" else array).tobytes())
    with runtime.pinned():
        digests = np.asarray(process_allgather(np.frombuffer(digest.digest(), np.uint32)))
    if (digests != digests[0]).any():
        raise ValueError(
            "the processes asked for different work; give them all the same arguments, or run them apart "
            "(--processes 1)"
        )
