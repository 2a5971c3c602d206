"""Values by stock that change on given dates."""

from dataclasses import dataclass

import pandas as pd

from zipline_statarb.arrays import Flags, Floats


class Timeline:
    """A value for each stock that changes on given dates. Read it on ascending dates."""

    def __init__(self, initial: Floats, changes: pd.DataFrame | None = None) -> None:
        """`changes` has the columns date, sid and value."""
        if changes is None:
            changes = pd.DataFrame({"date": pd.DatetimeIndex([]), "sid": 0, "value": 0.0})
        changes = changes.sort_values("date", kind="stable")
        self._dates = pd.DatetimeIndex(changes["date"])
        self._changes = changes[["sid", "value"]]
        self._values = initial.copy()
        self._applied = 0

    def on(self, date: pd.Timestamp) -> Floats:
        if self._applied < len(self._dates) and self._dates[self._applied] <= date:
            due = int(self._dates.searchsorted(date, side="right"))
            latest = self._changes.iloc[self._applied : due].drop_duplicates("sid", keep="last")
            self._values[latest["sid"].to_numpy()] = latest["value"].to_numpy()
            self._applied = due
        return self._values


@dataclass(frozen=True)
class Exclusions:
    """How many of a list's rows bar each stock from each side."""

    long: Timeline
    short: Timeline

    def on(self, date: pd.Timestamp) -> tuple[Flags, Flags]:
        """The stocks that may not be held long on `date`, and those that may not be short."""
        return self.long.on(date) > 0, self.short.on(date) > 0
