"""`jaxwgks generate` and `jaxwgks replay`."""

from dataclasses import asdict
from typing import Any

import jaxwgks as jw
from jaxwgks.cli import density, options
from jaxwgks.cli.options import Args, count, number
from jaxwgks.cli.output import report, tell

# Each flag's transform, with {} for the flag's value, and its help.
_TRANSFORMS = {
    "translate": (
        "Translate({})",
        "SCALE[,LENGTH]",
        "shift at random, by a normal or uniform length: 5,uniform",
    ),
    "rotate": ("Rotate({})", None, "rotate at random"),
    "scale": (
        "Scale({})",
        "SIGMA[,PER_AXIS]",
        "scale by log-normal factors: 0.5, or 0.5,False for one factor",
    ),
    "shear": ("Shear({})", "COUNT[,SIGMA]", "shear COUNT random pairs of features"),
    "embed": ("Embed({})", "N", "embed in a random subspace of N features"),
    "features": ("Embed({}, noise=True)", "N", "add noise features, up to N in all"),
    "covariance": (
        "FixCovariance({})",
        "MATRIX",
        "fix the covariance: '[[2,1],[1,2]]'; by default the identity",
    ),
    "centroid": ("FixCentroid(({}))", "POINT", "fix the mean: 1,2,3, or one number for all the features"),
    "warp": ("Warp({})", "STRENGTH", "bend the class boundaries"),
}


def register(commands: Any) -> None:
    parser = options.command(
        commands,
        "generate",
        _generate,
        "write a data set with a known Bayes error, and its recipe",
        "generate --k 10 --error 0.1 --samples 10000 --seed 0 --out data.csv",
        "generate --k 5 --error 0.1 --samples 1e6 --features 50 --rotate --warp --out data.parquet",
    )
    parser.add_argument("--k", type=count, required=True, help="the number of classes")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--error", type=number, help="the Bayes error, priors and label noise included")
    target.add_argument("--lam", type=number, help="the edge length")
    parser.add_argument("--samples", type=count, required=True, help="the number of rows")
    parser.add_argument("--out", metavar="FILE", required=True, help=".csv, .npz, .parquet, .arff or .mat")
    density.add_setting(parser)
    parser.add_argument("--label-noise", type=number, default=0.0, help="the chance that a label is replaced")
    parser.add_argument(
        "--error-tol", type=number, help="for a density or centres; default: min(1e-3, error / 20)"
    )
    parser.add_argument("--seed", type=count, default=0, help="fixes the rows; default: 0")
    parser.add_argument("--problem-seed", type=count, default=0, help="fixes the transforms; default: 0")
    parser.add_argument(
        "--no-stratify", action="store_true", help="draw labels independently, not in exact counts"
    )
    parser.add_argument("--dtype", choices=("float64", "float32"), default="float64")
    parser.add_argument("--posteriors", action="store_true", help="add the true posteriors")
    parser.add_argument("--clean-labels", action="store_true", help="add the labels before noise")
    parser.add_argument(
        "--plot", metavar="FILE", help="a scatter plot of the first rows (.png, .pdf or .svg)"
    )
    group = parser.add_argument_group("transforms, applied in the order given")
    for flag, (call, metavar, text) in _TRANSFORMS.items():
        how: dict[str, Any] = {"action": "append_const", "const": (flag, call.format(""))}
        if metavar:
            how |= {
                "action": "append",
                "metavar": metavar,
                "type": lambda v, f=flag, c=call: (f, c.format(v)),
            }
            how |= {"const": None} if flag in ("embed", "features", "centroid") else {"nargs": "?"}
        group.add_argument(f"--{flag}", dest="transforms", default=[], help=text, **how)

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


def _generate(args: Args) -> None:
    from jaxwgks.frozen.transforms import TRANSFORMS
    from jaxwgks.recipes.record import check_paths

    options.check_outputs(args.out, args.plot)
    check_paths(args.out, args.samples, 8)
    words = {**TRANSFORMS, "normal": lambda: "normal", "uniform": lambda: "uniform"}
    problem = jw.Problem(
        args.k,
        bayes_error=args.error,
        lam=args.lam,
        label_noise=args.label_noise,
        transforms=[density.parse_call(f"--{flag}", call, words) for flag, call in args.transforms],
        seed=args.problem_seed,
        error_tol=args.error_tol,
        **density.setting(args),
    )
    rows = {"seed": args.seed, "stratify": not args.no_stratify, "dtype": args.dtype}
    extras = {"posteriors": args.posteriors, "clean_labels": args.clean_labels, "progress": not args.quiet}
    recipe = jw.generate(problem, args.samples, args.out, **rows, **extras)
    if args.plot:
        from jaxwgks.plots.scatter import MOST_ROWS

        X, y = next(problem.batches(args.samples, MOST_ROWS, **rows))
        jw.plots.plot_data(X, y, args.plot)
    names = ("k", "n_features", "lam", "bayes_error", "bayes_error_stderr")
    fields = {"n_samples": args.samples, **{name: getattr(problem, name) for name in names}}
    report(args, {}, {**fields, "out": args.out, "recipe": str(recipe), "plot": args.plot})


def _replay(args: Args) -> None:
    outcome = jw.replay(
        args.recipe, args.out, density=density.load_density(args.density), progress=not args.quiet
    )
    report(args, {}, {**asdict(outcome), "out": args.out if outcome.reproduced else None})
    if not outcome.reproduced:
        tell("error: the data differ from those of the recipe, so nothing was written; compare its versions")
        raise SystemExit(1)
