"""The Bayes error: the mean of 1 minus the largest posterior."""

from dataclasses import dataclass
from typing import Any, ClassVar

from jaxwgks.base.lazy import namespace, pytree
from jaxwgks.montecarlo.statistics.statistic import Scored, Statistic


@pytree
@dataclass(frozen=True)
class Error(Statistic):
    name: ClassVar[str] = "error"
    is_error: ClassVar[bool] = True

    def values(self, sample: Scored) -> Any:
        return -namespace(sample.log_posteriors).expm1(sample.log_posteriors.max(0))
