"""The flags of every command that reads a user's data file."""

import argparse
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jaxwgks as jw
from jaxwgks.cli.options import Args, Parser

FILE_HELP = "CSV or other delimited text, ARFF, KEEL, LIBSVM, .xlsx, .parquet, .npz or .mat, packed or not"

_SPECIAL = {"header=True": "--header", "header=False": "--no-header", "drop_missing=True": "--drop-missing"}
_NAMES = "label|drop|keep|categorical|missing|sheet|decimal|encoding|na_values|scale|ties|model"
_KEYWORD = re.compile(rf"""(?<= )(?:{"|".join(_SPECIAL)}|({_NAMES})=(?:"([\w.,]+)"|(?![^\s,.;])))""")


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
    group.add_argument("--categorical", **columns, help="take their numbers for codes of categories")
    group.add_argument(
        "--missing",
        choices=("error", "mean", "keep"),
        help="refuse a gap, fill in its column's mean, or (for fit) keep it; in a category it is one more value",
    )
    group.add_argument("--drop-missing", action="store_true", help="leave out rows with missing values")
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns"
    )
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    group.add_argument("--sheet", metavar="NAME", help="of an Excel workbook (default: the first)")
    group.add_argument("--encoding", metavar="NAME", help="of text that is not UTF-8, UTF-16 or cp1252")
    group.add_argument(
        "--na-values",
        metavar="CELLS",
        action="append",
        help="the cells that are gaps, in place of NA, ? and their like: --na-values=-999,n.d. or --na-values=",
    )


def reading_keywords(args: Args) -> dict[str, Any]:
    """Returns the keywords of `read_dataset` whose flags were given."""
    keywords = {
        name: getattr(args, name) for name in ("label", "missing", "header", "decimal", "sheet", "encoding")
    }
    keywords["na_values"] = args.na_values and [
        cell for listed in args.na_values for cell in listed.split(",")
    ]
    for name in ("drop", "keep", "categorical"):
        keywords[name] = [column for listed in getattr(args, name) for column in listed.split(",")] or None
    keywords["drop_missing"] = args.drop_missing or None
    return {name: value for name, value in keywords.items() if value is not None}


def read_input(args: Args, path: str | None = None, *, keep_gaps: bool = False) -> tuple[Any, dict[str, Any]]:
    """Returns the `Dataset` in `path` or else `args.file`, and the fields that say what was taken from it.

    With `keep_gaps` the features keep their gaps, unless --missing or --drop-missing asks for something else.
    The caller must use `data.to_frame()`, which has the categories and the dtypes.
    """
    from jaxwgks.io.dataset import CODES_REMEDY

    keywords = reading_keywords(args)
    if args.missing == "keep" and not keep_gaps:
        raise ValueError("this command needs a value in every cell; use --missing mean or --drop-missing")
    keywords.setdefault("missing", "keep" if keep_gaps and not args.drop_missing else "error")
    with naming_flags():
        warnings.filterwarnings("ignore", f".*{re.escape(CODES_REMEDY)}")
        data = jw.read_dataset(path or args.file, **keywords, progress=not args.quiet)
    return data, {
        "label": data.label,
        "classes": data.classes,
        "features": data.feature_names,
        "categorical": [data.feature_names[j] for j in data.categorical],
        "left_out": data.left_out,
        "dropped_rows": data.dropped_rows,
    }


def class_labels(data: Any) -> list[Any]:
    """Returns the label of each class as `data.y` has it, so that a file's whole numbers stay numbers."""
    import numpy as np

    return list(data.y[np.unique(data.codes, return_index=True)[1]].tolist())


@contextmanager
def naming_flags() -> Iterator[None]:
    """Errors and warnings from within name the flags where they would name keywords."""
    with warnings.catch_warnings():
        show = warnings.showwarning
        warnings.showwarning = lambda message, *rest, **more: show(with_flags(message), *rest, **more)
        try:
            yield
        except ValueError as error:
            raise ValueError(with_flags(error)) from None


def with_flags(message: object) -> str:
    return _KEYWORD.sub(
        lambda m: _SPECIAL.get(m[0]) or f"--{m[1].replace('_', '-')} {m[2] or ''}".rstrip(), str(message)
    )
