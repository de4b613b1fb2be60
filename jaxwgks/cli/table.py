"""`jaxwgks table`."""

from typing import Any

import jaxwgks as jw
from jaxwgks.cli import options, startup
from jaxwgks.cli.options import Args, count
from jaxwgks.cli.output import report


def register(commands: Any) -> None:
    parser = options.command(
        commands,
        "table",
        _table,
        "build the slope and shift table of the erfcinv law",
        "table --k-max 1e6 --out table.csv --plot table.png",
        "table --k-max 1e12 --points 500 --method exact --out table.csv",
    )
    parser.add_argument("--k-max", type=count, required=True, help="the last row's number of classes")
    parser.add_argument("--points", type=count, help="this many log-spaced rows instead of one for every k")
    parser.add_argument("--every-to", type=count, metavar="K", help="with --points, also every k up to K")
    options.add_method(parser, "exact", any_k=True)
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--stderr", type=options.number, help="the shifts' standard error (default: 0.002)")
    size.add_argument("--samples", type=count, help="the number of samples")
    options.add_seed(parser)
    options.add_checkpoint(parser)
    startup.add_hosts(parser)
    parser.add_argument("--out", metavar="FILE", default="erfcinv-table.csv", help="default: %(default)s")
    parser.add_argument("--plot", metavar="FILE", help="plot edge length against k (.png, .pdf or .svg)")


def _rows(args: Args) -> Any:
    import numpy as np

    from jaxwgks.base import checks
    from jaxwgks.estimation.precompute import check_rows

    checks.classes(args.k_max)
    if args.points is None and args.every_to is not None:
        raise ValueError("--every-to goes with --points; without them the table has every k")
    if args.points is not None and args.points < 2:
        raise ValueError(f"--points must be at least 2; got {args.points}")
    dense = args.k_max if args.points is None else min(max(args.every_to or 2, 2), args.k_max)
    check_rows(min(dense + (args.points or 0), args.k_max) - 1)
    return np.append(np.arange(2, dense), options.log_spaced(dense, args.k_max, args.points or 1))


def _table(args: Args) -> None:
    from jaxwgks.base import hosts
    from jaxwgks.estimation.table import COLUMNS

    options.check_outputs(args.out, args.plot, args.checkpoint)
    table = jw.build_table(
        _rows(args),
        method=args.method or "auto",
        n_samples=args.samples,
        shift_stderr=args.stderr,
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
