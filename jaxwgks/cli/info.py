"""`jaxwgks info`."""

import platform
from typing import Any

import jaxwgks as jw
from jaxwgks.cli import options
from jaxwgks.cli.options import Args
from jaxwgks.cli.output import report


def register(commands: Any) -> None:
    options.command(commands, "info", _info, "versions, devices and the shipped table", "info --json")


def installation() -> dict[str, Any]:
    """Returns the versions and the devices."""
    from importlib.metadata import version

    import jax

    return {
        "jaxwgks": jw.__version__,
        "python": platform.python_version(),
        **{name: version(name) for name in ("jax", "jaxlib", "numpy", "scipy")},
        "devices": [f"{device} ({device.device_kind})" for device in jax.devices()],
    }


def _info(args: Args) -> None:
    from jaxwgks.curves.tables.table import shipped_path

    report(args, {}, {**installation(), "table": repr(jw.load_table()), "table_path": str(shipped_path())})
