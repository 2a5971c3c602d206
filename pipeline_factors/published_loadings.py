"""Loadings on factors whose returns come from a file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from zipline_statarb.arrays import Floats, Indices, kernel
from zipline_statarb.errors import StatarbError, unknown
from zipline_statarb.parallel import for_each_tile
from zipline_statarb.pipeline_factors.loadings import Loadings, slope_weights
from zipline_statarb.pipeline_factors.returns import TotalReturn

NAMED_MODELS = {"ff3": ("mkt-rf", "smb", "hml"), "ff5": ("mkt-rf", "smb", "hml", "rmw", "cma")}
# A factor file on another holiday calendar lacks a few sessions, which the regression skips.
_LEAST_SHARE_OF_FACTOR_DAYS = 0.8


@dataclass(frozen=True, eq=False)
class _FactorTable:
    """Factor returns and the riskless rate on each session of a calendar, NaN where missing."""

    sessions: pd.DatetimeIndex
    returns: Floats
    riskless: Floats
    last_date: pd.Timestamp


class PublishedLoadings(Loadings):
    """Loadings of excess returns on published factors, such as Kenneth French's.

    `factors` holds daily fractions by date, with the riskless rate in `rf` if there is one.
    `columns` may name "ff3" or "ff5". The window ends `lag` sessions back, because the files
    appear a month or two late. `sessions` are the trading calendar's.
    """

    params: Any = ("table", "window", "lag", "monthly_on")

    def __new__(
        cls,
        factors: pd.DataFrame,
        sessions: pd.DatetimeIndex,
        columns: Sequence[str] = ("ff5",),
        window: int = 60,
        lag: int = 45,
        monthly_on: Any = None,
    ) -> Self:
        names = list(dict.fromkeys(c for name in columns for c in NAMED_MODELS.get(name, (name,))))
        for name in names:
            if name not in factors:
                raise unknown("factor", name, factors.columns.difference(["rf"]))
        used = factors.assign(rf=factors.get("rf", 0.0))[[*names, "rf"]].dropna()
        aligned = used.reindex(sessions).to_numpy()
        table = _FactorTable(sessions, aligned[:, :-1], aligned[:, -1], used.index.max())
        outputs = [re.sub(r"\W", "_", name).strip("_") for name in names]
        params = {"table": table, "window": window, "lag": lag, "monthly_on": monthly_on}
        return super().__new__(cls, [TotalReturn()], outputs, **params)

    def history(self) -> tuple[int, ...]:
        return (self.params["window"] + self.params["lag"],)

    def require_factors_for(self, decision: pd.Timestamp) -> None:
        """Refuse a decision date whose regression window runs past the factors' end."""
        table, lag = self.params["table"], self.params["lag"]
        needed = table.sessions[max(table.sessions.searchsorted(decision) - lag, 0)]
        if not table.last_date >= needed:
            raise StatarbError(
                f"The factors end on {table.last_date:%Y-%m-%d} but are needed through "
                f"{needed:%Y-%m-%d} (factor_lag = {lag}): ingest newer factors, or end earlier."
            )

    def compute_block(self, dates: pd.DatetimeIndex, sids: Indices, *inputs: Any) -> Floats:
        sessions = self.params["table"].sessions
        self.require_factors_for(sessions[sessions.searchsorted(dates[-1]) - 1])
        return super().compute_block(dates, sids, *inputs)

    def fit(self, row_dates: pd.DatetimeIndex, starts: Indices, *inputs: Any) -> Floats:
        table, window = self.params["table"], self.params["window"]
        firsts = table.sessions.searchsorted(row_dates) - self.params["lag"] - window
        days = firsts[:, None] + np.arange(window)
        riskless = np.where(firsts[:, None] >= 0, table.riskless[days], np.nan)
        weights = np.ascontiguousarray(slope_weights(table.returns[days]))
        fits = np.empty((len(starts), inputs[0].shape[1], len(self.outputs)))

        def fill(some: slice) -> None:
            _regress(inputs[0], starts[some], riskless[some], weights[some], fits[some])

        for_each_tile(fill, len(starts), fits.shape[1])
        fits[np.isfinite(riskless).sum(axis=1) < _LEAST_SHARE_OF_FACTOR_DAYS * window] = np.nan
        return fits


@kernel
def _regress(
    returns: Floats, starts: Indices, riskless: Floats, weights: Floats, out: Floats
) -> None:
    """Apply each fit's (factors, days) weights to excess returns, on the days that have a rate."""
    _, stocks, factors = out.shape
    for fit, start in enumerate(starts):
        slopes = np.zeros((factors, stocks))
        for day, rate in enumerate(riskless[fit]):
            if np.isnan(rate):
                continue
            row = returns[start + day]
            for factor in range(factors):
                weight = weights[fit, factor, day]
                for stock in range(stocks):
                    slopes[factor, stock] += weight * (row[stock] - rate)
        for stock in range(stocks):
            for factor in range(factors):
                out[fit, stock, factor] = slopes[factor, stock]
