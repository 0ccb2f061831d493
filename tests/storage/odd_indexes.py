"""Indexes that format version 2 saved, and then could not read.

That release made odd_indexes_2.zip by running this file. Never make the archive again.
"""

import datetime as dt
import decimal
import shutil
import sys
import tempfile
from pathlib import Path

import dateutil.tz
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.holiday import USFederalHolidayCalendar

import cvkernel as cvk

N_ROWS = 12


def days(**options):
    return pd.date_range("2024-06-28", periods=N_ROWS, **options)


def arrow(values, kind):
    return pd.Index(pd.array(list(values), pd.ArrowDtype(kind)))


INDEXES = {
    "holidays": days(freq=pd.offsets.CustomBusinessDay(calendar=USFederalHolidayCalendar())),
    "weekmask": days(freq=pd.offsets.CustomBusinessDay(weekmask="Sat Sun Mon")),
    "opening hours": days(freq=pd.offsets.BusinessHour(start="06:00", end="09:00")),
    "date offset": days(freq=pd.DateOffset(months=2)),
    "dateutil offset": days(tz=dateutil.tz.tzoffset(None, -7200)),
    "dateutil utc": days(tz=dateutil.tz.tzutc()),
    "dateutil zone": days(tz=dateutil.tz.gettz("Asia/Kolkata")),
    "named offset": days(tz=dt.timezone(dt.timedelta(hours=12), "NZST")),
    "zoned intervals": pd.IntervalIndex.from_arrays(*[days(tz=dateutil.tz.tzutc())] * 2),
    "arrow decimal": arrow(map(decimal.Decimal, range(N_ROWS)), pa.decimal128(5, 0)),
    "arrow dictionary": arrow("xyz" * 4, pa.dictionary(pa.int16(), pa.string())),
    "arrow fixed bytes": arrow([b"ab", b"cd"] * 6, pa.binary(2)),
}


def result_with(index):
    y = pd.Series(np.arange(N_ROWS, dtype=float), index)
    return cvk.from_predictions(y, y + 1, cvk.make_folds(N_ROWS, 2), task="regression")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, index in INDEXES.items():
            result_with(index).save(Path(folder, name))
            try:
                cvk.load(Path(folder, name))
            except (ValueError, NotImplementedError):
                continue
            raise AssertionError(f"This release reads {name}.")
        shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", folder)
