"""The least expected cost, where a matrix gives the cost of each prediction for each class.

The error under a matrix of label noise and the balanced error are such costs too.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks
from jaxwgks.base.lazy import namespace, pytree
from jaxwgks.base.operations import matmul
from jaxwgks.models import ClassModel
from jaxwgks.montecarlo.statistics.statistic import Scored, Span, Statistic


@pytree
@dataclass(frozen=True)
class Cost(Statistic):
    """The cost of predicting j for class c is least[c] + unit·excess[c, j]."""

    least: Any  # (k,)
    unit: Any
    excess: Any  # (k, k), with a column that has no entry above 1
    diagonal_is_best: Any  # () if each class's own prediction is its only cheapest, and else None

    name: ClassVar[str] = "cost"

    @classmethod
    def of(cls, cost: ArrayLike, k: int) -> Self:
        """Checks a caller's matrix, whose entry [c, j] is the cost of predicting j for a row of class c."""
        matrix = checks.cost_matrix(cost, k)
        excess = matrix - matrix.min(1, keepdims=True)
        unit = excess.max(0).min()  # the most that the safest constant prediction can lose
        is_best = ((excess > 0) != np.eye(k, dtype=bool)).all()
        return cls(matrix.min(1), unit, excess / (unit or 1), () if is_best else None)

    def values(self, sample: Scored) -> Any:
        return matmul(self.excess.T, namespace(sample.log_posteriors).exp(sample.log_posteriors)).min(0)

    def span(self, model: ClassModel, lam: Any) -> Span:
        return Span(model.class_priors @ self.least, self.unit)

    @property
    def regrets(self) -> Any:
        return None if self.diagonal_is_best is None else self.excess

    def arguments(self) -> Any:
        return self.least, self.unit, self.excess
