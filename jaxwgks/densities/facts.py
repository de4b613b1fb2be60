"""What is known of a density: its symmetries, scale, support, bumps and jumps.

Built-in densities declare what they can. Anything else is found on first use, and kept for later calls.
"""

import hashlib
import threading
from collections import OrderedDict
from functools import cached_property, partial
from typing import Any

import numpy as np

from jaxwgks.base import runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import jax
from jaxwgks.densities import lines
from jaxwgks.densities.audit import Symmetries, audit
from jaxwgks.densities.density import Density, altered, refreshed
from jaxwgks.densities.families import family
from jaxwgks.densities.inspection import Inspection, inspected, may_be_rough
from jaxwgks.densities.probe import SLICE, held_arrays, hints, log_prob_along, probe_samples
from jaxwgks.densities.survey import Survey, survey

_REMEMBERED = 64  # densities, whose facts each take about a second and a megabyte
_VALUES = 2**22  # in the samples that give the middle
_SAMPLES, _POINTS = 2**12, 2**13  # of a survey
_SCAN = 2**20  # points, which lie 3e-5 of their distance apart out to 600,000 times the spread


_LIGHT_BUMP = lines.Bumps(one_bump=True, heavy_tails=False)
_BUMPS = dict.fromkeys(("gaussian", "laplace", "uniform"), _LIGHT_BUMP)  # A t's depend on its parameters.


@compiled(1)
def _inspected(dim: int, density: Density) -> Inspection:
    return inspected(density, dim, np.dtype(float), edges=True)


class Facts:
    """The facts of a density on `dim` features. `facts_of` makes one."""

    def __init__(self, density: Density, dim: int) -> None:
        self._density, self._dim, self._family = density, dim, family(density) or ""
        self._symmetries: dict[bool, Symmetries] = {}

    def symmetries(self, constant: bool) -> Symmetries:
        """Audits a user's density, and with `constant` also its integral."""
        if constant not in self._symmetries:
            with runtime.pinned():
                self._symmetries[constant] = audit(self._density, self._dim, constant)
        return self._symmetries[constant]

    @cached_property
    def bulk(self) -> tuple[Floats, Floats]:
        """The median of each feature, and 64 differences between samples, which show their scale."""
        x = probe_samples(self._density, int(np.clip(_VALUES // self._dim, 2, 2**10)), self._dim)
        return np.median(x, axis=0), np.diff(x[:65], axis=0)

    def bumps(self, axes: Floats) -> lines.Bumps:
        """Returns its shape along random lines, and along the directions in `axes`."""
        return _BUMPS.get(self._family) or lines.bumps(self._density, self._dim, axes)

    @cached_property
    def is_rough(self) -> bool:
        """Whether it has a jump or a steep edge, as the kernels judge that."""
        with runtime.pinned():
            return may_be_rough(self._density) and bool(_inspected(self._dim, self._density).is_rough)

    @cached_property
    def survey(self) -> Survey:
        """For one feature: its spread, its support, and where its bumps and jumps lie."""
        density, may_hide = self._density, self._family in ("", "mixture")
        samples = probe_samples(density, _SAMPLES, 1)[:, 0]
        places = hints(held_arrays(density, 1)) if may_hide else np.zeros(0)
        with runtime.pinned():
            return survey(partial(log_prob_along, density), samples, places, _POINTS, _SCAN * may_hide)

    @cached_property
    def span(self) -> float:
        """For one feature: its spread, plus the distance between the outermost places where it rises again."""
        found = self.survey
        if found.one_bump:
            return float(found.spread)
        x = found.edges(SLICE - 1)
        with runtime.pinned(), np.errstate(invalid="ignore"):
            change = np.diff(log_prob_along(self._density, x))
        last_rise, first_fall = np.flatnonzero(change > 1e-9)[-1] + 1, np.flatnonzero(change < -1e-9)[0]
        return float(abs(x[last_rise] - x[first_fall]) + found.spread)


_known: OrderedDict[Any, Facts] = OrderedDict()
_lock = threading.Lock()


def facts_of(density: Density, dim: int) -> Facts:
    """Returns the facts of a density whose fingerprint is up to date."""
    leaves, structure = jax.tree.flatten(density)
    arrays = list(map(np.asarray, leaves))
    digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()
    key = structure, tuple((array.shape, array.dtype) for array in arrays), digest, dim
    with _lock:
        if key not in _known:
            # A copy, since the caller may later change an array of parameters in place.
            _known[key] = Facts(jax.tree.unflatten(structure, [array.copy() for array in arrays]), dim)
        _known.move_to_end(key)
        if len(_known) > _REMEMBERED:
            _known.popitem(last=False)
        return _known[key]


def audited(density: Density, dim: int, *, constant: bool = False) -> Density:
    """Returns the density as it stands now. A user's is checked, and marked with the symmetries that it has."""
    if family(density):
        return density
    density = refreshed(density, dim)
    return altered(density, **facts_of(density, dim).symmetries(constant)._asdict())
