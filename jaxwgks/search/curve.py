"""The error curve e(λ) as the solvers see it: noisy, at a price, and with a record of every look."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks import methods
from jaxwgks.base import runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.lazy import Array, jax
from jaxwgks.engine.checkpoint import Checkpoint
from jaxwgks.engine.run import Run
from jaxwgks.engine.tally import Tally
from jaxwgks.models import ClassModel
from jaxwgks.models.contest import contest_of
from jaxwgks.random.bits import Rows
from jaxwgks.random.streams import Stream, named_stream
from jaxwgks.sampling.intervals import BoundedMean, Summary
from jaxwgks.sampling.method import Method
from jaxwgks.sampling.moments import averaging

_DEFAULT_WORK = 6e11  # of one pass, in the units of a method's cost: about ten minutes on one core


class Step(NamedTuple):
    """One look at the curve."""

    stage: str  # grid, descent, refine or check
    k: int
    lam: float
    error: float  # smoothed, in the descent
    stderr: float
    n_samples: int


class Passes:
    """Draws the passes of a search. With a checkpoint, a search that starts again finds its passes done."""

    def __init__(self, seed: int, checkpoint: Checkpoint | None, report: Callable[[int], Any]) -> None:
        self.seed, self.report, self._checkpoint, self._done = seed, report, checkpoint, 0

    def run(
        self, method: Method, model: ClassModel, lams: Floats, n: int, stream: Stream, cap: int
    ) -> Summary:
        if saved := self._checkpoint:
            name, asked = f"pass {self._done}", np.append(lams, n)
            before = saved.sums.get(name, asked)
            if before.shape != asked.shape or not np.allclose(before, asked, rtol=1e-9, atol=0):
                # On another device the search has taken another course.
                del saved.n_samples[self._done :]
                saved.sums = {
                    key: sums for key, sums in saved.sums.items() if int(key.split()[1]) < self._done
                }
            saved.sums[name] = asked
        sampler = method.sampler(model, lams, np.full(lams.size, float(model.k)), False)
        tally = Tally([sampler], stream, cap, saved, self._done)
        tally.extend(n, self.report, settle=False)
        self._done += 1
        return tally.summaries(0)["cells"]


class Curve:
    """`method` is the one in use. `top` is the error at λ = 0."""

    def __init__(self, model: ClassModel, method: Method, max_samples: int | None, passes: Passes) -> None:
        self.model, self.method, self.max_samples, self._passes = model, method, max_samples, passes
        self.plain = methods.named("auto", model) if method.reaches_rare else method
        self.top = model.chance
        self.history: list[Step] = []
        self.last: Summary | None = None
        self._streams = 0

    def cost(self, method: Method | None = None) -> float:
        return (method or self.method).cost(self.model, np.ones(1), np.full(1, float(self.model.k)))

    @property
    def cap(self) -> int:
        return self.max_samples or max(
            self.method.least_cap, int(_DEFAULT_WORK * runtime.breadth() / self.cost())
        )

    def fresh_stream(self) -> Stream:
        self._streams += 1
        return named_stream(self._passes.seed, f"solve {self.model.k} {self._streams}")

    def samples(self, wanted: float) -> int:
        return max(2, int(min(wanted, self.cap)))

    def measure(self, stage: str, lams: ArrayLike, n: int) -> tuple[Floats, Floats]:
        """The unsmoothed errors and their standard errors, from n new samples that all the λ share."""
        lams = np.asarray(lams, float)
        self.last = found = self._passes.run(self.method, self.model, lams, n, self.fresh_stream(), self.cap)
        for lam, error, stderr in zip(lams, found.mean, found.stderr, strict=True):
            self.history.append(Step(stage, self.model.k, float(lam), float(error), float(stderr), n))
        return found.mean, found.stderr

    def pathwise_slope(self, lam: float, n: int) -> tuple[float, float]:
        """de/d log λ by automatic differentiation, and its standard error."""
        model = self.model
        costs = {
            "draw_cost": model.draw_cost,
            "cell_cost": model.score_cost,
            "held": 2 * model.values_scored,
        }
        sampler = averaging(_slopes, np.array([lam]), np.zeros(1, int), model, BoundedMean, **costs)  # type: ignore[arg-type]
        run = Run(sampler, self.fresh_stream(), self.cap)
        run.extend(n, self._passes.report)
        summary = sampler.summarize(run.totals, n)  # the values are unbounded, so its interval would not hold
        return float(summary.mean[0]), float(summary.stderr[0])


def _slopes(rows: Rows, model: ClassModel) -> Any:
    points = model.sample(rows, float)

    def doubt(lam: Array) -> Array:
        return contest_of(model.log_joint(lam[0], points)[None], points.cluster).doubt

    return lambda lam: (jax.jvp(doubt, (lam,), (lam,))[1], None)
