"""Reads a column of text as dates or durations, and lets the column settle the order of day and month."""

import re
from datetime import date, datetime

import pandas as pd
import pyarrow as pa

from jaxwgks.io.cells import Cells, Series

_MONTHS = "january february march april may june july august september sept october november december"
_MONTH = f"(?:{'|'.join(f'{name}|{name[:3]}' for name in _MONTHS.split())})"
# Dots need a full year or two digits in each part, since 1.2.10 is more likely the version of a program.
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[-. ]*{_MONTH}[-., ]*\d\d(?:\d\d)?|{_MONTH}[-. ]+\d\d?[-, ]+\d{{4}}"
)
_CLOCK = r"(\d+):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([ap]m)?"
_DATE = re.compile(
    rf"(?:[a-z]+, )?({_DAY})(?:(?:T|,? +|:){_CLOCK} ?(Z|[a-z]{{3,4}}|[-+]\d\d(?::?\d\d)?)?)?", re.I
)
_DURATION = re.compile(rf"(-?\d+ days?,? \+?)?{_CLOCK}", re.IGNORECASE)
_ORDERS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y", "%d %m %y", "%m %d %y", "%d %b %y")
_YEAR_FIRST = "%y %m %d"  # This is rare, so it counts only if it brings the dates closer together.
# Python reads the two-digit years 40 to 68 as 2040 to 2068, though a birth in 1940 is likelier.
_LAST_YEAR = 2039
_REMEDY = "spell it as in 2020-03-27 15:04+01, leave the column out with drop=, or name it with categorical="


def as_times(text: Series, cells: Cells, j: int) -> Series | None:
    """Returns the dates or durations that column j spells in `text`, or None if most of it is something else."""
    codes, distinct = text.factorize()
    distinct, spread = distinct.tolist(), distinct[:: 1 + len(distinct) // 100]
    pattern = max(_DATE, _DURATION, key=lambda each: sum(map(bool, map(each.fullmatch, spread))))
    if 2 * sum(map(bool, map(pattern.fullmatch, spread))) <= len(spread):
        return None
    parts = {cell: match.groups() for cell in distinct if (match := pattern.fullmatch(cell))}
    days = _days({own[0] for own in parts.values()}, cells.names[j]) if pattern is _DATE else None
    if days == {}:
        return None
    if (faulty := text.notna() & ~text.isin([c for c in parts if days is None or parts[c][0] in days])).any():
        raise ValueError(
            f"{cells.first(j, faulty)} is not a date or time like the others; correct it, list it in na_values= "
            f"if it marks a gap, {_REMEDY}"
        )
    try:
        if days is None:
            times = pd.to_timedelta([(own[0] or "") + _clock(own[1:], 9) for own in parts.values()])
        else:
            zones = [re.sub("(?i)^(z|utc|gmt)$", "Z", own[6] or "") for own in parts.values()]
            iso = [
                f"{days[own[0]]} {_clock(own[1:6], 6)}{z}"
                for own, z in zip(parts.values(), zones, strict=True)
            ]
            times = pa.array(iso).cast(pa.timestamp("us", "UTC" if any(zones) else None)).to_pandas()
    except (ValueError, OverflowError) as error:
        cause = str(error).partition(". ")[0]
        raise ValueError(f"column {cells.names[j]!r} holds an unusable time ({cause}); {_REMEDY}") from None
    return pd.Series(times.array.take(codes, allow_fill=True), text.index)


def _clock(parts: tuple[str, ...], digits: int) -> str:
    """Spells a time of day as ISO 8601 does, with so many decimals at most. Any part may be None."""
    hours, minutes, seconds, fraction, half = parts
    hour = int(hours) % 12 + 12 * (half.lower() == "pm") if half else int(hours or 0)
    return f"{hour:02}:{minutes or '00'}:{seconds or '00'}.{(fraction or '0')[:digits]}"


def _days(texts: set[str], name: str) -> dict[str, date]:
    """Returns the dates in the order that reads the most of them, or none if half are dates in no order."""
    plain = {text: " ".join(re.findall(r"\d+|(?<![a-zA-Z])[a-zA-Z]{3}", text)) for text in texts}
    readings = {
        order: {text: day for text in texts if (day := _day(plain[text], order))}
        for order in (*_ORDERS, _YEAR_FIRST)
    }
    most = max(map(len, readings.values()))
    if 2 * len(set().union(*readings.values())) <= len(texts):
        return {}
    spans = {
        order: max(each.values()) - min(each.values())
        for order, each in readings.items()
        if len(each) == most
    }
    order, *others = (each for each in spans if each != _YEAR_FIRST or spans[each] == min(spans.values()))
    days = readings[order]
    for other in others if most == len(texts) else ():
        for text in (text for text in sorted(days) if days[text] != readings[other][text]):
            raise ValueError(
                f"{text!r} in column {name!r} may be {days[text]} or {readings[other][text]}; {_REMEDY}"
            )
    if "%y" in order and max(days.values()).year > _LAST_YEAR:
        raise ValueError(f"the two-digit years in column {name!r} leave their century in doubt; {_REMEDY}")
    return days


def _day(text: str, order: str) -> date | None:
    try:
        return datetime.strptime(text, order).date()
    except ValueError:
        return None
