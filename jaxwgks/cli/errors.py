"""`jaxwgks lambda` and `jaxwgks error`."""

from typing import Any

import jaxwgks as jw
from jaxwgks.cli import density, estimates, options, startup
from jaxwgks.cli.options import Args, numbers
from jaxwgks.cli.output import report

_SEARCH_FLAGS = ("solver", "method", "error_tol", "max_samples", "plot", "checkpoint")


def register(commands: Any) -> None:
    parser = options.command(
        commands,
        "lambda",
        _lambda,
        "the edge length that gives a Bayes error",
        "lambda --k 10 --error 0.1",
        "lambda --k 10 --error 0.1 --density student_t:df=3 --plot search.png",
    )
    parser.add_argument("--k", type=numbers, required=True, help="the number of classes, or several: 2,10")
    parser.add_argument("--error", type=numbers, required=True, help="the Bayes error, or several")
    density.add_setting(parser)
    parser.add_argument(
        "--table",
        nargs="?",
        const="",
        metavar="FILE",
        help="look it up in a file from jaxwgks table, or by the erfcinv law in the shipped one",
    )
    search = parser.add_argument_group("the search, with --density or --centers")
    search.add_argument(
        "--solver",
        choices=options.Names("jaxwgks.curves.solvers", "SOLVERS", "auto"),
        metavar="NAME",
        help="%(choices)s; auto draws no samples where it can, and is otherwise multisection",
    )
    options.add_method(search)
    search.add_argument("--error-tol", type=options.number, help="absolute; default: min(1e-3, error / 20)")
    search.add_argument("--max-samples", type=options.count, help="the most samples in one pass")
    search.add_argument("--plot", metavar="FILE", help="plot the search (.png, .pdf or .svg)")
    options.add_points(search)
    options.add_seed(search)
    options.add_checkpoint(search)
    startup.add_hosts(parser)

    parser = options.command(
        commands,
        "error",
        _error,
        "the Bayes error at an edge length: without sampling where it can be, unless a Monte Carlo option is given",
        "error --k 10 --lam 4.2",
        "error --k 5 --lam 3 --density laplace --samples 1e6",
        "error --k 16 --lam 3 --centers grid --statistic information",
    )
    parser.add_argument("--k", type=numbers, required=True, help="the number of classes, or several: 2,10")
    parser.add_argument("--lam", type=numbers, required=True, help="the edge length, or several")
    density.add_setting(parser)
    options.add_sampling(parser, "exact")
    startup.add_hosts(parser)


def _lambda(args: Args) -> None:
    k = options.grid(args.k, args.error)
    if args.table is None and not density.is_white(args):
        return _search(args, k)
    if unused := [flag for flag in _SEARCH_FLAGS if getattr(args, flag) is not None]:
        remedy = "add --density" if args.table is None else "give --density without --table"
        raise ValueError(f"--{unused[0].replace('_', '-')} belongs to the search; {remedy}, or leave it out")
    if args.table is None:
        lam = jw.edge_length(args.error, k, priors=args.priors, progress=not args.quiet)
        return report(args, {"k": k.astype(int), "lam": lam, "error": args.error}, {"method": "exact"})
    return _look_up(args, k)


def _look_up(args: Args, k: Any) -> None:
    from jaxwgks.curves.tables import table
    from jaxwgks.curves.tables.density import lookup
    from jaxwgks.curves.tables.files import read_table

    makers: Any = {module.FILE: module.from_file for module in (table, lookup)}
    found = read_table(args.table or table.shipped_path(), makers)
    if isinstance(found, jw.Curves):
        return _on_curves(args, k, found)
    if not (density.is_white(args) and args.priors is None):
        raise ValueError(
            "this table holds only equally likely white Gaussians on the simplex; leave out --table, or make one "
            "with jaxwgks table --density"
        )
    lam = found.approx_edge_length(args.error, k)
    achieved = jw.bayes_error(lam, k, progress=not args.quiet)
    cells = {"k": k.astype(int), "lam": lam, "error": args.error, "achieved_error": achieved}
    return report(args, cells, {"method": "erfcinv law (approximate)"})


def _on_curves(args: Args, k: Any, curves: Any) -> None:
    if args.priors is not None:
        raise ValueError("a table holds only equally likely classes; leave out --table")
    if not density.is_white(args):
        from jaxwgks.curves.tables.density.build import label

        # The name of a custom density does not tell it from another.
        if (
            ".py:" in (args.density or "")
            or label(density.load_density(args.density), args.centers) != curves.density
        ):
            raise ValueError(
                f"the table brings its own density, {curves.density}; leave out --density and --centers, or --table"
            )
    lam, stderr = curves.edge_length(args.error, k), curves.edge_length_stderr(args.error, k)
    cells = {"k": k.astype(int), "lam": lam, "lam_stderr": stderr, "error": args.error}
    report(args, cells, {"method": "table of curves", "density": curves.density})


def _search(args: Args, k: Any) -> None:
    from jaxwgks.base import hosts

    options.check_outputs(None, args.plot, args.checkpoint)
    solution = jw.solve_edge_length(
        args.error,
        k,
        solver=args.solver or "auto",
        method=args.method or "auto",
        points=args.points,
        error_tol=args.error_tol,
        max_samples=args.max_samples,
        seed=args.seed,
        checkpoint=args.checkpoint,
        progress=not args.quiet,
        **density.setting(args),
    )
    if args.plot and hosts.is_leader():
        jw.plots.plot_search(solution, args.plot)
    names = ("target", "lam", "lam_stderr", "error", "error_stderr", "converged", "other_crossings")
    cells = {"k": k.astype(int), **{name: getattr(solution, name) for name in names}}
    report(
        args,
        cells,
        {"solver": solution.solver, "method": solution.method, "device": solution.device, "plot": args.plot},
    )


def _error(args: Args) -> None:
    k = options.grid(args.k, args.lam)
    sampled = any(value is not None for value in (args.samples, args.rtol, args.max_samples, args.checkpoint))
    setting = density.setting(args)
    if args.method == "exact" and (sampled or not estimates.is_error(args)):
        raise ValueError(
            "--method exact gives only the Bayes error, and draws no samples; leave out the other options"
        )
    if args.method == "exact" or (
        args.method is None
        and not sampled
        and estimates.is_error(args)
        and (method := estimates.unsampled_method(k, setting))
    ):
        cells = {"error": jw.bayes_error(args.lam, k, progress=not args.quiet, **setting)}
        run = {"method": method}
    else:
        estimate, cells, run = estimates.estimated(args, args.lam, k, setting)
        # Where every class has the same error there is nothing to add.
        if estimate.class_error is not None and estimate.class_error.strides[-1]:
            run |= {"class_error": estimate.class_error, "class_stderr": estimate.class_stderr}
    report(args, {"k": k.astype(int), "lam": args.lam, **cells}, run)
