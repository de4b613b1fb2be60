"""What `jaxwgks error` and `jaxwgks sweep` share: the estimate that their flags ask for, and the value beside it."""

import warnings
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
    from jaxwgks.montecarlo.engine.grid import estimate_statistic
    from jaxwgks.montecarlo.statistics import STATISTICS

    if args.cost is not None or is_error(args):
        cost = None if args.cost is None else density.parse_call("--cost", args.cost, {})
        estimate = jw.estimate_error(lam, k, cost=cost, **options.sampling(args), **setting)
        return estimate, *estimate_fields(estimate)
    means = estimate_statistic(STATISTICS[args.statistic], lam, k, **options.sampling(args), **setting)
    estimate = jw.Estimate(*means[:-1], None, None)
    cells, run = estimate_fields(estimate)
    return (
        estimate,
        {args.statistic if name == "error" else name: value for name, value in cells.items()},
        run,
    )


def is_unsampled(k: Any, setting: dict[str, Any]) -> bool:
    """Tells whether `bayes_error` serves these classes."""
    import numpy as np

    if setting["density"] is None and setting["centers"] is None:
        return True
    from jaxwgks.base import checks
    from jaxwgks.curves.calls import quadratures

    given = checks.classes(k)
    return all(each for each, _ in quadratures(given, np.ravel(given), **setting))


def beside(lam: Any, k: Any, setting: dict[str, Any], progress: bool) -> Any:
    """Returns the errors without sampling, to set beside estimates. Those that are too rare to tell are NaN."""
    import numpy as np

    from jaxwgks.quadrature.errors import RAREST

    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        error = jw.bayes_error(lam, k, progress=progress, **setting)
    for warning in seen:
        if "known to be below" not in str(warning.message):
            warnings.warn(warning.message, stacklevel=2)
    return np.where(error < RAREST, np.nan, error) if seen else error
