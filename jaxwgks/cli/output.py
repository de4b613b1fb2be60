"""Results on standard output, and everything else on standard error."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from jaxwgks.cli.options import Args


def tell(message: str) -> None:
    print(f"jaxwgks: {message}", file=sys.stderr)


def print_json(fields: Mapping[str, Any]) -> None:
    print(json.dumps(fields, default=lambda value: value.tolist(), allow_nan=False))


def _text(name: str, value: Any) -> str:
    if isinstance(value, float):
        # An error near 1 keeps the digits that tell it from 1.
        return f"{value:.{3 if name.endswith('stderr') else 16 if 0.9999 < value < 1 else 10}g}"
    if isinstance(value, list):
        return ("; " if value and isinstance(value[0], list) else ", ").join(_text(name, v) for v in value)
    return str(value)


def columns(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields broadcast against each other, with one row for each cell."""
    import numpy as np

    return dict(zip(fields, (a.ravel() for a in np.broadcast_arrays(*fields.values())), strict=True))


def report(args: Args, cells: Mapping[str, Any], run: Mapping[str, Any], *, rows: bool = True) -> None:
    """Prints the `cells` fields, which broadcast, and the `run` fields, which hold for all the cells."""
    import numpy as np

    from jaxwgks.base import runtime

    run = {**run, "device": run.get("device") or runtime.device_name()}
    if args.json:
        print_json({**dict(zip(cells, np.broadcast_arrays(*cells.values()), strict=True)), **run})
        return
    if all(np.ndim(value) == 0 for value in cells.values()):
        run = {**cells, **run}
    elif rows:
        table = [
            [name, *(_text(name, v) for v in column.tolist())] for name, column in columns(cells).items()
        ]
        widths = [max(map(len, column)) for column in table]
        for row in zip(*table, strict=True):
            print("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))
        print()
    width = max(map(len, run))
    for name, value in run.items():
        if value is not None:
            print(f"{name:<{width}}  {_text(name, np.asarray(value).tolist())}")


def estimate_fields(estimate: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """An `Estimate` as the two arguments of `report`."""
    cells = {name: getattr(estimate, name) for name in ("error", "stderr", "low", "high", "converged")}
    return cells, {"n_samples": estimate.n_samples, "method": estimate.method, "device": estimate.device}
