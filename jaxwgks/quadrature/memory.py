"""Keeps the quadrature's work for the length of one table, whose rounds come back to the same edge lengths."""

from collections.abc import Callable, MutableMapping

import numpy as np

from jaxwgks.base.checks import Floats


class Memory:
    """Results by edge length. `store` may be a checkpoint's, and `added` is then its chance to save them.

    Attributes:
        precise: the edge lengths that this run has taken to their tolerance. What the store held before is not among
            them, so that a run which continues takes the same course as one that never stopped.
    """

    def __init__(self, store: MutableMapping[str, Floats], added: Callable[[], None]) -> None:
        self._store, self._added = store, added
        self.precise: set[float] = set()

    def recall(self, name: str, lam: Floats, work: Callable[[Floats], Floats]) -> Floats:
        """Returns a row for each λ, and calls `work` for those that are not yet stored under this name."""
        keys = [f"quadrature {name} {each.hex()}" for each in lam.tolist()]
        if new := [i for i, key in enumerate(keys) if key not in self._store]:
            self._store.update(zip((keys[i] for i in new), work(lam[new]), strict=True))
            self._added()
        return np.array([self._store[key] for key in keys])
