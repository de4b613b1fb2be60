"""What result objects have in common."""

import inspect
import math
import warnings
from enum import StrEnum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The packages whose frames lie between a user's call and a warning.
_BETWEEN = "jaxwgks", "contextlib", "functools"


class AccuracyWarning(UserWarning):
    """A result is less accurate than was asked for, or than its user would assume."""


class Status(StrEnum):
    """How far a result can be trusted. Each equals its name in lower case, so `status == "converged"` works."""

    CONVERGED = auto()  # It is as accurate as was asked for.
    IMPRECISE = auto()  # Its uncertainty is right, but wider than was asked for.
    UNRESOLVED = auto()  # Only an upper bound is known.
    UNTRUSTED = auto()  # The method cannot reach it, and more work would not help.


def statuses(converged: Any, resolved: Any = True, trusted: Any = True) -> Any:
    """Returns an array with the status of each cell."""
    number = np.where(converged, 0, np.where(trusted, np.where(resolved, 1, 2), 3))
    return np.array(list(Status), object)[number.ravel()].reshape(number.shape)


def warn(message: str) -> None:
    """Gives an `AccuracyWarning` that points at the user's own line, however deep the call has gone."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _BETWEEN:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AccuracyWarning, stacklevel=level)


def frozen(array: NDArray[Any]) -> Any:
    """Makes the array read-only, and returns it, or its one value if it has no axes."""
    array.flags.writeable = False
    return array[()]


def measured(value: Any, stderr: Any, high: Any = 0.0, resolved: Any = True) -> Any:
    """Writes values down to the second digit of their standard errors, or the bound `high` where not `resolved`."""

    def text(value: float, stderr: float, high: float, resolved: bool) -> str:
        if not resolved:
            unit = 10.0 ** (math.floor(math.log10(max(high, 1e-300))) - 1)
            return f"<{math.ceil(high / unit - 1e-9) * unit:.2g}"
        if not (value and 0 < stderr < math.inf):
            return f"{value:.10g}"
        digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(stderr)) + 2
        return f"{value:#.{min(max(digits, 1), 16)}g}".replace(".e", "e").rstrip(".")

    return np.vectorize(text, [object])(value, stderr, high, resolved)[()]


def brief(value: Any, digits: int = 6) -> str:
    """Returns a scalar or a few values in full, and a larger array by its shape."""
    if np.ndim(value) == 0:
        return value if isinstance(value, str) else f"{value:.{digits}g}"
    if np.ndim(value) == 1 and len(value) <= 3:
        return f"[{', '.join(brief(v, digits) for v in value)}]"
    return f"<{'×'.join(map(str, np.shape(value)))} array>"
