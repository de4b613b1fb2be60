"""The options that several commands share."""

import argparse
import importlib
import itertools
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

Args = argparse.Namespace


class _Methods:
    """The names of the methods, which are imported only when a flag names one or the help is shown."""

    def __init__(self, *others: str, for_tables: bool) -> None:
        self._others, self._for_tables = others, for_tables

    def __iter__(self) -> Iterator[str]:
        from jaxwgks.curves.tables.build import table_methods
        from jaxwgks.montecarlo.methods import METHODS

        yield from ("auto", *self._others, *(table_methods() if self._for_tables else METHODS))


class Names:
    """The keys of a dict in a module, such as the statistics or the solvers, which is imported as late."""

    def __init__(self, module: str, name: str, *others: str) -> None:
        self._module, self._name, self._others = module, name, others

    def __iter__(self) -> Iterator[str]:
        yield from (*self._others, *getattr(importlib.import_module(self._module), self._name))


class Parser(argparse.ArgumentParser):
    """Reports bad input in one line."""

    def __init__(self, **kwargs: Any) -> None:
        # No abbreviations: a new flag would break the scripts that used them.
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        print(f"jaxwgks: error: {message}; see {self.prog} --help", file=sys.stderr)
        raise SystemExit(2)


def command(commands: Any, name: str, run: Callable[[Args], Any], summary: str, *examples: str) -> Parser:
    epilog = "\n  jaxwgks ".join(["example:", *examples])
    parser: Parser = commands.add_parser(name, help=summary, description=summary, epilog=epilog)
    parser.set_defaults(run=run)
    common = parser.add_argument_group("every command")
    common.add_argument("--json", action="store_true", help="print the result as one JSON object")
    common.add_argument(
        "--device", choices=("auto", "cpu", "gpu"), default="auto", help="gpu never falls back"
    )
    common.add_argument("--quiet", action="store_true", help="show no progress bar")
    return parser


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number such as 0.1 or 1e6, not {text!r}") from None


def numbers(text: str) -> float | list[float]:
    """Reads one number, or a list of several separated by commas."""
    values = [number(part) for part in text.split(",")]
    return values if len(values) > 1 else values[0]


def count(text: str) -> int:
    if text.isdecimal():
        return int(text)
    value = number(text)
    if not (value >= 0 and value.is_integer()):
        raise argparse.ArgumentTypeError(f"expected a whole number such as 500 or 1e6, not {text!r}")
    return int(value)


def add_seed(parser: Any) -> None:
    parser.add_argument("--seed", type=count, default=0, help="fixes the random draws (default: 0)")


def add_points(parser: Any) -> None:
    text = "scrambled Sobol points, or independent ones with exact intervals (default: sobol)"
    parser.add_argument("--points", choices=("sobol", "random"), default="sobol", help=text)


def add_checkpoint(parser: Any) -> None:
    parser.add_argument("--checkpoint", metavar="FILE", help="save the run here, and continue it from here")


def add_method(parser: Any, *others: str, for_tables: bool = False) -> None:
    text = "%(choices)s; auto takes the cheapest that can deliver"
    parser.add_argument(
        "--method", choices=_Methods(*others, for_tables=for_tables), metavar="NAME", help=text
    )


def add_sampling(parser: Parser, *other_methods: str) -> None:
    what = parser.add_mutually_exclusive_group()
    text = "%(choices)s: what to estimate; the information is in nats (default: error)"
    what.add_argument(
        "--statistic", choices=Names("jaxwgks.montecarlo.statistics", "STATISTICS"), metavar="NAME", help=text
    )
    what.add_argument(
        "--cost",
        metavar="MATRIX",
        help="estimate the least expected cost; entry [c][j] is that of predicting j for class c, "
        "as in '[[0,1],[5,0]]'",
    )
    add_method(parser, *other_methods)
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--samples", type=count, help="the number of samples")
    size.add_argument(
        "--rtol", type=number, help="sample until the 95%% interval is this tight (default: 0.01)"
    )
    parser.add_argument("--max-samples", type=count, help="where --rtol gives up")
    add_points(parser)
    add_seed(parser)
    add_checkpoint(parser)


def sampling(args: Args) -> dict[str, Any]:
    """Returns the keywords of `estimate_error` that `add_sampling` asked for."""
    return {
        "method": args.method or "auto",
        "points": args.points,
        "n_samples": args.samples,
        "rtol": args.rtol,
        "max_samples": args.max_samples,
        "seed": args.seed,
        "checkpoint": args.checkpoint,
        "progress": not args.quiet,
    }


def grid(k: Any, values: Any) -> Any:
    """k as a column where both are lists, so that the two broadcast to every pair."""
    import numpy as np

    return np.asarray(k)[:, None] if np.ndim(k) and np.ndim(values) else np.asarray(k)


def log_spaced(low: float, high: float, points: int) -> Any:
    """Distinct whole numbers from low to high, as evenly spaced in log scale as whole numbers can be."""
    import numpy as np

    if points >= high - low + 1:
        return np.arange(low, high + 1)
    # Every whole number is taken for as long as the log spacing of the rest would be under 1.
    dense = 0
    while (
        dense < points - 1
        and (low + dense) * math.expm1(math.log(high / (low + dense)) / (points - dense - 1)) < 1
    ):
        dense += 1
    return np.append(np.arange(low, low + dense), np.rint(np.geomspace(low + dense, high, points - dense)))


def inputs(args: Args) -> list[str]:
    """Returns the files that a command reads, none of which it may write."""
    named = [getattr(args, name, None) for name in ("file", "recipe", "problem", "table")]
    code = (getattr(args, "density", None) or "").rpartition(":")[0]
    return [
        path for path in (*named, *getattr(args, "files", ()), code if code.endswith(".py") else None) if path
    ]


def check_outputs(
    out: str | None, plot: str | None, checkpoint: str | None = None, *, suffix: str | None = None
) -> None:
    """Refuses a path that cannot be written before any work. `suffix` is that of `out`, if it has one format."""
    from jaxwgks.base import hosts
    from jaxwgks.io.atomic import check_writable, checked_suffix, same_file

    def check() -> None:
        paths = [path for path in (out, plot, checkpoint) if path is not None]
        for pair in itertools.combinations(paths, 2):
            if same_file(*pair):
                raise ValueError(
                    f"two outputs name the same file, in {' and '.join(pair)}; give each its own"
                )
        for path in paths:
            check_writable(path)
        if out is not None and suffix:
            checked_suffix(out, [suffix])
        if plot is not None:
            from jaxwgks.plots.figure import check_plot_path

            check_plot_path(plot)

    hosts.on_leader(check)
