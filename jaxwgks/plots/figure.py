"""Makes and saves figures without pyplot, so that no screen is needed and no global state changes."""

import re
from typing import Any

from jaxwgks.base.extras import import_extra
from jaxwgks.io.atomic import PathLike, check_writable, checked_suffix, replacing

_FORMATS = (".png", ".pdf", ".svg")
# A line feed starts a new line.
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def new_figure(width: float, height: float) -> Any:
    return import_extra("matplotlib.figure", "plot").Figure((width, height), dpi=130, layout="constrained")


def colors(n: int) -> list[Any]:
    """Returns distinct colours for a few series, and a gradient for many."""
    maps = import_extra("matplotlib", "plot").colormaps
    return [maps["tab10"](i) if n <= 10 else maps["viridis"](0.9 * i / (n - 1)) for i in range(n)]


def check_plot_path(path: PathLike) -> None:
    """Raises now what drawing and saving would raise after the work."""
    checked_suffix(path, _FORMATS)
    check_writable(path)
    import_extra("matplotlib", "plot")


def finish(figure: Any, path: PathLike | None) -> Any:
    """Saves the figure if there is a path, and returns it."""
    if path is not None:
        with replacing(path) as file:
            figure.savefig(file, format=checked_suffix(path, _FORMATS)[1:])
    return figure


def literal(text: str) -> str:
    """Escapes a user's text, as Matplotlib reads what lies between dollar signs as a formula.

    Control characters are spelled out, since no font has them and an SVG file cannot hold them.
    """
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text).replace("$", r"\$")
