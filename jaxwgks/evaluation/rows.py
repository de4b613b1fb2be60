"""The rows that a model is scored on, with their true posteriors and their weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.data.problem import Problem
from jaxwgks.data.trees.problem import TreeProblem
from jaxwgks.random.streams import named_stream

_BATCH_VALUES, _LEAST_BATCH = 2**20, 16


class Truth(NamedTuple):
    log_p: Floats  # (n, k), of the labels as delivered
    p: Floats
    weights: Floats  # (n,)


def seed_for(seed: int, purpose: str) -> int:
    """A seed for `Problem.sample` that is unrelated to `seed`, and too large for a caller to pick by chance."""
    return int.from_bytes(named_stream(seed, purpose).astype(">u4").tobytes()) + 2**64


def _has_exact_error(problem: Problem) -> bool:
    """Asking for `bayes_error_stderr` would start a Monte Carlo run."""
    return problem._classes.is_exact


class Rows(ABC):
    """n rows that can be gone through again and again. Unless a subclass says otherwise, all weigh the same.

    Attributes:
        heaviest: for each class c, the most that weight × p_c can be before label noise.
        priors: of the labels as delivered, where these are known.
        bayes_error: where it is known exactly.
    """

    def __init__(self, problem: Problem, n: int) -> None:
        self.problem, self.n = problem, n
        self.batch_size = max(_LEAST_BATCH, _BATCH_VALUES // max(problem.k, problem.n_features))
        self.heaviest = np.ones(problem.k)
        self.priors: Floats | None = None
        self.bayes_error: float | None = None

    @abstractmethod
    def whole(self) -> Floats: ...

    def parts(self) -> Iterator[slice]:
        return (slice(first, first + self.batch_size) for first in range(0, self.n, self.batch_size))

    def batches(self) -> Iterator[Floats]:
        return map(self.whole().__getitem__, self.parts())

    def truth(self, X: Floats) -> Truth:
        log_p = self.problem.log_posterior(X)
        return Truth(log_p, np.exp(log_p), np.ones(len(X)))

    def shares(self, advance: Callable[[int], Any]) -> Floats:
        """Each label's share of these rows, which takes a pass over them."""
        mass = np.zeros(self.problem.k)
        for truth in map(self.truth, self.batches()):
            mass += truth.weights @ truth.p
            advance(len(truth.p))
        return mass / mass.sum()


class GivenRows(Rows):
    def __init__(self, problem: Problem, X: Any) -> None:
        super().__init__(problem, len(X))
        self._X = X.reset_index(drop=True) if hasattr(X, "iloc") else X  # so that a slice counts rows

    def whole(self) -> Floats:
        return self._X


class DrawnRows(Rows):
    """Independent rows of the problem. With `favor_rare` no class is drawn less often than 1 in 2k.

    A row weighs the ratio of the two mixtures' densities. That depends on its features and not on the class that
    it came from, so a rare class's share of any row is as small as its prior.
    """

    def __init__(self, problem: Problem, n: int, seed: int, favor_rare: bool) -> None:
        super().__init__(problem, n)
        self._seed = seed_for(seed, "evaluate")
        k, priors, noise = problem.k, problem.priors, problem.label_noise
        self._source = self._clean = problem.without_noise()
        if isinstance(problem, TreeProblem):  # its priors are estimates, and its rare classes costly to draw
            return
        if favor_rare and priors.min() < 0.5 / k:
            often = np.maximum(priors, 1 / k)
            self._source = self._clean.with_priors(often / often.sum())
            self.heaviest = priors / self._source.priors
        self._noisy = not isinstance(noise, float) or noise > 0
        if isinstance(noise, float):
            self.priors = priors * (1 - k * noise / (k - 1)) + noise / (k - 1)
            self.bayes_error = problem.bayes_error if _has_exact_error(problem) else None

    def batches(self) -> Iterator[Floats]:
        return (X for X, _ in self._source.batches(self.n, self.batch_size, seed=self._seed, stratify=False))

    def whole(self) -> Floats:
        return self._source.sample(self.n, seed=self._seed, stratify=False)[0]

    def truth(self, X: Floats) -> Truth:
        truth = super().truth(X)
        if self._source is self._clean:
            return truth
        clean = self._clean.posterior(X) if self._noisy else truth.p
        return truth._replace(weights=1 / (clean @ (1 / self.heaviest)))
