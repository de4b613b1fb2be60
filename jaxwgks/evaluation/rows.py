"""The rows that a model is scored on, with their true posteriors and their weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.base.random.streams import named_stream
from jaxwgks.data.classes import ClassSource
from jaxwgks.data.noise import delivered_shares
from jaxwgks.problems.problem import Problem

_BATCH_VALUES = 2**20  # A batch's arrays take 8 MB each, whatever the number of rows.
_LEAST_BATCH = 16  # With very many classes, single rows would make each call's overhead dominate.


class Truth(NamedTuple):
    """The (n, k) true posteriors of the labels as delivered, their logarithms, and each row's importance weight."""

    log_p: Floats
    p: Floats
    weights: Floats


def seed_for(seed: int, purpose: str) -> int:
    """Derives a seed for `Problem.sample` that is unrelated to `seed`, and too large to be picked by chance."""
    return int.from_bytes(named_stream(seed, purpose).astype(">u4").tobytes()) + 2**64


class ScoredRows(ABC):
    """The n rows of an evaluation, which can be read many times. By default all have the weight 1.

    Attributes:
        max_weight: for each class c, the largest value that a row's weight × p_c can have before label noise.
        priors: the shares of the labels as delivered, or None if they must be estimated from the rows.
        bayes_error: the Bayes error if it is known exactly, and otherwise None.
    """

    def __init__(self, problem: Problem, n: int) -> None:
        self.problem, self.n = problem, n
        self.batch_size = max(_LEAST_BATCH, _BATCH_VALUES // max(problem.k, problem.n_features))
        self.max_weight = np.ones(problem.k)
        self.priors: Floats | None = None
        self.bayes_error: float | None = None

    @abstractmethod
    def whole(self) -> Any:
        """Returns all the rows at once, as an array or a DataFrame."""

    def parts(self) -> Iterator[slice]:
        """Yields the slice of each batch."""
        return (slice(first, first + self.batch_size) for first in range(0, self.n, self.batch_size))

    def batches(self) -> Iterator[Floats]:
        return map(self.whole().__getitem__, self.parts())

    def truth(self, X: Floats) -> Truth:
        log_p = self.problem.log_posterior(X)
        return Truth(log_p, np.exp(log_p), np.ones(len(X)))

    def shares(self, advance: Callable[[int], Any]) -> Floats:
        """Estimates each label's share of the population, in one pass over the rows."""
        mass = np.zeros(self.problem.k)
        for truth in map(self.truth, self.batches()):
            mass += truth.weights @ truth.p
            advance(len(truth.p))
        return mass / mass.sum()


class GivenRows(ScoredRows):
    """The caller's own rows."""

    def __init__(self, problem: Problem, X: Any) -> None:
        super().__init__(problem, len(X))
        self._X = X.reset_index(drop=True) if hasattr(X, "iloc") else X  # A slice then counts rows.

    def whole(self) -> Floats:
        return self._X


class DrawnRows(ScoredRows):
    """Independent rows of the problem. With `favor_rare`, importance sampling draws every class at least once in
    2k.

    A row's weight is the ratio of the true mixture's density to the sampled one's. It depends on the features
    and not on the class that the row came from, so a rare class's share of any row is as small as its prior.
    """

    def __init__(self, problem: Problem, n: int, seed: int, favor_rare: bool) -> None:
        super().__init__(problem, n)
        self._seed = seed_for(seed, "evaluate")
        k, priors, noise = problem.k, problem.priors, problem.label_noise
        self._source = self._clean = problem.without_noise()
        source = problem.definition.source
        if not isinstance(
            source, ClassSource
        ):  # A twin's priors are estimates, and its rare classes costly to draw.
            return
        if favor_rare and priors.min() < 0.5 / k:
            often = np.maximum(priors, 1 / k)
            self._source = self._clean.with_priors(often / often.sum())
            self.max_weight = priors / self._source.priors
        self._noisy = not isinstance(noise, float) or noise > 0
        if isinstance(noise, float):
            self.priors = delivered_shares(priors, noise)
            self.bayes_error = problem.bayes_error if source.classes.is_exact else None

    def batches(self) -> Iterator[Floats]:
        return (X for X, _ in self._source.batches(self.n, self.batch_size, seed=self._seed, stratify=False))

    def whole(self) -> Floats:
        return self._source.sample(self.n, seed=self._seed, stratify=False)[0]

    def truth(self, X: Floats) -> Truth:
        truth = super().truth(X)
        if self._source is self._clean:
            return truth
        clean = self._clean.posterior(X) if self._noisy else truth.p
        return truth._replace(weights=1 / (clean @ (1 / self.max_weight)))
