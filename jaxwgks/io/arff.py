"""Weka's ARFF format. SciPy's reader fails on labels outside ASCII, on escapes and on string columns."""

import re
from collections.abc import Iterator
from typing import TextIO

from jaxwgks.io.cells import Cells
from jaxwgks.io.delimited import Row, in_blocks

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)", re.IGNORECASE)
_VALUE = re.compile(rf"\s*({_QUOTED}|[^,%]*)\s*(,?)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def read_arff(text: TextIO) -> Cells:
    lines = ((number, line.strip()) for number, line in enumerate(text, start=1))
    lines = ((number, line) for number, line in lines if line and not line.startswith("%"))
    names: list[str] = []
    for _, line in lines:
        if attribute := _ATTRIBUTE.match(line):
            names.append(_unquoted(attribute[1]))
        elif names and line.lower().startswith("@data"):
            return Cells(names, in_blocks(_rows(lines), list(range(len(names))), len(names)), "line")
    raise ValueError("it lacks the @attribute and @data lines of ARFF; if it is CSV, end its name in .csv")


def _rows(lines: Iterator[tuple[int, str]]) -> Iterator[Row]:
    for number, line in lines:
        if line.startswith("{"):
            raise ValueError(f"line {number} is in sparse form; convert it with Weka's SparseToNonSparse")
        yield number, _values(number, line) if re.search("""['"%]""", line) else line.split(",")


def _values(number: int, line: str) -> list[str]:
    values = []
    for match in _VALUE.finditer(line):
        values.append(_unquoted(match[1].strip()))
        if not match[2]:
            break
    if line[match.end() :][:1] not in ("", "%"):
        raise ValueError(f"line {number} has text after a closing quote; correct it")
    return values


def _unquoted(value: str) -> str:
    if not re.fullmatch(_QUOTED, value):
        return value
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), value[1:-1])
