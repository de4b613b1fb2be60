"""Reads ARFF as Weka does, and KEEL's dialect of it.

SciPy's reader fails on sparse rows, weights, labels outside ASCII, escapes and string columns.
"""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from jaxwgks.io.cells import TEXT, Cells, check_size

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_ROLE = re.compile(r"@(input|output)s?\s+(.*)", re.IGNORECASE)
_UNCOMMENTED = re.compile(rf"(?:(?<![^\s,{{])(?:{_QUOTED})|[^%])*")
_BY_COMMAS = re.compile(rf"(?:^|,)\s*((?:{_QUOTED})(?=\s*(?:,|$))|[^,]*)")
_TOKEN = re.compile(rf"{_QUOTED}|[^\s,]+")
_WEIGHT = re.compile(r"\{\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*\}$")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_ABSENT = ("?", "<null>", "")  # These are gaps unless they are quoted.
_BYTES_A_CELL = 64  # Each is a Python string at first.


class _Attribute(NamedTuple):
    name: str
    declared: frozenset[str] | None  # The values of a nominal attribute.
    omitted: str  # What a sparse row means by leaving the attribute out.
    type: str


def read_arff(text: str) -> Cells:
    lines = (
        (number, _uncommented(line).strip()) for number, line in enumerate(io.StringIO(text, None), start=1)
    )
    lines = ((number, line) for number, line in lines if line)
    attributes: list[_Attribute] = []
    roles: dict[str, list[str]] = {}
    for _, line in lines:
        if match := _ATTRIBUTE.match(line):
            attributes.append(_attribute(_unquoted(match[1]), match[2]))
        elif match := _ROLE.match(line):
            roles.setdefault(match[1].lower(), []).extend(map(_unquoted, _TOKEN.findall(match[2])))
        elif attributes and line.lower().startswith("@data"):
            break
    else:
        raise ValueError(
            "it lacks the @attribute and @data lines of ARFF; if it is CSV, end its name in .csv"
        )
    names, outputs = [attribute.name for attribute in attributes], roles.get("output", [])
    inputs = set(roles.get("input", names)).difference(outputs)
    if unknown := set(outputs).difference(names):
        raise ValueError(f"@outputs names {min(unknown)!r}, which is no attribute; correct it")
    notes = [
        f"ignored {name!r} in @inputs, as it is no attribute" for name in sorted(inputs.difference(names))
    ]
    if notes and (unnamed := set(names).difference(inputs, outputs or names[-1:])):
        # The stale name may be a misspelling of this one, which would be left out by mistake.
        raise ValueError(
            f"@inputs names {min(inputs.difference(names))!r}, which is no attribute, and omits {min(unnamed)!r}; "
            "correct it"
        )
    check_size(max(text.count("\n") - len(names), 1), len(names), more_a_cell=_BYTES_A_CELL)
    rows = dict(_rows(lines, attributes, notes))
    frame = pd.DataFrame(list(rows.values()), list(rows), range(len(names)), object)
    return Cells(
        names,
        [column.astype(TEXT) for _, column in frame.items()],
        "line",
        notes,
        types={j: attribute.type for j, attribute in enumerate(attributes)},
        labels=[*map(names.index, outputs)],
        aside={j: "@inputs does not name it" for j, name in enumerate(names) if name not in inputs},
        last_is_label=text.startswith("@relation jaxwgks\n"),
    )


def _uncommented(line: str) -> str:
    return match[0] if "%" in line and (match := _UNCOMMENTED.match(line)) else line


def _attribute(name: str, kind: str) -> _Attribute:
    if kind.lower().startswith("relational"):
        raise ValueError(f"attribute {name!r} is relational, so its rows are no table; flatten it in Weka")
    if not kind.startswith("{"):
        is_text = kind.lower().startswith(("string", "date"))
        return _Attribute(name, None, "?" if is_text else "0", "text" if is_text else "numeric")
    inside = kind[1:].removesuffix("}")
    values = _by_commas(inside) if "," in inside else _TOKEN.findall(inside)
    declared = frozenset(map(_unquoted, values + _TOKEN.findall(inside)))
    return _Attribute(name, declared, values[0] if values else "?", "nominal")


def _rows(
    lines: Iterator[tuple[int, str]], attributes: list[_Attribute], notes: list[str]
) -> Iterator[tuple[int, list[str | None]]]:
    weighted = 0
    nominal = [(j, attribute.declared) for j, attribute in enumerate(attributes) if attribute.declared]
    for number, line in lines:
        if line.endswith("}") and (weight := _WEIGHT.search(line)):
            weighted += float(weight[1]) != 1
            line = line[: weight.start()].rstrip().removesuffix(",")
        values = _sparse(number, line, attributes) if line.startswith("{") else _by_commas(line)
        if len(values) != len(attributes):  # Commas come first, as other writers leave spaces unquoted.
            values = _TOKEN.findall(line)
        if len(values) != len(attributes):
            raise ValueError(
                f"line {number} has {len(values)} values for {len(attributes)} attributes; correct or delete it"
            )
        cells = [None if value in _ABSENT else _unquoted(value) for value in values]
        for j, declared in nominal:
            if cells[j] is not None and cells[j] not in declared:
                raise ValueError(
                    f"{cells[j]!r:.40} in line {number} is not a declared value of {attributes[j].name!r}; "
                    "correct it, or add it to the @attribute line"
                )
        yield number, cells
    if weighted:
        notes.append(f"ignored the instance weights, of which {weighted:,} are not 1: every row counts once")


def _by_commas(line: str) -> list[str]:
    return [
        value.strip()
        for value in (_BY_COMMAS.findall(line) if "'" in line or '"' in line else line.split(","))
    ]


def _sparse(number: int, line: str, attributes: list[_Attribute]) -> list[str]:
    tokens, values = _TOKEN.findall(line[1:-1]), [attribute.omitted for attribute in attributes]
    places = [int(token) if token.isdecimal() else len(values) for token in tokens[::2]]
    if (
        line[-1] != "}"
        or len(tokens) % 2
        or len(set(places)) < len(places)
        or max(places, default=0) >= len(values)
    ):
        raise ValueError(
            f"line {number} should be {{index value, ...}}, with distinct indices from 0 to {len(values) - 1}; "
            "correct it"
        )
    for place, value in zip(places, tokens[1::2], strict=True):
        values[place] = value
    return values


def _unquoted(value: str) -> str:
    if value[:1] not in "'\"" or not re.fullmatch(_QUOTED, value):
        return value
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), value[1:-1])
