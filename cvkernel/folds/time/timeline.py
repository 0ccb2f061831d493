"""When each row of a plan happened."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array

ROW_ORDER = "row"
"""The unit of times that are only the rows' positions."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """A number per row that orders it in time, and the `gap` to keep before any held-out rows.

    Both count in `unit`: the name of a NumPy time type, `ROW_ORDER`, or None for the user's own
    numbers. Datetimes with a time `zone` count from the epoch in UTC.
    """

    times: Array
    gap: float = 0
    unit: str | None = None
    zone: Any = None

    @property
    def has_dates(self) -> bool:
        """Whether the times are datetimes."""
        return str(self.unit).startswith("datetime")

    @property
    def kind(self) -> str:
        """What the times are, in words. Only those of one kind can be compared."""
        if self.has_dates:
            return f"datetimes with{'out' * (self.zone is None)} a time zone"
        return "numbers" if self.unit in (None, ROW_ORDER) else "durations"

    def shown(self, counts: Any) -> Any:
        """Return times as a pandas index of what the user gave: dates, durations or numbers."""
        import pandas as pd

        if self.unit in (None, ROW_ORDER):
            return pd.Index(counts)
        index: Any = pd.Index(np.asarray(counts, np.int64).view(self.unit))
        return index if self.zone is None else index.tz_localize("UTC").tz_convert(self.zone)

    def texts(self, counts: Any) -> list[str]:
        """Write times briefly, without the time of day if all are at midnight."""
        index = self.shown(counts)
        if self.has_dates:
            return list(index.tz_localize(None).astype(str))
        return [f"{time:.10g}" if isinstance(time, float) else str(time) for time in index]

    def local(self, count: float) -> Any:
        """Return a datetime as the local clock shows it."""
        import pandas as pd

        moment: Any = pd.Timestamp(np.int64(count).view(str(self.unit)))
        if self.zone is None:
            return moment
        return moment.tz_localize("UTC").tz_convert(self.zone).tz_localize(None)

    def count(self, time: Any) -> int:
        """Return the first count that is not before a pandas time. One with no zone is local."""
        if self.zone is not None and time.tz is None:
            time = time.tz_localize(self.zone, ambiguous=True, nonexistent="shift_forward")
        exact = time.to_numpy()
        whole = exact.astype(self.unit)
        return int(whole.astype(np.int64)) + int(whole < exact)
