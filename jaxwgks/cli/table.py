"""`jaxwgks table`."""

import argparse
from typing import Any

import jaxwgks as jw
from jaxwgks.cli import density, options, startup
from jaxwgks.cli.options import Args, count
from jaxwgks.cli.output import report

_LAW_FLAGS, _DENSITY_FLAGS = ("method", "stderr", "samples"), ("errors", "rtol", "max_samples")


class _Points(argparse.Action):
    """`--points` sets `spaced` for a number of rows, and `points` for a kind of samples."""

    def __call__(self, parser: Any, args: Args, text: Any, flag: str | None = None) -> None:
        if text in ("sobol", "random"):
            args.points = text
            return
        try:
            args.spaced = count(text)
        except argparse.ArgumentTypeError:
            parser.error(f"--points takes a number of rows, sobol or random, not {text!r}")


def register(commands: Any) -> None:
    parser = options.command(
        commands,
        "table",
        _table,
        "build a lookup table: that of the erfcinv law, or the curves of any density",
        "table --k-max 1e6 --out table.csv --plot table.png",
        "table --k-max 1e12 --points 500 --method exact --out table.csv",
        "table --density laplace --k-max 1e6 --errors 1e-12,0.9 --out curves.csv",
    )
    rows = parser.add_mutually_exclusive_group(required=True)
    rows.add_argument("--k", type=options.numbers, help="the numbers of classes: 2,5,10")
    rows.add_argument(
        "--k-max",
        type=count,
        help="every number of classes up to this one; for curves, enough to look up every one",
    )
    parser.add_argument(
        "--points",
        action=_Points,
        metavar="N|sobol|random",
        help="with --k-max, N log-spaced k instead of all; or the kind of samples (default: sobol); repeat it for both",
    )
    parser.set_defaults(points="sobol", spaced=None)
    parser.add_argument("--every-to", type=count, metavar="K", help="with --points, also every k up to K")
    law = parser.add_argument_group("the erfcinv law, for white Gaussians")
    options.add_method(law, "exact", for_tables=True)
    size = law.add_mutually_exclusive_group()
    size.add_argument("--stderr", type=options.number, help="the shifts' standard error (default: 0.002)")
    size.add_argument("--samples", type=count, help="the number of samples")
    curves = parser.add_argument_group("the curves of any density")
    density.add_density(curves)
    density.add_centers(curves)
    curves.add_argument(
        "--max-samples", type=count, help="the most samples in one pass, where samples are needed"
    )
    curves.add_argument(
        "--errors",
        type=options.numbers,
        help="the errors to store, which bound the table (default: 0.001 to 0.9)",
    )
    curves.add_argument(
        "--rtol",
        type=options.number,
        help="how tight each error's 95%% interval is (default: 0.01)",
    )
    options.add_seed(parser)
    options.add_checkpoint(parser)
    startup.add_hosts(parser)
    parser.add_argument(
        "--out", metavar="FILE", help="default: erfcinv-table.csv, or curves.csv with --density"
    )
    parser.add_argument("--plot", metavar="FILE", help="plot the table (.png, .pdf or .svg)")


def _rows(args: Args) -> Any:
    import numpy as np

    from jaxwgks.base import checks
    from jaxwgks.curves.tables.build import check_rows

    if args.k is not None:
        if args.spaced is not None or args.every_to is not None:
            raise ValueError("--points and --every-to go with --k-max; --k lists the rows itself")
        return args.k
    checks.classes(args.k_max)
    if args.spaced is None and args.every_to is not None:
        raise ValueError("--every-to goes with --points; without them the table has every k")
    if args.spaced is not None and args.spaced < 2:
        raise ValueError(f"--points must be at least 2; got {args.spaced}")
    dense = args.k_max if args.spaced is None else min(max(args.every_to or 2, 2), args.k_max)
    check_rows(min(dense + (args.spaced or 0), args.k_max) - 1)
    return np.append(np.arange(2, dense), options.log_spaced(dense, args.k_max, args.spaced or 1))


def _table(args: Args) -> None:
    is_law = density.is_white(args)
    if unused := [f for f in (_DENSITY_FLAGS if is_law else _LAW_FLAGS) if getattr(args, f) is not None]:
        owner = (
            "a density's curves; add --density" if is_law else "the erfcinv law; with --density give --rtol"
        )
        raise ValueError(f"--{unused[0].replace('_', '-')} belongs to {owner}, or leave it out")
    if args.out is None:
        args.out = "erfcinv-table.csv" if is_law else "curves.csv"
    options.check_outputs(args.out, args.plot, args.checkpoint, suffix=".csv")
    (_law if is_law else _curves)(args)


def _curves(args: Args) -> None:
    from jaxwgks.base import checks, hosts
    from jaxwgks.curves.tables.density.build import classes_up_to
    from jaxwgks.curves.tables.density.lookup import COLUMNS

    classes = {"density": density.load_density(args.density), "centers": density.load_centers(args.centers)}
    picks_its_own = args.k is None and args.spaced is None and args.every_to is None
    curves = jw.build_curves(
        classes_up_to(int(checks.classes(args.k_max)), **classes) if picks_its_own else _rows(args),
        **classes,
        errors=args.errors,
        rtol=0.01 if args.rtol is None else args.rtol,
        max_samples=args.max_samples,
        points=args.points,
        seed=args.seed,
        checkpoint=args.checkpoint,
        progress=not args.quiet,
    )
    if not hosts.is_leader():
        return
    curves.save(args.out)
    if args.plot:
        jw.plots.plot_curves(curves, args.plot)
    summary = {"rows": curves.k.size, "k_max": curves.k[-1]}
    summary |= {
        name: getattr(curves, name) for name in ("error_range", "density", "rtol", "method", "device")
    }
    cells = {name: getattr(curves, name) for name in COLUMNS}
    report(args, cells, summary | {"out": args.out, "plot": args.plot}, rows=False)


def _law(args: Args) -> None:
    from jaxwgks.base import hosts
    from jaxwgks.curves.tables.table import COLUMNS

    table = jw.build_table(
        _rows(args),
        method=args.method or "auto",
        n_samples=args.samples,
        shift_stderr=args.stderr,
        points=args.points,
        seed=args.seed,
        checkpoint=args.checkpoint,
        progress=not args.quiet,
    )
    if not hosts.is_leader():
        return
    table.save(args.out)
    if args.plot:
        jw.plots.plot_table(table, args.plot)
    summary = {
        "rows": table.k.size,
        "k_max": table.k[-1],
        "max_shift_stderr": table.shift_stderr.max(),
        "n_samples": table.n_samples,
        "method": table.method,
        "device": table.device,
        "out": args.out,
        "plot": args.plot,
    }
    report(args, {name: getattr(table, name) for name in COLUMNS}, summary, rows=False)
