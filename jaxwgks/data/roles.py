"""What each feature does, traced through the maps."""

from typing import Any

import numpy as np

from jaxwgks.models import ClassModel
from jaxwgks.transforms.maps import Affine, Map, Select, Waves

_ROUNDING = 1e-10  # what an inverse leaves where it should have a zero


def _through_affine(step: Affine, needed: Any, related: Any, repeated: Any) -> tuple[Any, Any, Any]:
    needed, related, repeated = (np.pad(flags, (0, step.n_noise)) for flags in (needed, related, repeated))
    if step.matrix is None or step.matrix.ndim == 1:
        return needed, related, repeated
    size = np.linalg.norm(step.matrix, axis=0)
    reads = np.abs(step.inverse[:, needed]) * size[:, None]
    needed = (reads > _ROUNDING * reads.max(0)).any(1)
    return needed, (np.abs(step.matrix[related]) > _ROUNDING * size).any(0), np.zeros_like(needed)


def _through_waves(step: Waves, needed: Any, related: Any, repeated: Any) -> tuple[Any, Any, Any]:
    for partner, moves in zip(step.partner, step.amplitude != 0, strict=True):
        needed[partner[needed & moves]] = True  # a move can be undone only with the partner at hand
        related |= moves & related[partner]
    return needed, related, np.zeros_like(repeated)


def feature_roles(classes: ClassModel, maps: tuple[Map, ...]) -> list[str]:
    """The Bayes rule reads the informative features. Those that only depend on them are redundant or repeated."""
    needed = np.ones(classes.dim, bool)
    if classes.shared and classes.centers is not None and classes.densities[0].independent:
        needed = np.ptp(classes.centers, axis=(0, 1)) > 0
    related, repeated = needed.copy(), np.zeros_like(needed)
    for step in maps:
        if isinstance(step, Select):
            copy = step.origin[step.index] != np.arange(len(step.index))
            needed, related, repeated = (
                needed[step.index] & ~copy,
                related[step.index],
                repeated[step.index] | copy,
            )
        elif isinstance(step, Waves):
            needed, related, repeated = _through_waves(step, needed, related, repeated)
        else:
            needed, related, repeated = _through_affine(step, needed, related, repeated)
    roles = np.select([needed, repeated, related], ["informative", "repeated", "redundant"], "noise")
    return list(roles.tolist())
