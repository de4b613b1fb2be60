"""The result of a search."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from jaxwgks.base.results import brief, measured
from jaxwgks.curves.answers import Step
from jaxwgks.curves.search.gradient import Searched


@dataclass(frozen=True, repr=False, eq=False)
class Solution:
    """The result of a search. The first seven fields have the targets' shape, or are scalars.

    Attributes:
        lam, lam_stderr: the edge length and its standard error.
        error, error_stderr: at `lam`, unsmoothed, from samples that the search did not see. Without
            sampling, the standard errors are the change between two resolutions.
        converged: whether |error - target| + 2·error_stderr is within `error_tol`, and under the target.
        status: for each target `converged`, or else `imprecise`, `unresolved` or `untrusted`.
        other_crossings: whether the grid saw the error rise above the target again.
        target: the errors asked for.
        solver: `exact`, `quadrature`, `gradient` or `multisection`, joined by + where targets differed.
        method, device: of the samples.
        history: every measurement, with its `stage`, `k`, `lam`, `error`, `stderr` and `n_samples`.
    """

    lam: Any
    lam_stderr: Any
    error: Any
    error_stderr: Any
    converged: Any
    other_crossings: Any
    target: Any
    solver: str
    method: str
    device: str
    history: tuple[Step, ...]
    status: Any
    _searched: Searched | None = field(default=None, kw_only=True)

    @property
    def gradient(self) -> Any:
        """dλ/dθ at a fixed error: a dict like the density's `params`, or a list of them for a list of densities.

        The dict also has `centers` and `priors`, if they were given; a list has them as attributes. The priors'
        gradient is for a change that is then divided by its sum. Each value has the targets' shape and then the
        parameter's, and is NaN for a parameter used as an index. It is computed on first use.
        """
        return self._gradients[0]

    @property
    def gradient_stderr(self) -> Any:
        """The standard errors of `gradient` at `lam`, in the same form."""
        return self._gradients[1]

    @cached_property
    def _gradients(self) -> list[Any]:
        if self._searched is None:
            raise ValueError(
                "a copied or pickled solution has no density; use its gradient before copying it"
            )
        if not np.all(self.converged):
            raise ValueError(
                "the search did not converge, so there is no edge length to take the gradient at"
            )
        return self._searched.gradients(np.asarray(self.lam), np.asarray(self.target))

    def __getstate__(self) -> dict[str, Any]:
        """A density's functions often cannot be pickled."""
        return {**vars(self), "_searched": None}

    def __repr__(self) -> str:
        few = np.size(self.lam) <= 3
        pairs = (self.lam, self.lam_stderr), (self.error, self.error_stderr)
        lam, error = (brief(measured(*pair) if few else pair[0]) for pair in pairs)
        return (
            f"Solution(lam={lam}, lam_stderr={brief(self.lam_stderr, 2)}, error={error}, solver={self.solver!r}, "
            f"converged={bool(np.all(self.converged))})"
        )
