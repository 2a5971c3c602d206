"""Daily returns. As everywhere in a pipeline, the row for a session holds the session before it."""

from collections.abc import Iterator

import numpy as np
from zipline.pipeline.data import EquityPricing

from zipline_statarb.arrays import Floats, kernel
from zipline_statarb.pipeline_factors.block import AdjustedFactor

_LONGEST_HALT = 20


@kernel
def _latest_returns(closes: Floats, out: Floats) -> None:
    """The last day's return in a (days, stocks) window: zero in a halt, then the whole gap."""
    for stock in range(closes.shape[1]):
        day = len(closes) - 2
        while day > 0 and np.isnan(closes[day, stock]):
            day -= 1
        before, now = closes[day, stock], closes[-1, stock]
        out[stock] = (before if np.isnan(now) else now) / before - 1.0


class TotalReturn(AdjustedFactor):
    """The day's return with dividends. After a halt of over 20 sessions a stock starts afresh."""

    inputs = (EquityPricing.close,)
    window_length = _LONGEST_HALT + 2
    window_safe = True

    def compute_rows(self, windows: Iterator[Floats], out: Floats) -> None:
        for row, closes in zip(out, windows, strict=False):
            _latest_returns(closes, row)
