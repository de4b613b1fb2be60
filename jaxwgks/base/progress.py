"""Progress bars, which appear on standard error once a run has proved to be long."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_DELAY = 2.0  # seconds before a bar appears, so that a short call shows none
_QUIET_SECONDS = 5.0  # the longest that a bar goes without being drawn


@contextmanager
def progress_bar(
    total: int | None, description: str, show: bool | None, unit: str = "samples", done: int = 0
) -> Iterator[Any]:
    """Returns a tqdm bar. With `show` None it appears only on a terminal; in a log it updates rarely.

    A timer draws it too, so open it before the work that prepares the first update. With no `total` and an
    empty `unit` it shows only the time that has passed.
    """
    from tqdm import tqdm

    bar = tqdm(
        total=total,
        initial=done,
        desc=description,
        unit=f" {unit}",
        unit_scale=True,
        disable=None if show is None else not show,
        delay=_DELAY,
        mininterval=0.2 if sys.stderr.isatty() else _DELAY,
        leave=False,
        bar_format="{desc}: {elapsed}" if total is None and not unit else None,
    )
    ended = threading.Event()

    def keep_drawing() -> None:
        wait = _DELAY
        while not ended.wait(wait):
            bar.delay, wait = 0, _QUIET_SECONDS  # tqdm clears only a bar that it knows to be past its delay
            # Without tqdm's lock, which Ctrl-C can leave held by the main thread as that waits for this one.
            bar.refresh(nolock=True)

    timer = threading.Thread(target=keep_drawing, daemon=True)
    with bar:
        if not bar.disable:
            timer.start()
        try:
            yield bar
        finally:
            ended.set()
            if timer.is_alive():
                timer.join()
