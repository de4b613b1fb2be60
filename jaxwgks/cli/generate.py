"""`jaxwgks generate` and `jaxwgks replay`."""

import argparse
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import jaxwgks as jw
from jaxwgks.cli import density, options
from jaxwgks.cli.options import Args, count, number
from jaxwgks.cli.output import report, tell


class _Flag(NamedTuple):
    transform: str
    metavar: str | None
    help: str
    fields: dict[str, Callable[[str], Any]]  # The flag's value lists them in this order.
    optional: bool = True  # The flag may go without a value.
    fixed: tuple[tuple[str, Any], ...] = ()


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"expected True or False, not {text!r}")
    return text.lower() == "true"


def _or_none(read: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda text: None if text == "None" else read(text)


def _literal(flag: str, text: str) -> Any:
    try:
        return density.parse_call(flag, text, {})
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error).removesuffix("; see --help")) from None


def _noise(text: str) -> Any:
    return _literal("the matrix", text) if "[" in text else number(text)


def add_label_noise(parser: Any) -> None:
    parser.add_argument(
        "--label-noise",
        type=_noise,
        help="the chance that a label is replaced, or a matrix: '[[0.9,0.1],[0.3,0.7]]'",
    )


def problem_fields(problem: Any) -> dict[str, Any]:
    """Returns what a command reports of the problem that it made or used."""
    shown = ("k", "n_features", "lam", "bayes_error", "bayes_error_stderr")
    return {name: getattr(problem, name) for name in shown}


_TRANSFORMS = {
    "translate": _Flag(
        "Translate",
        "SCALE[,LENGTH]",
        "shift at random, by a normal or uniform length: 5,uniform",
        {"scale": number, "length": lambda text: text.strip("'\"")},
    ),
    "rotate": _Flag("Rotate", None, "rotate at random", {}),
    "scale": _Flag(
        "Scale",
        "SIGMA[,PER_AXIS]",
        "scale by log-normal factors: 0.5, or 0.5,False for one factor",
        {"sigma": number, "per_axis": _truth},
    ),
    "shear": _Flag(
        "Shear",
        "COUNT[,SIGMA]",
        "shear COUNT random pairs of features",
        {"count": _or_none(count), "sigma": number},
    ),
    "embed": _Flag(
        "Embed",
        "N",
        "embed in a random subspace of N features",
        {"n_features": count, "noise": _truth},
        False,
    ),
    "features": _Flag(
        "Embed", "N", "add noise features, up to N in all", {"n_features": count}, False, (("noise", True),)
    ),
    "covariance": _Flag(
        "FixCovariance",
        "MATRIX",
        "fix the covariance: '[[2,1],[1,2]]'; by default the identity",
        {"cov": partial(_literal, "the matrix")},
    ),
    "centroid": _Flag(
        "FixCentroid",
        "POINT",
        "fix the mean: 1,2,3, or one number for all the features",
        {"centroid": partial(_literal, "the point")},
        False,
    ),
    "warp": _Flag("Warp", "STRENGTH", "bend the class boundaries", {"strength": number}),
}
# What a file from --problem has settled already, by the names that argparse gives the flags.
_OF_THE_PROBLEM = ("k", "centers", "priors", "label_noise", "error_tol", "problem_seed", "transforms")


def _transform(flag: _Flag, text: str = "") -> tuple[str, dict[str, Any]]:
    """Returns its name and keywords, from values in order or by name, such as 5,uniform or sigma=0.3."""
    keywords, names = dict(flag.fixed), list(flag.fields)
    for i, part in enumerate(text.split(",") if len(names) > 1 else [text]):
        name, _, value = (word.strip() for word in part.rpartition("="))
        if not value and flag.optional:
            continue
        if (name := name or (names[i] if i < len(names) else "")) not in names:
            raise argparse.ArgumentTypeError(f"expected {flag.metavar}, not {text!r}")
        keywords[name] = flag.fields[name](value)
    if not flag.optional and names[0] not in keywords:
        raise argparse.ArgumentTypeError(f"expected {flag.metavar}, not {text!r}")
    return flag.transform, keywords


def register(commands: Any) -> None:
    parser = options.command(
        commands,
        "generate",
        _generate,
        "write a data set with a known Bayes error, and its recipe",
        "generate --k 10 --error 0.1 --samples 10000 --seed 0 --out data.csv",
        "generate --k 5 --error 0.1 --samples 1e6 --features 50 --rotate --warp --out data.parquet",
        "generate --problem problem.json --samples 1e4 --out twin.csv",
    )
    parser.add_argument("--k", type=count, help="the number of classes")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--error", type=number, help="the Bayes error, priors and label noise included")
    target.add_argument("--clean-error", type=number, help="the Bayes error before label noise")
    target.add_argument("--balanced-error", type=number, help="the least mean of the classes' own errors")
    target.add_argument("--lam", type=number, help="the edge length")
    target.add_argument("--problem", metavar="FILE", help="a stored problem, from jaxwgks fit or to_json")
    parser.add_argument("--samples", type=count, required=True, help="the number of rows")
    parser.add_argument("--out", metavar="FILE", required=True, help=".csv, .npz, .parquet, .arff or .mat")
    density.add_setting(parser)
    add_label_noise(parser)
    parser.add_argument(
        "--error-tol", type=number, help="for a density or centres; default: min(1e-3, error / 20)"
    )
    parser.add_argument(
        "--seed", type=count, help="fixes the rows; by default a fresh one is drawn and printed"
    )
    parser.add_argument("--problem-seed", type=count, help="fixes the transforms; default: 0")
    parser.add_argument(
        "--no-stratify", action="store_true", help="draw labels independently, not in exact counts"
    )
    parser.add_argument(
        "--dtype", choices=("float64", "float32"), default="float64", help="of the features; default: float64"
    )
    parser.add_argument("--posteriors", action="store_true", help="add the true posteriors")
    parser.add_argument("--clean-labels", action="store_true", help="add the labels before noise")
    parser.add_argument(
        "--plot", metavar="FILE", help="a scatter plot of the first rows (.png, .pdf or .svg)"
    )
    group = parser.add_argument_group("transforms, applied in the order given")
    for name, flag in _TRANSFORMS.items():
        how: dict[str, Any] = {"action": "append_const", "const": (flag.transform, {})}
        if flag.metavar:
            how |= {"action": "append", "metavar": flag.metavar, "type": partial(_transform, flag)}
            how |= {"nargs": "?"} if flag.optional else {"const": None}
        group.add_argument(f"--{name}", dest="transforms", help=flag.help, **how)

    parser = options.command(
        commands,
        "replay",
        _replay,
        "make a recipe's data again, and say whether they are the same",
        "replay data.csv.recipe.json --out again.csv",
    )
    parser.add_argument("recipe", help="a .recipe.json file")
    parser.add_argument("--out", metavar="FILE", help="where to write the data; without it, only check them")
    density.add_density(parser)


def _stored_problem(args: Args) -> Any:
    from jaxwgks.io import documents
    from jaxwgks.io.atomic import checked_path
    from jaxwgks.problems.schema import FORMAT

    if given := [name for name in _OF_THE_PROBLEM if getattr(args, name) is not None]:
        what = "the transforms" if given[0] == "transforms" else f"--{given[0].replace('_', '-')}"
        raise ValueError(f"--problem holds the whole distribution, so leave out {what}")
    path, custom = checked_path("--problem", args.problem), density.load_density(args.density)
    try:
        return jw.Problem.from_json(documents.read_bytes(path, FORMAT), density=custom)
    except ValueError as error:
        raise ValueError(f"cannot use {args.problem}: {error}") from None


def _new_problem(args: Args) -> Any:
    if args.k is None:
        raise ValueError("give --k, the number of classes, or a file from jaxwgks fit as --problem")
    return jw.Problem(
        args.k,
        bayes_error=args.error,
        clean_bayes_error=args.clean_error,
        balanced_error=args.balanced_error,
        lam=args.lam,
        label_noise=args.label_noise or 0.0,
        transforms=[getattr(jw.transforms, name)(**keywords) for name, keywords in args.transforms or ()],
        seed=args.problem_seed or 0,
        error_tol=args.error_tol,
        progress=not args.quiet,
        **density.setting(args),
    )


def _as_points(X: Any) -> Any:
    """Returns rows that a scatter plot can show. A table's columns are standardised, with a gap at the mean."""
    import numpy as np

    from jaxwgks.base.extras import import_extra
    from jaxwgks.io.frames import days_of, is_time

    if isinstance(X, np.ndarray) and X.dtype.kind == "f" and not np.isnan(X).any():
        return X
    pandas = import_extra("pandas", "data")
    frame = pandas.DataFrame(X).infer_objects()
    for name in [name for name, column in frame.items() if is_time(column)]:
        frame[name] = days_of(frame[name])
    numbers = pandas.get_dummies(frame).astype(float)
    return ((numbers - numbers.mean()) / numbers.std()).fillna(0).to_numpy()


def _generate(args: Args) -> None:
    from jaxwgks.base.seeds import or_fresh
    from jaxwgks.recipes.record import check_paths

    options.check_outputs(args.out, args.plot)
    check_paths(args.out, args.samples, 8)
    problem = _new_problem(args) if args.problem is None else _stored_problem(args)
    rows = {"seed": or_fresh(args.seed), "stratify": not args.no_stratify, "dtype": args.dtype}
    extras = {"posteriors": args.posteriors, "clean_labels": args.clean_labels, "progress": not args.quiet}
    recipe = jw.generate(problem, args.samples, args.out, **rows, **extras)
    if args.plot:
        from jaxwgks.plots.figure import finish
        from jaxwgks.plots.scatter import MOST_ROWS

        X, y = next(problem.batches(args.samples, MOST_ROWS, **rows))

        points = _as_points(X)
        figure = jw.plots.plot_data(points, y)
        if points is not X:
            figure.axes[0].set_title(f"{len(X):,} rows, standardised, with an indicator for each category")
        finish(figure, args.plot)
    fields = {"n_samples": args.samples, "seed": rows["seed"], **problem_fields(problem)}
    report(args, {}, {**fields, "out": args.out, "recipe": str(recipe), "plot": args.plot})


def _replay(args: Args) -> None:
    outcome = jw.replay(
        args.recipe, args.out, density=density.load_density(args.density), progress=not args.quiet
    )
    report(args, {}, {**asdict(outcome), "out": args.out if outcome.reproduced else None})
    if not outcome.reproduced:
        tell("error: the data differ from those of the recipe, so nothing was written; compare its versions")
        raise SystemExit(1)
