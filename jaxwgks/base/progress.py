"""Progress bars, which appear on standard error once a run has proved to be long."""

import sys
from typing import Any

_DELAY = 2.0


def progress_bar(
    total: int | None, description: str, show: bool | None, unit: str = "samples", done: int = 0
) -> Any:
    """A tqdm bar. With `show` None it appears only on a terminal; in a log it updates rarely."""
    from tqdm import tqdm

    return tqdm(
        total=total,
        initial=done,
        desc=description,
        unit=f" {unit}",
        unit_scale=True,
        disable=None if show is None else not show,
        delay=_DELAY,
        mininterval=0.2 if sys.stderr.isatty() else _DELAY,
        leave=False,
    )
