"""A market in memory: what ingest writes to a bundle, and what a bundle reads back."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True)
class Bars:
    """Daily bars as traded. Each array is (sessions, stocks), and column j is sid j.

    Prices are NaN and volume is 0 where a stock has no bar. `split` is the new shares for each
    old one from that session on, else 1. `dividend` is the cash for each share held after that
    session's split, on its ex-date, else 0.
    """

    sessions: pd.DatetimeIndex
    symbols: tuple[str, ...]
    open: NDArray[np.float64]
    high: NDArray[np.float64]
    low: NDArray[np.float64]
    close: NDArray[np.float64]
    volume: NDArray[np.float64]
    split: NDArray[np.float64]
    dividend: NDArray[np.float64]


@dataclass(frozen=True)
class Market:
    """Bars and the side tables that are stored with them."""

    bars: Bars
    calendar: str = "XNYS"
    benchmark: str | None = None
    # Daily fractions by date, in lower-case columns: mkt-rf, smb, hml, rmw, cma, mom, rf, ...
    factors: pd.DataFrame | None = None
    # symbol, start, end: a member from start up to but not on end, which is NaT while open.
    members: pd.DataFrame | None = None
    # symbol, date, market_cap
    caps: pd.DataFrame | None = None
    # Indexed by symbol. Undated, so for reports and never for decisions.
    sectors: pd.Series | None = None
    simulated: bool = False
