"""What several processes must agree on, once `jax.distributed` is initialised. With one, all of it is trivial."""

import dataclasses
import hashlib
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from jaxwgks.base import runtime
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array, is_loaded, jax

_ENDINGS = signal.SIGINT, signal.SIGTERM


def _alone() -> bool:
    return not is_loaded() or jax.process_count() == 1


def is_leader() -> bool:
    """Tells whether this is the process that reads and writes files."""
    return _alone() or jax.process_index() == 0


@compiled(1)
def _largest(mesh: Any, rows: Array) -> Array:
    return jax.lax.with_sharding_constraint(rows.max(0), jax.NamedSharding(mesh, jax.P()))


def largest(values: Any) -> Any:
    """Returns the maximum of each entry over the processes. JAX's own helpers need equally many devices on each."""
    values, mesh = np.asarray(values), jax.sharding.Mesh(np.array(jax.devices()), ("all",))
    with runtime.pinned():
        sharding = jax.NamedSharding(mesh, jax.P("all"))
        rows = jax.make_array_from_callback((mesh.size, *values.shape), sharding, lambda _: values[None])
        return np.asarray(_largest(mesh, rows).addressable_data(0))


def on_leader(work: Callable[[], bytes | None]) -> bytes:
    """Runs `work` in one process. Every process gets its bytes, or raises its error."""
    if _alone():
        return work() or b""
    message = b""
    if is_leader():
        try:
            message = b"+" + (work() or b"")
        except (ValueError, OSError, ImportError) as error:
            message = b"-" + str(error).encode()
    size = int(largest(np.int64(len(message))))
    message = largest(np.frombuffer(message.ljust(size, b"\0"), np.uint8)).tobytes()
    if message.startswith(b"-"):
        raise ValueError(message[1:].decode())
    return message[1:]


def _fingerprint(value: Any) -> Iterator[bytes]:
    """Yields the bytes of the value that must match on every host.

    A function goes by its name, since its address differs. Names do not tell one user's function from another,
    so a class model goes by its description, which holds values of its densities' functions.
    """
    if isinstance(value, dict):
        value = sorted(value.items())
    elif hasattr(type(value), "describe"):
        value = type(value), vars(value), value.describe()["density"]
    elif hasattr(type(value), "tree_flatten"):
        value = type(value), value.tree_flatten()
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = type(value), vars(value)
    if isinstance(value, list | tuple):
        for part in value:
            yield from _fingerprint(part)
    elif isinstance(value, np.ndarray | np.generic | float | jax.Array):
        array = np.asarray(value)
        with np.errstate(over="ignore"):  # Hosts may round the last bits of a float differently.
            yield (
                str(array.shape).encode()
                + (array.astype("f") if array.dtype.kind == "f" else array).tobytes()
            )
    elif isinstance(value, str | int | None):
        yield repr(value).encode()
    else:
        yield getattr(value, "__qualname__", type(value).__qualname__).encode()
        yield from _fingerprint([leaf for leaf in jax.tree.leaves(value) if leaf is not value])


def require_same(*parts: Any) -> None:
    """Raises unless all processes pass the same parts. Adding up different work would be silently wrong."""
    if _alone():
        return
    digest = np.frombuffer(hashlib.sha256(b"/".join(_fingerprint(parts))).digest(), np.uint32)
    most, least = largest([digest, ~digest])
    if (most != ~least).any():
        raise ValueError(
            "the processes asked for different work; give them all the same arguments, or run them apart "
            "(--processes 1)"
        )


@contextmanager
def voting(shared: bool) -> Iterator[Callable[[int], int]]:
    """Gives a function, the vote, that returns the least of the numbers that the processes pass it.

    Unless the work is `shared`, each gets its own number back.

    Under `jax.distributed`, which would swallow SIGTERM, that signal and Ctrl-C wait for the next vote. There
    they end every process at the same point, so that none is left waiting for another.
    """
    if not jax.distributed.is_initialized():
        yield lambda proposal: proposal
        return
    caught, before = [0], {}
    if threading.current_thread() is threading.main_thread():
        before = {each: signal.signal(each, lambda number, _: caught.append(number)) for each in _ENDINGS}

    def vote(proposal: int) -> int:
        votes = np.array([-proposal, max(caught)], np.int64)
        least, number = (largest(votes) if shared and not _alone() else votes).tolist()
        if number:
            caught[:] = [0]
            if callable(handler := before.get(number)):
                handler(number, None)
            else:
                raise SystemExit(128 + number)
        return -least

    try:
        yield vote
        vote(0)
    finally:
        for each, handler in before.items():
            signal.signal(each, handler or signal.SIG_DFL)
