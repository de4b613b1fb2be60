"""Notices when this process was forked from one in which JAX had started.

A fork copies no threads, so the child would wait for JAX's forever. Data loaders fork their workers by default.
"""

import os
import sys

_inherited = False


def _note_fork() -> None:
    global _inherited
    # JAX has no public way to ask this without starting. One that was only imported works in the child.
    backends = getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", "jax" in sys.modules)
    _inherited = bool(backends)


def jax_is_unusable() -> bool:
    return _inherited


def require_jax() -> None:
    if _inherited:
        raise RuntimeError(
            "this needs JAX, which cannot run in a process that was forked after JAX had started. Start the workers "
            'with "spawn", as in DataLoader(multiprocessing_context="spawn") or multiprocessing.get_context("spawn"). '
            "Only Gaussian rows, and the posteriors of small batches of them, work after a fork"
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
