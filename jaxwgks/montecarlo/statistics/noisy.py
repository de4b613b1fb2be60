"""Posteriors of labels that pass through noise, and the error under noise that depends on the row."""

from dataclasses import dataclass
from typing import Any, ClassVar

from jaxwgks.base.lazy import namespace, pytree
from jaxwgks.base.operations import matmul
from jaxwgks.models import ClassModel
from jaxwgks.montecarlo.statistics.statistic import Scored, Statistic


def noisy_posteriors(sample: Scored, noise: Any) -> Any:
    """Returns the (k, n) posteriors of the labels as delivered.

    `noise` is a rate, a (k, k) matrix, or a function from the samples' rows and points to (n, k, k) matrices.
    """
    xp = namespace(sample.log_posteriors)
    clean = xp.exp(sample.log_posteriors)
    if callable(noise):
        return (noise(sample.rows, sample.x).transpose(1, 2, 0) * clean[:, None]).sum(0)
    if noise.ndim:
        return matmul(noise.T, clean)
    return clean * (1 - noise) + (1 - clean) * noise / (len(clean) - 1)


@pytree
@dataclass(frozen=True)
class NoisyError(Statistic):
    noise: Any  # a function, as in `noisy_posteriors`
    marks: Any  # its matrices at some rows

    name: ClassVar[str] = "noisy error"

    def values(self, sample: Scored) -> Any:
        return 1 - noisy_posteriors(sample, self.noise).max(0)

    def values_held(self, model: ClassModel) -> int:
        return model.k**2

    def arguments(self) -> Any:
        return (self.marks.round(5),)  # a function may compute in float32, which devices round differently
