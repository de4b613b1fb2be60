"""Imports of optional dependencies."""

import importlib
from typing import Any


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'this needs {module.partition(".")[0]}: run pip install ".[{extra}]" in your clone of jaxwgks'
        ) from error
