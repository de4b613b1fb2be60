"""`jaxwgks sweep`."""

import math
from typing import Any

import jaxwgks as jw
from jaxwgks.cli import density, estimates, options, startup
from jaxwgks.cli.options import Args, number, numbers
from jaxwgks.cli.output import columns, report


def register(commands: Any) -> None:
    parser = options.command(
        commands,
        "sweep",
        _sweep,
        "Monte Carlo Bayes errors over a grid of k and edge lengths",
        "sweep --k 2,10,1000 --lam-grid 0 8 64 --samples 1e6 --out sweep.csv --plot sweep.png",
        "sweep --k-grid 2 1e9 40 --error 1e-6,1e-12 --rtol 0.01",
    )
    span: dict[str, Any] = {"type": number, "nargs": 3, "metavar": ("FROM", "TO", "POINTS")}
    ks = parser.add_mutually_exclusive_group(required=True)
    ks.add_argument("--k", type=numbers, help="numbers of classes, such as 2,10,1000")
    ks.add_argument("--k-grid", **span, help="log-spaced numbers of classes")
    lams = parser.add_mutually_exclusive_group(required=True)
    lams.add_argument("--lam", type=numbers, help="edge lengths")
    lams.add_argument("--lam-grid", **span, help="evenly spaced edge lengths")
    lams.add_argument("--error", type=numbers, help="for each k, the edge lengths of these errors")
    density.add_setting(parser)
    options.add_sampling(parser)
    startup.add_hosts(parser)
    parser.add_argument("--out", metavar="FILE", help="write the rows as CSV instead of printing them")
    parser.add_argument("--plot", metavar="FILE", help="plot edge length against error (.png, .pdf or .svg)")


def _span(flag: str, span: list[float]) -> tuple[float, float, int]:
    from jaxwgks.base import checks

    low, high, points = span
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"{flag} takes FROM TO POINTS, finite and with FROM ≤ TO; got {low:g} and {high:g}")
    return low, high, checks.count(f"the POINTS of {flag}", points, 1 if low == high else 2, checks.MAX_CELLS)


def _sweep(args: Args) -> None:
    import numpy as np

    from jaxwgks.base import checks, hosts
    from jaxwgks.base.progress import progress_bar
    from jaxwgks.io.columns import write_columns

    k, lam = args.k, args.lam
    if args.k_grid:
        checks.classes(args.k_grid[:2])
        k = options.log_spaced(*_span("--k-grid", args.k_grid))
    if args.lam_grid:
        lam = np.linspace(*_span("--lam-grid", args.lam_grid))
    classes = checks.classes(k)
    k = classes.reshape(-1, 1).astype(int)

    options.check_outputs(args.out, args.plot, args.checkpoint, suffix=".csv")
    # Priors and centres need a scalar k.
    given, setting, white = k if classes.ndim else classes, density.setting(args), density.is_white(args)
    if lam is None and white:
        lam = jw.edge_length(args.error, given, priors=args.priors, progress=not args.quiet)
    elif lam is None:
        sampling: Any = {"points": args.points, "seed": args.seed, "progress": not args.quiet}
        lam = jw.solve_edge_length(args.error, given, **sampling, **setting).lam
    lam = np.atleast_2d(lam)
    estimate, cells, run = estimates.estimated(args, lam, given, setting)
    cells = {"k": k, "lam": lam, **cells}
    if unsampled := estimates.is_error(args) and bool(estimates.unsampled_method(given, setting)):
        cells["exact"] = estimates.beside(lam, given, setting, not args.quiet)
    run["seed"] = args.seed
    if args.out and hosts.is_leader():
        with progress_bar(estimate.error.size, "writing", not args.quiet, "rows") as bar:
            table = columns({**cells, **{name: run[name] for name in ("n_samples", "method", "seed")}})
            write_columns(args.out, table, advance=bar.update)
    if args.plot and hosts.is_leader():
        exact = white and args.priors is None if white or not unsampled else cells["exact"]
        name = "cost" if args.cost else args.statistic or "error"
        jw.plots.plot_sweep(lam, k, estimate, args.plot, exact=exact if unsampled else False, statistic=name)
    summary = {"cells": estimate.error.size, **run, "out": args.out, "plot": args.plot}
    report(args, cells, summary, rows=not args.out)
