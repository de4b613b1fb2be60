"""The flags of every command that reads a user's data file."""

import argparse
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jaxwgks as jw
from jaxwgks.cli.options import Args, Parser

FILE_HELP = "CSV or other delimited text, ARFF, KEEL, LIBSVM, .xlsx, .parquet, .npz or .mat, gzipped or not"

_SPECIAL = {"header=True": "--header", "header=False": "--no-header", "drop_missing=True": "--drop-missing"}
_KEYWORD = re.compile(
    rf"""(?<= )(?:{"|".join(_SPECIAL)}|(label|drop|keep|sheet|decimal|scale|ties)=(?:"([\w.,]+)"|(?![^\s,.;])))"""
)


def add_reading(parser: Parser) -> None:
    group = parser.add_argument_group("reading a file")
    columns: dict[str, Any] = {"metavar": "COLUMNS", "action": "append", "default": []}
    group.add_argument(
        "--label",
        metavar="COLUMN",
        help="by name, or by number from 1 (default: the declared one, or the last)",
    )
    group.add_argument("--drop", **columns, help="leave out, such as name,7")
    group.add_argument("--keep", **columns, help="use as features, although they look like IDs")
    group.add_argument("--drop-missing", action="store_true", help="leave out rows with missing values")
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns"
    )
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    group.add_argument("--sheet", metavar="NAME", help="of an Excel workbook (default: the first)")


def reading_keywords(args: Args) -> dict[str, Any]:
    """The keywords of `read_dataset` whose flags were given."""
    keywords = {name: getattr(args, name) for name in ("label", "header", "decimal", "sheet")}
    for name in ("drop", "keep"):
        keywords[name] = [column for listed in getattr(args, name) for column in listed.split(",")] or None
    keywords["drop_missing"] = args.drop_missing or None
    return {name: value for name, value in keywords.items() if value is not None}


def read_input(args: Args, path: str | None = None) -> tuple[Any, dict[str, Any]]:
    """The `Dataset` in `path` or else `args.file`, and the fields that say what was taken from it."""
    with naming_flags():
        data = jw.read_dataset(path or args.file, **reading_keywords(args), progress=not args.quiet)
    return data, {
        "label": data.label,
        "classes": data.classes,
        "features": data.feature_names,
        "left_out": data.left_out,
        "dropped_rows": data.dropped_rows,
    }


@contextmanager
def naming_flags() -> Iterator[None]:
    """Errors and warnings from within name the flags where they would name keywords."""
    with warnings.catch_warnings():
        show = warnings.showwarning
        warnings.showwarning = lambda message, *rest, **more: show(_with_flags(message), *rest, **more)
        try:
            yield
        except ValueError as error:
            raise ValueError(_with_flags(error)) from None


def _with_flags(message: object) -> str:
    return _KEYWORD.sub(lambda m: _SPECIAL.get(m[0]) or f"--{m[1]} {m[2] or ''}".rstrip(), str(message))
