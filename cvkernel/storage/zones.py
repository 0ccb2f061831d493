"""Time zones and frequencies as plain values."""

import datetime
import re
import warnings
import zoneinfo
from contextlib import suppress
from typing import Any

import dateutil.tz
import pandas as pd
from pandas.tseries.frequencies import to_offset

_OFFSET = re.compile(r"tzoffset\((?:None|'(.*)'), (-?\d+)\)")
_FILE = re.compile(r"tzfile\('(?:.*zoneinfo[/\\]+)?(\w[\w/+-]*)'\)")
_PYTZ_OFFSET = re.compile(r"pytz\.FixedOffset\((-?\d+)\)")


def describe_zone(zone: datetime.tzinfo) -> Any:
    """Return a zone's text, or the seconds and the name of a fixed offset."""
    if isinstance(zone, datetime.timezone):
        offset, name = zone.utcoffset(None), str(zone)
        return [offset.total_seconds(), None if name == str(datetime.timezone(offset)) else name]
    # Before pandas 3, a bare name means a zone of pytz.
    return f"zoneinfo:{zone}" if isinstance(zone, zoneinfo.ZoneInfo) else str(zone)


def read_zone(description: Any) -> Any:
    """Undo `describe_zone`. A zone that can't be found is UTC, which keeps the instants."""
    try:
        return pd.DatetimeTZDtype(tz=_zone(description)).tz
    except (ValueError, TypeError, LookupError, OSError):
        warnings.warn(
            f"The time zone {description} can't be restored, so its times load as the same "
            "instants in UTC.",
            stacklevel=1,
        )
        return datetime.UTC


def _zone(description: Any) -> Any:
    if isinstance(description, list):
        seconds, name = description
        return datetime.timezone(datetime.timedelta(seconds=seconds), *filter(None, [name]))
    if description.startswith("zoneinfo:"):
        return zoneinfo.ZoneInfo(description.removeprefix("zoneinfo:"))
    if description == "tzutc()":
        return dateutil.tz.tzutc()
    if description == "tzfile('/etc/localtime')":
        return dateutil.tz.gettz()
    if found := _OFFSET.fullmatch(description):
        return dateutil.tz.tzoffset(found[1], int(found[2]))
    if found := _FILE.fullmatch(description):
        return dateutil.tz.gettz(found[1])
    if found := _PYTZ_OFFSET.fullmatch(description):
        return _zone([60 * int(found[1]), None])
    return description


def describe_frequency(step: Any) -> Any:
    """Return a frequency's alias or, where that leaves something out, its class and arguments."""
    if step is None:
        return None
    with suppress(ValueError):
        if to_offset(step.freqstr) == step:
            return step.freqstr
    # A business calendar is the `weekmask` and the `holidays` in another form.
    settings = {name: value for name, value in step.kwds.items() if name != "calendar"}
    return [type(step).__name__, step.n, step.normalize, settings]


def with_frequency(index: Any, description: Any) -> Any:
    """Give an index its frequency, unless that can't be restored or doesn't give these values."""
    with suppress(ValueError, TypeError, AttributeError):
        if isinstance(description, list):
            name, count, normalize, settings = description
            kind = getattr(pd.offsets, name)
            if not issubclass(kind, pd.offsets.BaseOffset):
                return index
            description = kind(count, normalize, **settings)
        return type(index)(index, freq=description)
    return index
