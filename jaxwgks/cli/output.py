"""Results on standard output, and everything else on standard error."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from jaxwgks.cli.options import Args

_AT_ONCE = 2**14  # This many values of a column are turned into text together, in a few megabytes.
_SPREADS = {"error": "stderr", "low": "stderr", "high": "stderr", "class_error": "class_stderr"}


def tell(message: str) -> None:
    print(f"jaxwgks: {message}", file=sys.stderr)


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda value: value.tolist(), allow_nan=False)


def _json_pieces(value: Any, advance: Callable[[int], Any]) -> Iterator[str]:
    """Yields the text of `_json` in pieces, without ever holding all of a large array's."""
    if getattr(value, "size", 0) <= _AT_ONCE:
        yield _json(value)
        advance(getattr(value, "size", 0))
        return
    rows = _AT_ONCE * len(value) // value.size
    for first in range(0, len(value), rows or 1):
        yield ", " if first else "["
        if rows:
            yield "".join(_json_pieces(value[first : first + rows], advance))[1:-1]
        else:
            yield from _json_pieces(value[first], advance)
    yield "]"


def print_json(fields: Mapping[str, Any], advance: Callable[[int], Any] = lambda values: None) -> None:
    sys.stdout.write("{")
    for i, (name, value) in enumerate(fields.items()):
        sys.stdout.write(f"{', ' if i else ''}{_json(name)}: ")
        sys.stdout.writelines(_json_pieces(value, advance))
    print("}")


def _text(name: str, value: Any) -> str:
    if isinstance(value, float):
        # An error near 1 keeps the digits that tell it from 1.
        return f"{value:.{3 if name.endswith('stderr') else 16 if 0.9999 < value < 1 else 10}g}"
    if isinstance(value, list):
        return ("; " if value and isinstance(value[0], list) else ", ").join(_text(name, v) for v in value)
    return str(value)


def _texts(name: str, fields: Mapping[str, Any], part: Any = ...) -> Any:
    """Returns a field's values. An estimate gets only the digits that its standard error supports, or its bound."""
    import numpy as np

    from jaxwgks.base.results import measured
    from jaxwgks.montecarlo.sampling.intervals import is_resolved

    value, spread = np.asarray(fields[name])[part], _SPREADS.get(name, f"{name}_stderr")
    spread = spread if spread in fields else f"{name}_stderr"
    if fields.get(spread) is None:
        return value.tolist()
    bound: Any = ()
    if name == "error" and "high" in fields:
        bound = (high := np.asarray(fields["high"])[part]), is_resolved(value, high)
    return np.asarray(measured(value, np.asarray(fields[spread])[part], *bound)).tolist()


def columns(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the fields broadcast against each other, with one row for each cell."""
    import numpy as np

    return dict(zip(fields, (a.reshape(-1) for a in np.broadcast_arrays(*fields.values())), strict=True))


def _print_rows(table: Mapping[str, Any], advance: Callable[[int], Any]) -> None:
    """Prints the table a part at a time, so a column may widen on the way down a long table."""
    widths = [0] * len(table)
    for first in range(0, len(next(iter(table.values()))), _AT_ONCE):
        texts = [
            [
                *[name] * (first == 0),
                *(_text(name, v) for v in _texts(name, table, slice(first, first + _AT_ONCE))),
            ]
            for name in table
        ]
        widths = [max(width, *map(len, column)) for width, column in zip(widths, texts, strict=True)]
        print("\n".join("  ".join(map(str.rjust, row, widths)) for row in zip(*texts, strict=True)))
        advance(len(table) * (len(texts[0]) - (first == 0)))
    print()


@contextmanager
def _printing(args: Args, arrays: Mapping[str, Any]) -> Iterator[Callable[[int], Any]]:
    """Gives the function that advances a bar. A terminal gets none, as the text shows the progress there."""
    from jaxwgks.base.progress import progress_bar

    total = sum(array.size for array in arrays.values())
    if total <= _AT_ONCE:  # Importing the bar would be much of a small command's time.
        yield lambda values: None
        return
    with progress_bar(total, "printing", not (args.quiet or sys.stdout.isatty()), "values") as bar:
        yield bar.update


def report(args: Args, cells: Mapping[str, Any], run: Mapping[str, Any], *, rows: bool = True) -> None:
    """Prints the `cells` fields, which broadcast, and the `run` fields, which hold for all the cells."""
    import numpy as np

    from jaxwgks.base import runtime

    run = {**run, "device": run.get("device") or runtime.device_name()}
    if args.json:
        arrays = dict(zip(cells, np.broadcast_arrays(*cells.values()), strict=True))
        with _printing(args, arrays) as advance:
            print_json({**arrays, **run}, advance)
        return
    if all(np.ndim(value) == 0 for value in cells.values()):
        run = {**cells, **run}
    elif rows:
        table = columns(cells)
        with _printing(args, table) as advance:
            _print_rows(table, advance)
    width = max(map(len, run))
    for name, value in run.items():
        if value is not None:
            print(f"{name:<{width}}  {_text(name, _texts(name, run))}")


def estimate_fields(estimate: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns an `Estimate` as the two arguments of `report`."""
    cells = {name: getattr(estimate, name) for name in ("error", "stderr", "low", "high", "converged")}
    return cells, {name: getattr(estimate, name) for name in ("n_samples", "method", "points", "device")}
