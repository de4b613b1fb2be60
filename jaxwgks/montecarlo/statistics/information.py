"""The mutual information of the features and the label, in nats.

It is the mean of the posterior's Kullback-Leibler divergence from the labels' shares. That is never negative, so
a small information keeps its relative precision, which a difference of two entropies would lose.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from jaxwgks.base.lazy import namespace, pytree
from jaxwgks.models import ClassModel
from jaxwgks.montecarlo.statistics.noisy import noisy_posteriors
from jaxwgks.montecarlo.statistics.statistic import Scored, Span, Statistic


def divergence(log_posteriors: Any, log_shares: Any) -> Any:
    """Returns Σ p·log(p/share) over the first axis, with a finite gradient where p is 0."""
    xp = namespace(log_posteriors)
    impossible = xp.isneginf(log_posteriors)
    log_p = xp.where(impossible, 0, log_posteriors)
    return xp.where(impossible, 0, xp.exp(log_p) * (log_p - log_shares)).sum(0)


@pytree
@dataclass(frozen=True)
class Information(Statistic):
    noise: Any = None  # of the labels, as in `noisy_posteriors`
    shares: Any = None  # (k,), positive: of the labels after that noise

    name: ClassVar[str] = "information"

    def values(self, sample: Scored) -> Any:
        xp, log_p, log_shares = namespace(sample.log_posteriors), sample.log_posteriors, sample.log_priors
        if self.noise is not None:
            log_p, log_shares = xp.log(noisy_posteriors(sample, self.noise)), xp.log(self.shares)[:, None]
        return xp.clip(divergence(log_p, log_shares) / -log_shares.min(), 0, 1)

    def span(self, model: ClassModel, lam: Any) -> Span:
        """Copies of one density at one place tell exactly nothing, which no number of samples could show."""
        most = -np.log((model.class_priors if self.noise is None else self.shares).min())
        return Span(0.0, np.where((lam == 0) & model.shared & (not callable(self.noise)), 0, most))

    def values_held(self, model: ClassModel) -> int:
        return model.k ** (2 if callable(self.noise) else 1)
