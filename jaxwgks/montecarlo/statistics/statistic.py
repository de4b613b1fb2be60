"""The interface of a statistic: a function of one sample's posteriors, whose mean over all samples is wanted."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from jaxwgks.base.lazy import namespace
from jaxwgks.models import ClassModel
from jaxwgks.models.model import Points, log_total


class Scored(NamedTuple):
    """n samples and what is known of their classes. Arrays have the samples on their last axis."""

    log_posteriors: Any  # (k, n)
    log_priors: Any  # (k, 1)
    x: Any  # (d, n): the points, before any transforms
    rows: Any  # their `Rows`, for a statistic that needs more random numbers


class Span(NamedTuple):
    """The statistic is `offset` plus `scale` times the mean of its values. Each is a number, or one for each λ."""

    offset: Any = 0.0
    scale: Any = 1.0


@dataclass(frozen=True)
class Statistic:
    """A subclass is a frozen dataclass under `@pytree`, whose fields are arrays or None."""

    name: ClassVar[str]  # of its column in the output
    is_error: ClassVar[bool] = False  # whether it is the Bayes error itself, which every method serves

    def values(self, sample: Scored) -> Any:
        """Returns a value in [0, 1] for each sample. The bounds are what makes its intervals hold."""
        raise NotImplementedError

    def span(self, model: ClassModel, lam: Any) -> Span:
        """Returns what turns the mean of `values` into the statistic, for NumPy edge lengths."""
        return Span()

    @property
    def regrets(self) -> Any:
        """If only mistakes add to it: the (k, k) values of predicting each class (column) for each class (row).

        The diagonal is 0 and the rest positive. The methods for rare errors serve a statistic that has these.
        """
        return None

    def values_held(self, model: ClassModel) -> int:
        """Returns the size of one sample's largest array in `values`."""
        return model.k

    def arguments(self) -> Any:
        """Returns the arrays by which a checkpoint tells it from another statistic of the same name."""
        return ()


def scored(model: ClassModel, lam: Any, points: Points, rows: Any, guarded: bool = False) -> Scored:
    """Scores the points at one edge length. `guarded` is as in `ClassModel.log_clusters`."""
    scores = model.log_joint(lam, points, guarded)
    xp = namespace(scores)
    scores = scores - scores.max(0, keepdims=True)
    priors = xp.asarray(model.class_priors, scores.dtype)
    log_priors = xp.log(priors / priors.sum())[:, None]
    return Scored(scores - log_total(scores, 0)[None], log_priors, lam * points.own + points.offset, rows)
