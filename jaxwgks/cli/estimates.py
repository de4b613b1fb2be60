"""What `jaxwgks error` and `jaxwgks sweep` share: the estimate that their flags ask for, and the value beside it."""

from typing import Any

import jaxwgks as jw
from jaxwgks.cli import density, options
from jaxwgks.cli.options import Args
from jaxwgks.cli.output import estimate_fields


def is_error(args: Args) -> bool:
    """Tells whether the flags ask for the Bayes error itself."""
    return args.cost is None and args.statistic in (None, "error")


def estimated(
    args: Args, lam: Any, k: Any, setting: dict[str, Any]
) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """Returns the `Estimate` of any statistic, its columns, and what describes its run."""
    from jaxwgks.montecarlo.engine.estimate import as_estimate
    from jaxwgks.montecarlo.engine.grid import estimate_statistic
    from jaxwgks.montecarlo.statistics import STATISTICS

    if args.cost is not None or is_error(args):
        cost = None if args.cost is None else density.parse_call("--cost", args.cost, {})
        estimate = jw.estimate_error(lam, k, cost=cost, **options.sampling(args), **setting)
        return estimate, *estimate_fields(estimate)
    means = estimate_statistic(STATISTICS[args.statistic], lam, k, **options.sampling(args), **setting)
    estimate = as_estimate(means)
    cells, run = estimate_fields(estimate)
    return (
        estimate,
        {args.statistic if name == "error" else name: value for name, value in cells.items()},
        run,
    )


def unsampled_method(k: Any, setting: dict[str, Any]) -> str | None:
    """Names the way in which `bayes_error` serves these classes, or returns None if they need sampling."""
    from jaxwgks.base import checks
    from jaxwgks.curves.curve import Curve

    given = checks.classes(k)
    curve = Curve.of(given, **setting)
    return None if curve.needs_sampling(given) else curve.method(given)


def beside(lam: Any, k: Any, setting: dict[str, Any], progress: bool) -> Any:
    """Returns the errors without sampling, to set beside estimates. Those that are too rare to tell are NaN."""
    import numpy as np

    from jaxwgks.base.results import Status
    from jaxwgks.curves.calls import errors_of_cells, warn_if_short
    from jaxwgks.curves.curve import RTOL

    errors, *cells = errors_of_cells(lam, k, RTOL, progress, **setting)
    lost = errors.status == Status.UNRESOLVED
    warn_if_short(errors._replace(spread=np.where(lost, 0, errors.spread)), *cells)
    return np.where(lost, np.nan, errors.value)
