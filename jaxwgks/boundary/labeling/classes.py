"""The order of a user's classes, which decides the label of each row of a twin."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Integers


def ordered_classes(labels: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """The distinct labels, and each row's place among them."""
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    # Labels of different types have no order of their own.
    classes = sorted(dict.fromkeys(labels), key=str)
    place = {label: i for i, label in enumerate(classes)}
    return np.fromiter(classes, object), np.fromiter(map(place.get, labels), np.int64)
