"""Each stock's loadings, from a rolling regression on an intercept and the factors' returns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from zipline.pipeline import Filter

from zipline_statarb.arrays import Floats, Indices
from zipline_statarb.errors import StatarbError, unknown
from zipline_statarb.parallel import for_each_day
from zipline_statarb.pipeline_factors.block import BlockFactor
from zipline_statarb.pipeline_factors.eigenportfolios import eigenportfolio_returns
from zipline_statarb.pipeline_factors.prices import TotalReturn

NAMED_MODELS = {"ff3": ("mkt-rf", "smb", "hml"), "ff5": ("mkt-rf", "smb", "hml", "rmw", "cma")}
_SESSIONS_IN_A_MONTH = 23
# A factor file on another holiday calendar lacks a few sessions, which the regression skips.
_LEAST_SHARE_OF_FACTOR_DAYS = 0.8


def regression_slopes(returns: Floats, factors: Floats) -> Floats:
    """OLS slopes, (stocks, factors), of (days, stocks) on an intercept and (days, factors).

    A stock with a missing return gets NaN.
    """
    centred = factors - factors.mean(axis=0)
    return returns.T @ np.linalg.pinv(centred, rcond=1e-10).T


class Loadings(BlockFactor):
    """Base of the loadings factors, which have one output for each factor.

    Given a trading calendar as `monthly_on`, they are fitted on each month's first session and
    held for the month, which spares the book the daily churn of its hedge.
    """

    def history(self) -> tuple[int, ...]:
        """The rows of each input that one fit reads."""
        raise NotImplementedError

    def slopes(self, row_date: pd.Timestamp, *windows: Any) -> Floats | None:
        """(stocks, factors) from each input's last rows, or None where no fit is possible."""
        raise NotImplementedError

    @property
    def _longest_hold(self) -> int:
        return 0 if self.params["monthly_on"] is None else _SESSIONS_IN_A_MONTH

    def lookbacks(self) -> tuple[int, ...]:
        return tuple(rows - 1 + self._longest_hold for rows in self.history())

    def compute_block(self, dates: pd.DatetimeIndex, sids: Indices, *inputs: Any) -> Floats:
        fitted_on, age = dates, np.zeros(len(dates), int)
        if self._longest_hold:
            sessions = self.params["monthly_on"].sessions
            firsts = sessions.searchsorted(dates.to_period("M").to_timestamp())
            firsts = np.maximum(firsts, sessions.get_indexer(dates) - self._longest_hold)
            fitted_on, age = sessions[firsts], sessions.get_indexer(dates) - firsts
        _, days, fit_of_day = np.unique(fitted_on, return_index=True, return_inverse=True)
        row_dates, starts = list(fitted_on[days]), (days - age[days] + self._longest_hold)
        fits = np.full((len(days), len(sids), len(self.outputs)), np.nan)

        def fill(fit: int) -> None:
            spans = zip(inputs, self.history(), strict=True)
            slopes = self.slopes(row_dates[fit], *(x[starts[fit] :][:rows] for x, rows in spans))
            if slopes is not None:
                # Components that the day's universe is too small for load zero.
                fits[fit] = 0.0 * slopes[:, :1]
                fits[fit, :, : slopes.shape[1]] = slopes

        for_each_day(fill, len(days))
        return fits[fit_of_day] if self._longest_hold else fits


class MarketLoadings(Loadings):
    """Beta to the equal-weighted return of the day's universe."""

    params: Any = ("window", "monthly_on")

    def __new__(cls, universe: Filter, window: int = 60, monthly_on: Any = None) -> Self:
        inputs = (TotalReturn(), universe)
        return super().__new__(cls, inputs, ["market"], window=window, monthly_on=monthly_on)

    def history(self) -> tuple[int, ...]:
        return (self.params["window"], 1)

    def slopes(self, row_date: pd.Timestamp, *windows: Any) -> Floats | None:
        returns, (members,) = windows
        whole = members & np.isfinite(returns).all(axis=0)
        if not whole.any():
            return None
        return regression_slopes(returns, returns[:, whole].mean(axis=1, keepdims=True))


class PCALoadings(Loadings):
    """Loadings `pc1`, `pc2`, ... on the leading eigenportfolios of the day's universe.

    There are `components` of them, or a fifth as many as there are stocks if that is fewer.
    """

    params: Any = ("window", "pca_window", "monthly_on")

    def __new__(
        cls,
        universe: Filter,
        components: int = 15,
        window: int = 60,
        pca_window: int = 252,
        monthly_on: Any = None,
    ) -> Self:
        if not components + 1 < window <= pca_window:
            raise StatarbError(
                f"{components} components cannot be fitted on {window} days out of {pca_window}: "
                "keep pca_factors + 1 < loadings_window <= pca_window."
            )
        outputs = [f"pc{number + 1}" for number in range(components)]
        params = {"window": window, "pca_window": pca_window, "monthly_on": monthly_on}
        return super().__new__(cls, (TotalReturn(), universe), outputs, **params)

    def history(self) -> tuple[int, ...]:
        return (self.params["pca_window"], 1)

    def slopes(self, row_date: pd.Timestamp, *windows: Any) -> Floats | None:
        returns, (members,) = windows
        factors = eigenportfolio_returns(returns, np.flatnonzero(members), len(self.outputs))
        recent = slice(-self.params["window"], None)
        return regression_slopes(returns[recent], factors[recent]) if factors.size else None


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

    def slopes(self, row_date: pd.Timestamp, *windows: Any) -> Floats | None:
        table, window = self.params["table"], self.params["window"]
        first = table.sessions.searchsorted(row_date) - self.params["lag"] - window
        known = np.flatnonzero(np.isfinite(table.riskless[first:][:window]))
        if first < 0 or len(known) < _LEAST_SHARE_OF_FACTOR_DAYS * window:
            return None
        excess = windows[0][known] - table.riskless[first + known, None]
        return regression_slopes(excess, table.returns[first + known])
