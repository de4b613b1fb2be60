"""`jaxwgks fit`."""

from typing import Any

import jaxwgks as jw
from jaxwgks.cli import options, reading
from jaxwgks.cli.options import Args, count, number
from jaxwgks.cli.output import report


def register(commands: Any) -> None:
    parser = options.command(
        commands,
        "fit",
        _fit,
        "fit a problem with a known Bayes error to a data file, for generate --problem",
        "fit data.csv --out problem.json",
        "fit data.csv --error 0.1 --components 2 --out problem.json",
    )
    parser.add_argument("file", help=reading.FILE_HELP)
    parser.add_argument("--out", metavar="FILE", required=True, help="where to write the problem, as JSON")
    parser.add_argument("--error", type=number, help="move the class means to give this Bayes error")
    parser.add_argument("--components", type=count, default=1, help="the Gaussians in a class; default: 1")
    parser.add_argument(
        "--seed", type=count, default=0, help="fixes the start of a mixture's fit; default: 0"
    )
    reading.add_reading(parser)


def _fit(args: Args) -> None:
    from pathlib import Path

    from jaxwgks.data.columns import Names
    from jaxwgks.io.atomic import replacing

    options.check_outputs(args.out, None)
    if Path(args.out).expanduser().resolve() == Path(args.file).expanduser().resolve():
        raise ValueError(
            f"--out would replace the data in {args.file}; give another file, such as problem.json"
        )
    data, taken = reading.read_input(args)
    problem = jw.Problem.fit(
        data.X,
        data.codes,
        bayes_error=args.error,
        n_components=args.components,
        seed=args.seed,
        progress=not args.quiet,
    )
    problem._names = Names(data.feature_names, data.classes, data.label)
    text = problem.to_json()
    with replacing(args.out) as file:
        file.write(text.encode())
    fields = {
        name: getattr(problem, name)
        for name in ("k", "n_features", "lam", "bayes_error", "bayes_error_stderr")
    }
    report(args, {}, {"n_samples": len(data.X), **taken, **fields, "out": args.out})
