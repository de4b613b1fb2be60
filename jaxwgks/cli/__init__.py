"""The command line: parse, call, print. JAX loads only if a command uses it."""

import os
import sys
import warnings
from collections.abc import Sequence

from jaxwgks import __version__
from jaxwgks.cli import boundary, check, errors, failures, fit, generate, info, startup, study, sweep, table
from jaxwgks.cli.options import Parser, inputs
from jaxwgks.cli.output import tell

_COMMANDS = (generate, fit, errors, sweep, table, boundary, study, info, check)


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


def _warn(message: str, own_process: bool) -> None:
    if not (own_process and startup.forget_damaged_compilation(message)):
        tell(f"warning: {message}")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command. Its status is 1 for a failed check, 2 for bad input, 130 after Ctrl-C, 143 after SIGTERM."""
    args = build_parser().parse_args(argv)

    from jaxwgks.base import plans
    from jaxwgks.base.results import AccuracyWarning
    from jaxwgks.io.atomic import protecting

    own_process = argv is None  # a program that calls this function keeps its JAX settings and its signals
    joined, status = False, 0
    try:
        plans.forced()
        if own_process:
            startup.end_on_sigterm()
            startup.print_any_text()
            startup.keep_compilations()
        device = startup.choose_device(args, own_process)
        if own_process:
            startup.divide_gpus(args)
        joined = startup.join_hosts(args)
        with warnings.catch_warnings(), device(), protecting(*inputs(args)):
            warnings.simplefilter("always", AccuracyWarning)
            warnings.filterwarnings("always", "Error reading persistent compilation cache")
            warnings.showwarning = lambda message, *_, **__: _warn(str(message), own_process)
            status = args.run(args) or 0
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt as stop:
        word, status = ("terminated", 143) if isinstance(stop, startup.Terminated) else ("interrupted", 130)
        tell(word)
        if joined and own_process:  # JAX would wait at exit for hosts that are waiting for this one
            os._exit(status)
        return status
    except Exception as error:
        if (line := failures.explain(error)) is None:
            raise
        tell(f"error: {' '.join(line.split())}")
        return 2
    return status
