"""`jaxwgks boundary generate`, `measure` and `twin`."""

import dataclasses
from pathlib import Path
from typing import Any

import jaxwgks as jw
from jaxwgks.cli import options
from jaxwgks.cli.options import Args, Parser, count, number, numbers
from jaxwgks.cli.output import report
from jaxwgks.cli.reading import FILE_HELP, add_reading, class_labels, naming_flags, read_input, with_flags

_FORMATS = ".csv, .npz, .parquet, .arff or .mat"
_MAX_TWINS = 10**5  # More files than this in one folder are a slip of the keyboard.
_NAMES_SHOWN = 12  # A longer list would not fit on a line of the report.


def register(commands: Any) -> None:
    summary = "data with a chosen class-boundary length, and the boundary length of your files"
    epilog = "example:\n  jaxwgks boundary measure data.csv"
    group = commands.add_parser("boundary", help=summary, description=summary, epilog=epilog)
    group.set_defaults(cpu_only=True)  # NumPy and SciPy do the work.
    actions = group.add_subparsers(required=True, metavar="action")

    parser = options.command(
        actions,
        "generate",
        _generate,
        "uniform points, labelled to a chosen boundary length",
        "boundary generate --samples 1001 --features 10 --length 0.3 --out data.csv",
    )
    parser.add_argument("--samples", type=count, required=True, help="the number of rows")
    parser.add_argument("--features", type=count, required=True, help="the number of features")
    parser.add_argument("--length", type=number, required=True, help="the share of edges between classes")
    parser.add_argument("--k", "--classes", type=count, default=2, help="the number of classes (default: 2)")
    parser.add_argument("--weights", type=numbers, help="k class proportions, such as 0.3,0.7")
    parser.add_argument(
        "--labeling",
        choices=("uniform", "leaves-first"),
        default="uniform",
        help="which edges to cut: any, or the outermost (default: uniform)",
    )
    _add_scale(parser, "none")
    _add_outputs(parser)

    parser = options.command(
        actions,
        "measure",
        _measure,
        "the boundary length and N1 of a file, and bounds on its Bayes error",
        "boundary measure data.csv --label species --drop name --scale minmax",
    )
    _add_input(parser)
    _add_scale(parser, "none")
    options.add_seed(parser)
    _add_plot(parser)

    parser = options.command(
        actions,
        "twin",
        _twin,
        "uniform points with the shape, classes and boundary length of a file",
        "boundary twin data.csv --out twin.csv --count 100",
    )
    _add_input(parser)
    _add_scale(parser, "minmax")
    parser.add_argument(
        "--count", type=count, default=1, help="this many numbered files, from successive seeds"
    )
    _add_outputs(parser)


def _add_input(parser: Parser) -> None:
    parser.add_argument("file", help=FILE_HELP)
    add_reading(parser)
    parser.add_argument(
        "--ties",
        choices=("random", "fewest"),
        default="random",
        help="of equally short trees, a random one or the one with the fewest cross edges (default: random)",
    )


def _add_scale(parser: Parser, default: str) -> None:
    choices = ("none", "minmax", "standard")
    parser.add_argument(
        "--scale", choices=choices, default=default, help=f"of each feature (default: {default})"
    )


def _add_plot(parser: Parser) -> None:
    parser.add_argument("--plot", metavar="FILE", help="plot the tree of two features (.png, .pdf or .svg)")


def _add_outputs(parser: Parser) -> None:
    options.add_seed(parser)
    parser.add_argument("--out", metavar="FILE", required=True, help=_FORMATS)
    _add_plot(parser)


def _scale(args: Args) -> str | None:
    return None if args.scale == "none" else args.scale


def _check(args: Args, paths: list[str], n_samples: int = 0, n_features: int = 2) -> None:
    """Refuses outputs that cannot be made. It is called before a file is read, and again once its size is known."""
    if args.plot:
        from jaxwgks.plots.tree import check_two_features

        options.check_outputs(paths[0] if paths else None, args.plot)
        check_two_features(n_features)
    for path in paths:
        from jaxwgks.recipes.record import check_paths

        check_paths(path, n_samples, 8 * (n_features + 1))


def _write(args: Args, path: str, arguments: dict[str, Any], names: list[Any] | None = None) -> Any:
    """Writes `make_boundary(**arguments)` with its recipe, and returns the class proportions reached."""
    import numpy as np

    from jaxwgks.recipes import boundary, record

    source = boundary.from_parameters({"arguments": arguments, "class_names": names}, progress=not args.quiet)
    record.record(source, path, not args.quiet)
    ((X, y),) = (batch.values() for batch in source.batches)
    if args.plot:
        jw.plots.plot_tree(X, np.array(names)[y] if names else y, args.plot)
    return np.bincount(y, minlength=arguments["n_classes"]) / len(y)


def _made(arguments: dict[str, Any]) -> dict[str, Any]:
    from jaxwgks.boundary.labeling.draws import cut_count

    n = arguments["n_samples"]
    cuts = cut_count(arguments["boundary_length"], n)
    same = ("n_samples", "n_features", "n_classes", "labeling", "scale")
    return {
        "boundary_length": cuts / (n - 1),
        "cross_edges": cuts,
        **{name: arguments[name] for name in same},
    }


def refuse_gpu(args: Args) -> None:
    if args.device == "gpu":
        raise ValueError("the spanning tree is built on the CPU; leave out --device gpu")


def _generate(args: Args) -> None:
    refuse_gpu(args)
    _check(args, [args.out], args.samples, args.features)
    arguments = {
        "n_samples": args.samples,
        "n_features": args.features,
        "boundary_length": args.length,
        "n_classes": args.k,
        "weights": args.weights,
        "labeling": args.labeling,
        "scale": _scale(args),
        "random_state": args.seed,
    }
    shares = _write(args, args.out, arguments)
    _report(args, {**_made(arguments), "proportions": shares.tolist(), "seed": args.seed, "out": args.out})


def _measuring(args: Args) -> dict[str, Any]:
    return {
        "scale": _scale(args),
        "ties": args.ties,
        "progress": not args.quiet,
    }


def _measure(args: Args) -> None:
    refuse_gpu(args)
    _check(args, [])
    data, used = read_input(args)
    X = data.to_frame()
    if args.plot and data.categorical:
        name = data.feature_names[data.categorical[0]]
        raise ValueError(f"a plot of the tree needs numbers, and {name!r} holds categories; leave out --plot")
    _check(args, [], *X.shape)
    with naming_flags():
        result = jw.measure_boundary(X, data.codes, seed=args.seed, **_measuring(args))
    if args.plot:
        labels = [data.classes[code] for code in data.codes]
        jw.plots.plot_tree(
            X,
            labels,
            args.plot,
            scale=_scale(args),
            ties=args.ties,
            seed=args.seed,
            feature_names=data.feature_names,
        )
    fields = dataclasses.asdict(result)
    # The standard error is shown beside the length, under a name that leaves the exact length all its digits.
    fields = {name: fields[name] for name in ("boundary_length", "length_stderr", *fields)}
    _report(
        args, {**fields, "bounds_caveat": result.bounds_caveat and with_flags(result.bounds_caveat), **used}
    )


def _twin(args: Args) -> None:
    import numpy as np

    from jaxwgks.base import checks
    from jaxwgks.boundary.generate import twin_arguments

    refuse_gpu(args)
    twins = checks.count("--count", args.count, 1, _MAX_TWINS)
    if twins > 1 and args.plot:
        raise ValueError("--plot draws one twin; leave out --count or --plot")
    out = Path(args.out)
    numbered = (str(out.with_stem(f"{out.stem}-{i + 1:0{len(str(twins))}}")) for i in range(twins))
    paths = [args.out] if twins == 1 else list(numbered)
    _check(args, paths)
    data, used = read_input(args)
    X = data.to_frame()
    _check(args, paths, *X.shape)
    with naming_flags():
        arguments, _ = twin_arguments(X, data.codes, **_measuring(args))
    names = None if data.classes == [*map(str, range(len(data.classes)))] else class_labels(data)
    shares = [
        _write(args, path, {**arguments, "random_state": args.seed + i}, names)
        for i, path in enumerate(paths)
    ]
    worst = max(shares, key=lambda share: np.abs(share - arguments["weights"]).max())
    made = {**_made(arguments), "weights": arguments["weights"], "proportions": worst.tolist()}
    _report(args, {**made, **used, "seed": args.seed, "out": paths})


def _report(args: Args, fields: dict[str, Any]) -> None:
    fields = {**fields, "plot": args.plot}
    if not args.json:
        fields["scale"] = args.scale
        for name, value in fields.items():
            if isinstance(value, list) and len(value) > _NAMES_SHOWN and name != "categorical":
                fields[name] = f"{', '.join(map(str, value[:3]))}, ..., {value[-1]} ({len(value):,} in all)"
            elif isinstance(value, list) and not value:
                fields[name] = None
    report(args, {}, fields)
