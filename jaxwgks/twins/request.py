"""What the fits of both models are given."""

from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.data.source import Measurement
from jaxwgks.twins.folds import Folds
from jaxwgks.twins.report import share_of


class Options(NamedTuple):
    """The checked options of `Problem.fit`."""

    bayes_error: float | None
    n_components: int
    label_noise: Any
    seed: int
    progress: bool | None

    @property
    def random_state(self) -> int:
        """The seed as scikit-learn takes it."""
        return HostRandom(self.seed, "fit").one_below(2**32)


class RealRows(NamedTuple):
    """The real rows that a model may see: those of the classes that are large enough to be described.

    Attributes:
        cells: (columns, rows), in random order.
        labels: each row's place in `described`.
        described: the classes that these rows belong to.
        priors: of all the classes.
        folds: of these rows.
    """

    cells: Floats
    labels: Integers
    described: Integers
    priors: Floats
    folds: Folds

    def error_of(self, held_out: Floats) -> Measurement:
        """Returns the error of the (described, rows) held-out posteriors. The other classes count as missed."""
        own, seen = share_of(held_out.argmax(0) != self.folds.truth), float(self.priors[self.described].sum())
        return (
            own
            if len(self.described) == len(self.priors)
            else Measurement(1 - seen * (1 - own.value), own.stderr)
        )

    def losses_of(self, held_out: Floats) -> Floats:
        """Returns the Brier loss of each held-out row, which one confident mistake cannot swamp."""
        return np.asarray(((held_out - (self.folds.truth == np.arange(len(held_out))[:, None])) ** 2).sum(0))
