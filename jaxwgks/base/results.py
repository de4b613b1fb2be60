"""What result objects have in common."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class AccuracyWarning(UserWarning):
    """A result is less accurate than was asked for, or than its user would assume."""


def frozen(array: NDArray[Any]) -> Any:
    """The array made read-only, or its one value if it has no axes."""
    array.flags.writeable = False
    return array[()]


def brief(value: Any, digits: int = 6) -> str:
    """A scalar or a few values in full, and a larger array by its shape."""
    if np.ndim(value) == 0:
        return f"{value:.{digits}g}"
    if np.ndim(value) == 1 and len(value) <= 3:
        return f"[{', '.join(brief(v, digits) for v in value)}]"
    return f"<{'×'.join(map(str, np.shape(value)))} array>"
