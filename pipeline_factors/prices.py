"""Returns, and the tables that a bundle stores beside its prices.

As everywhere in a zipline pipeline, the row for a session holds the session before it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from zipline.pipeline import CustomFactor
from zipline.pipeline.data import EquityPricing

from zipline_statarb.arrays import Floats, Indices, kernel
from zipline_statarb.pipeline_factors.block import BlockFactor

LONGEST_HALT = 20


@kernel
def latest_returns(closes: Floats, out: Floats) -> None:
    """The last day's return in a (days, stocks) window: zero in a halt, then the whole gap."""
    for stock in range(closes.shape[1]):
        day = len(closes) - 2
        while day > 0 and np.isnan(closes[day, stock]):
            day -= 1
        before, now = closes[day, stock], closes[-1, stock]
        out[stock] = (before if np.isnan(now) else now) / before - 1.0


class TotalReturn(CustomFactor):
    """The day's return with dividends. After a halt of over 20 sessions a stock starts afresh."""

    inputs = (EquityPricing.close,)
    window_length = LONGEST_HALT + 2
    window_safe = True

    def compute(self, today: pd.Timestamp, assets: Indices, out: Floats, closes: Floats) -> None:
        latest_returns(np.ascontiguousarray(closes), out)


@dataclass(frozen=True, eq=False)
class SideTable:
    """What was known of each stock at each session's close. `values` is (sessions, sids)."""

    sessions: pd.DatetimeIndex
    values: np.ndarray[Any, Any]


class Known(BlockFactor):
    """A side table as a Factor, such as market caps or index membership."""

    inputs = ()
    params: Any = ("table",)

    def __new__(cls, table: SideTable) -> Self:
        return super().__new__(cls, table=table)

    def compute_block(self, dates: pd.DatetimeIndex, sids: Indices, *inputs: Any) -> Floats:
        table = self.params["table"]
        days = table.sessions.searchsorted(dates) - 1
        return np.where(days[:, None] >= 0, table.values[np.ix_(days, sids)], np.nan)


def trailing_sums(values: Floats, window: int) -> Floats:
    """Sums over each run of `window` rows, NaN counting as zero: (days - window + 1, stocks)."""
    return _trailing_sums(np.where(np.isfinite(values), values, 0.0), window)


def trailing_means(values: Floats, window: int) -> Floats:
    """Means over each run of `window` rows, of the values that are not NaN."""
    days = trailing_sums(np.isfinite(values), window)
    return trailing_sums(values, window) / np.where(days > 0, days, np.nan)


@kernel
def _trailing_sums(values: Floats, window: int) -> Floats:
    # Each sum starts afresh: a running total would round by where the chunk begins.
    sums = np.zeros((len(values) - window + 1, values.shape[1]))
    for day in range(len(sums)):
        total = sums[day]
        for row in values[day : day + window]:
            for stock in range(len(total)):
                total[stock] += row[stock]
    return sums
