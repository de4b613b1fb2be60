"""The failures that a user can mend, each as one line. Any other is a bug, and keeps its traceback."""

import os
import sys

from jaxwgks.base.extras import MissingExtraError

_LESS = "ask for fewer rows, features, classes or cells at a time"


def missing_device(kind: str | None) -> str | None:
    """Returns why JAX cannot start this kind of device, or None if it can. A `kind` of None means the default."""
    import jax

    try:
        jax.local_devices(backend=kind)
    except (RuntimeError, AssertionError) as error:  # JAX asserts if JAX_PLATFORMS leaves it no back end.
        platforms = os.environ.get("JAX_PLATFORMS")
        cause = "; ".join(filter(None, [platforms and f"JAX_PLATFORMS is {platforms}", str(error)]))
        return (
            f"JAX sees no {kind.upper() if kind else 'usable'} device ({cause}); for a GPU run pip install "
            '".[cuda12]" or ".[cuda13]" in your clone, or else use --device cpu'
        )
    return None


def explain(error: Exception) -> str | None:
    """Returns the line to show for an error that the user can mend, and None for any other."""
    text = str(error)
    detail = f" ({text.splitlines()[0]:.150})" if text else ""
    if isinstance(error, MemoryError) or "std::bad_alloc" in text:
        return f"out of memory{detail}; {_LESS}, or give the job more memory"
    if "RESOURCE_EXHAUSTED" in text or "Out of memory" in text:
        return (
            f"out of memory on the device{detail}; {_LESS}, or use a device with more, such as --device cpu"
        )
    if isinstance(error, ValueError | OSError | MissingExtraError):
        return text
    # JAX starts its back end at the first use, wherever that is.
    if isinstance(error, RuntimeError | AssertionError) and "jax" in sys.modules:
        return missing_device(None) or (text if text.startswith("Unable to initialize backend") else None)
    return None
