"""The command line: parse, call, print. JAX loads only once a command runs."""

import os
import sys
import warnings
from collections.abc import Sequence

from jaxwgks import __version__
from jaxwgks.cli import boundary, errors, generate, info, startup, study, sweep, table
from jaxwgks.cli.options import Parser
from jaxwgks.cli.output import tell

_COMMANDS = (generate, errors, sweep, table, boundary, study, info)


def build_parser() -> Parser:
    parser = Parser(
        prog="jaxwgks",
        description="Classification data of known difficulty, and the Bayes errors behind it.",
        epilog="example:\n  jaxwgks lambda --k 10 --error 0.1",
    )
    parser.add_argument("--version", action="version", version=f"jaxwgks {__version__}")
    commands = parser.add_subparsers(required=True, metavar="command")
    for module in _COMMANDS:
        module.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status: 2 for bad input."""
    args = build_parser().parse_args(argv)

    import jax

    from jaxwgks.base.extras import MissingExtraError
    from jaxwgks.base.results import AccuracyWarning

    try:
        if argv is None:  # a program that calls this function keeps its own JAX settings
            startup.keep_compilations()
        startup.join_hosts(args)
        with warnings.catch_warnings(), jax.default_device(_platform(args.device)):
            warnings.simplefilter("always", AccuracyWarning)
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            args.run(args)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, MissingExtraError) as error:
        tell(f"error: {' '.join(str(error).split())}")
        return 2
    except KeyboardInterrupt:
        tell("interrupted")
        return 130
    return 0


def _platform(kind: str) -> str:
    import jax

    try:
        return jax.local_devices(backend=None if kind == "auto" else kind)[0].platform
    except RuntimeError as error:
        raise ValueError(
            f'JAX sees no {kind.upper()} device ({error}); for a GPU run pip install ".[cuda12]" or '
            '".[cuda13]" in your clone, or else use --device cpu'
        ) from None
