"""Daily market caps from dated reports, using only what was known each day."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from zipline_statarb.bundles.market import Array, Bars, forward_fill

REPORTING_DELAY = pd.Timedelta(days=60)
# A share count this many times larger or smaller than the last is believed once it is repeated.
_LARGEST_CHANGE = 1.5
_REPORTS_TO_CONFIRM = 3


def daily_market_caps(caps: pd.DataFrame, bars: Bars) -> Array:
    """The last cap known each day, rolled forward by price: (sessions, stocks), NaN if none."""
    daily = np.full(bars.close.shape, np.nan)
    sids = {symbol: sid for sid, symbol in enumerate(bars.symbols)}
    dated = caps[caps["symbol"].isin(sids) & (caps["date"] >= bars.sessions[0])]
    for symbol, reports in dated.sort_values("date", kind="stable").groupby("symbol"):
        sid = sids[symbol]
        price = forward_fill(bars.close[:, sid] * bars.split[:, sid].cumprod())
        on = bars.sessions.searchsorted(reports["date"], side="right") - 1
        known = bars.sessions.searchsorted(reports["date"] + REPORTING_DELAY)
        shares = reports["market_cap"].to_numpy(float) / price[on]
        usable = _believable(shares) & (known < len(price))
        daily[known[usable], sid] = shares[usable]
        daily[:, sid] = forward_fill(daily[:, sid]) * price
    return daily


def _believable(shares: Array) -> NDArray[np.bool_]:
    """Which split-adjusted share counts agree with the earlier ones."""
    believed = np.zeros(len(shares), bool)
    accepted = previous = np.nan
    repeats = 0
    for report, count in enumerate(shares.tolist()):
        if not count > 0:
            continue
        repeats = repeats + 1 if _close(count, previous) else 1
        previous = count
        if np.isnan(accepted) or _close(count, accepted) or repeats >= _REPORTS_TO_CONFIRM:
            believed[report], accepted = True, count
    return believed


def _close(count: float, other: float) -> bool:
    return 1 / _LARGEST_CHANGE < count / other < _LARGEST_CHANGE
