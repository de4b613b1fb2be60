"""`jaxwgks fit`."""

from dataclasses import asdict
from typing import Any

import jaxwgks as jw
from jaxwgks.cli import options, reading
from jaxwgks.cli.generate import add_label_noise, problem_fields
from jaxwgks.cli.options import Args, count, number
from jaxwgks.cli.output import report


def register(commands: Any) -> None:
    parser = options.command(
        commands,
        "fit",
        _fit,
        "fit a problem with a known Bayes error to a data file, for generate --problem",
        "fit data.csv --out problem.json --plot fit.png",
        "fit data.csv --model trees --error 0.1 --out problem.json",
    )
    parser.add_argument("file", help=reading.FILE_HELP)
    parser.add_argument("--out", metavar="FILE", required=True, help="where to write the problem, as JSON")
    parser.add_argument(
        "--model",
        choices=("auto", "gaussian", "trees"),
        default="auto",
        help="trees keep each column's type and gaps; default: trees, unless held-out rows bear out Gaussians",
    )
    parser.add_argument("--error", type=number, help="make the problem harder or easier, to this Bayes error")
    parser.add_argument("--components", type=count, default=1, help="the Gaussians in a class; default: 1")
    add_label_noise(parser)
    parser.add_argument("--seed", type=count, default=0, help="fixes the random parts of the fit; default: 0")
    parser.add_argument(
        "--plot", metavar="FILE", help="real and made columns side by side (.png, .pdf or .svg)"
    )
    reading.add_reading(parser)


def _fit(args: Args) -> None:
    from jaxwgks.data.columns import Names
    from jaxwgks.io.atomic import replacing
    from jaxwgks.twins.fit import fit_problem

    options.check_outputs(args.out, args.plot, suffix=".json")
    data, taken = reading.read_input(args, keep_gaps=True)
    X = data.to_frame()
    with reading.naming_flags():
        fitted = fit_problem(
            X,
            data.codes,
            model=args.model,
            bayes_error=args.error,
            n_components=args.components,
            label_noise=args.label_noise or 0.0,
            seed=args.seed,
            progress=not args.quiet,
            names=Names(data.feature_names, reading.class_labels(data), data.label),
        )
    problem = jw.Problem(fitted)
    text = problem.to_json()
    with replacing(args.out) as file:
        file.write(text.encode())
    if args.plot:
        jw.plots.plot_fit(problem, X, args.plot)
    quality = {} if problem.fit_report is None else asdict(problem.fit_report)
    fields = {"n_samples": len(X), **taken, **problem_fields(problem), **quality}
    report(args, {}, {**fields, "out": args.out, "plot": args.plot})
