"""The slope of the error in λ by automatic differentiation of method B, for the solvers that use gradients."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxwgks.base.lazy import Array, jax
from jaxwgks.base.random.bits import Rows
from jaxwgks.curves.search.sampled import SampledCurve
from jaxwgks.models import ClassModel
from jaxwgks.models.decision import decision_of
from jaxwgks.montecarlo.engine.run import Run
from jaxwgks.montecarlo.sampling.intervals import BoundedMean
from jaxwgks.montecarlo.sampling.moments import averaging


def _slopes(rows: Rows, model: ClassModel) -> Any:
    points = model.sample(rows, float)

    def risk(lam: Array) -> Array:
        return decision_of(model.log_joint(lam[0], points)[None], points.cluster).risk

    return lambda lam: (jax.jvp(risk, (lam,), (lam,))[1], None)


def _smoothed(model: ClassModel, n: int, key: Array, lam: Array, temperature: Array) -> Array:
    from jaxwgks.kernels.smoothed import mean_risk

    return mean_risk(n, key, lam, model, temperature)[0]


@dataclass(frozen=True)
class DifferentiableCurve(SampledCurve):
    """The Bayes error of one model against λ."""

    def log_slope(self, x: float, n: int) -> tuple[float, float]:
        """Returns de/d log x from n samples, and its standard error."""
        model = self.example.model
        costs: dict[str, Any] = {"draw_cost": model.draw_cost, "cell_cost": model.score_cost}
        sampler = averaging(
            _slopes,
            np.array([x]),
            np.zeros(1, int),
            model,
            BoundedMean,
            **costs,
            held=2 * model.values_scored,
        )
        run = Run(
            sampler, self.passes.fresh_stream(model.k), n, self.chosen.draws_sobol(self.passes.points, model)
        )
        run.extend(n, self.passes.report)
        summary = run.summary(sampler.summarize)  # the values are unbounded, so its interval would not hold
        return float(summary.mean[0]), float(summary.stderr[0])

    def smoothed(self) -> Any:
        """Returns a pytree that is a JAX function from (n, key, x, temperature) to the smoothed error."""
        return jax.tree_util.Partial(_smoothed, self.example.model)
