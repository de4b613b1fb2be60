"""`jaxwgks lambda` and `jaxwgks error`."""

from typing import Any

import jaxwgks as jw
from jaxwgks.cli import options
from jaxwgks.cli.options import Args, numbers
from jaxwgks.cli.output import estimate_fields, report


def register(commands: Any) -> None:
    parser = options.command(
        commands, "lambda", _lambda, "the edge length that gives a Bayes error", "lambda --k 10 --error 0.1"
    )
    parser.add_argument("--k", type=numbers, required=True, help="the number of classes, or several: 2,10")
    parser.add_argument("--error", type=numbers, required=True, help="the Bayes error, or several")
    options.add_priors(parser)
    parser.add_argument(
        "--table",
        nargs="?",
        const="",
        metavar="FILE",
        help="approximate by the erfcinv law, from this table or the shipped one",
    )

    parser = options.command(
        commands,
        "error",
        _error,
        "the Bayes error at an edge length: exact, unless a Monte Carlo option is given",
        "error --k 10 --lam 4.2",
        "error --k 10 --lam 4.2 --method orthant --samples 1e6",
    )
    parser.add_argument("--k", type=numbers, required=True, help="the number of classes, or several: 2,10")
    parser.add_argument("--lam", type=numbers, required=True, help="the edge length, or several")
    options.add_priors(parser)
    options.add_sampling(parser, ("exact", *options.METHODS))


def _lambda(args: Args) -> None:
    k = options.grid(args.k, args.error)
    if args.table is None:
        lam = jw.edge_length(args.error, k, priors=args.priors)
        report(args, {"k": k.astype(int), "lam": lam, "error": args.error}, {"method": "exact"})
        return
    if args.priors is not None:
        raise ValueError("a table holds equal priors only; leave out --table for the exact edge length")
    lam = jw.load_table(args.table or None).approx_edge_length(args.error, k)
    cells = {"k": k.astype(int), "lam": lam, "error": args.error, "achieved_error": jw.bayes_error(lam, k)}
    report(args, cells, {"method": "erfcinv law (approximate)"})


def _error(args: Args) -> None:
    k = options.grid(args.k, args.lam)
    sampled = any(value is not None for value in (args.samples, args.rtol, args.max_samples))
    if args.method == "exact" and sampled:
        raise ValueError("--method exact draws no samples; leave out --samples, --rtol and --max-samples")
    if args.method == "exact" or (args.method is None and not sampled):
        cells, run = {"error": jw.bayes_error(args.lam, k, priors=args.priors)}, {"method": "exact"}
    elif args.priors is not None:
        raise ValueError("--priors needs the exact method; leave out the Monte Carlo options")
    else:
        cells, run = estimate_fields(jw.estimate_error(args.lam, k, **options.sampling(args)))
    report(args, {"k": k.astype(int), "lam": args.lam, **cells}, run)
