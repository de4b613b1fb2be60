"""Dates, times and durations as seconds, and back. A time with a zone counts in UTC."""

import contextlib
import datetime
import math
import re
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.base.extras import import_extra

KINDS = ("date", "time", "duration")
# A file gets these types for a column of Python objects.
PLAIN_DTYPES = {"date": "date32[pyarrow]", "time": "datetime64[us]", "duration": "timedelta64[us]"}

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_FINEST_TIME = 10**6  # float64 holds the seconds since 1970 to a microsecond, and no finer.
_MOST_TICKS = 9e18  # This is just inside int64.


def _unit_and_zone(dtype: Any) -> tuple[str, Any]:
    """Returns those of a NumPy, pandas or Arrow type. Dates and Python objects are counted in microseconds."""
    if isinstance(dtype, np.dtype):
        return (np.datetime_data(dtype)[0] if dtype.kind in "mM" else "us"), None
    own = getattr(dtype, "pyarrow_dtype", dtype)
    return getattr(own, "unit", "us"), getattr(own, "tz", None)


def limits(dtype: Any) -> tuple[float, float]:
    """Returns the least and the most seconds that the type holds."""
    most = _MOST_TICKS / _TICKS_A_SECOND[_unit_and_zone(dtype)[0]]
    return -most, most


def decimals(kind: str, dtype: Any) -> int:
    """Returns the decimals of a second that a made entry keeps."""
    ticks_a_second = _TICKS_A_SECOND[_unit_and_zone(dtype)[0]]
    return round(math.log10(ticks_a_second if kind == "duration" else min(ticks_a_second, _FINEST_TIME)))


def readable(dtype: Any) -> Any:
    """Returns the dtype with a zone that pandas can read back from its name: the same one, its offset, or UTC."""
    if (zone := getattr(dtype, "tz", None)) is None:
        return dtype
    pandas, offset = import_extra("pandas", "data"), zone.utcoffset(None)
    in_path = re.findall(r"zoneinfo/([\w/+-]+)", str(zone))  # dateutil names a zone by its file.
    for name in (str(zone), *in_path, *([] if offset is None else [str(datetime.timezone(offset))])):
        with contextlib.suppress(TypeError, ValueError):
            own = pandas.api.types.pandas_dtype(f"datetime64[{dtype.unit}, {name}]")
            if offset is None or own.tz.utcoffset(None) in (offset, None):
                return own
    return pandas.DatetimeTZDtype(dtype.unit, "UTC")


def seconds_of(entries: Any, kind: str, dtype: Any) -> Floats:
    """Returns the seconds of a Series without gaps, for a column of this kind and dtype. ISO text counts too."""
    pandas = import_extra("pandas", "data")
    if entries.dtype.kind in "biuf":
        raise TypeError("it holds plain numbers")
    if entries.dtype.kind == "O" or hasattr(entries.dtype, "pyarrow_dtype"):
        entries = entries.astype(object)
        if kind == "duration":
            entries = pandas.to_timedelta(entries)
        else:
            has_zone = pandas.Timestamp(entries.iloc[0]).tz is not None
            entries = pandas.to_datetime(entries, format="ISO8601", utc=has_zone)
    if (entries.dtype.kind == "m") != (kind == "duration"):
        raise TypeError(f"it holds {entries.dtype}")
    unit, zone = _unit_and_zone(entries.dtype)
    if (zone is None) != (_unit_and_zone(pandas.api.types.pandas_dtype(dtype))[1] is None):
        raise TypeError("give it a time zone in its dtype if, and only if, the fitted column has one there")
    whole, rest = np.divmod(entries.array.view("i8"), _TICKS_A_SECOND[unit])
    return np.asarray(whole + rest / _TICKS_A_SECOND[unit])


def series_at(seconds: Floats, kind: str, dtype: Any) -> Any:
    """Returns a Series of this dtype, with a gap for NaN."""
    unit, zone = _unit_and_zone(dtype)
    ticks_a_second, gaps = _TICKS_A_SECOND[unit], np.isnan(seconds)
    finest = 10 ** decimals(kind, dtype)
    whole, rest = np.divmod(np.where(gaps, 0, seconds), 1)
    ticks = (whole.astype(np.int64) * finest + np.rint(rest * finest).astype(np.int64)) * (
        ticks_a_second // finest
    )
    entries = import_extra("pandas", "data").Series(
        ticks.view(f"{'m' if kind == 'duration' else 'M'}8[{unit}]")
    )
    entries = entries.mask(gaps)
    if zone is not None:
        entries = entries.dt.tz_localize("UTC").dt.tz_convert(zone)
    return (entries.dt.date if kind == "date" else entries).astype(dtype)
