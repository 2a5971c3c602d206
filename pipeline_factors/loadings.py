"""Each stock's loadings, from a rolling regression on an intercept and the factors' returns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from zipline.pipeline import Filter

from zipline_statarb.arrays import Floats, Indices, kernel
from zipline_statarb.errors import StatarbError, unknown
from zipline_statarb.parallel import for_each_day
from zipline_statarb.pipeline_factors.block import BlockFactor
from zipline_statarb.pipeline_factors.prices import TotalReturn

NAMED_MODELS = {"ff3": ("mkt-rf", "smb", "hml"), "ff5": ("mkt-rf", "smb", "hml", "rmw", "cma")}
STOCKS_FOR_EACH_COMPONENT = 5
# A factor file on another holiday calendar lacks a few sessions, which the regression skips.
_LEAST_SHARE_OF_FACTOR_DAYS = 0.8


def regression_slopes(returns: Floats, factors: Floats) -> Floats:
    """OLS slopes, (stocks, factors), of (days, stocks) on an intercept and (days, factors).

    A stock with a missing return gets NaN.
    """
    centred = factors - factors.mean(axis=0)
    return returns.T @ np.linalg.pinv(centred, rcond=1e-10).T


@kernel
def _standardised_histories(returns: Floats, members: Indices) -> tuple[Floats, Floats]:
    """Z-scores and standard deviations of the members with a whole, moving history."""
    days = len(returns)
    scores, spreads = np.empty((len(members), days)), np.empty(len(members))
    kept = 0
    for stock in members:
        history = scores[kept]
        history[:] = returns[:, stock]
        history -= history.sum() / days
        spreads[kept] = np.sqrt(np.dot(history, history) / days)
        if spreads[kept] > 1e-12:
            history /= spreads[kept]
            kept += 1
    return scores[:kept], spreads[:kept]


def eigenportfolio_returns(returns: Floats, members: Indices, most: int) -> Floats:
    """Returns, (days, components), of the members' leading eigenportfolios, less their means.

    An eigenportfolio holds each stock by its entry in an eigenvector of the correlation matrix,
    over its volatility. It is scaled to a gross exposure of one and signed to be net long.
    """
    scores, spreads = _standardised_histories(returns, members)
    stocks, days = scores.shape
    count = min(most, stocks // STOCKS_FOR_EACH_COMPONENT, days - 1)
    if count == 0:
        return np.empty((days, 0))
    # Z Z' and Z' Z have the same leading eigenvalues, so decompose whichever is smaller.
    gram = scores @ scores.T if stocks < days else scores.T @ scores
    leading = (len(gram) - count, len(gram) - 1)
    vectors = eigh(gram, subset_by_index=leading, check_finite=False, driver="evx")[1][:, ::-1]
    if stocks >= days:
        vectors = scores @ vectors
    holdings = vectors / spreads[:, None]
    scale = np.copysign(np.abs(holdings).sum(axis=0), holdings.sum(axis=0))
    return scores.T @ (vectors / scale)


class Loadings(BlockFactor):
    """Base of the loadings factors, which have one output for each factor."""

    def _fill(self, days: int, stocks: int, slopes_on: Any) -> Floats:
        loadings = np.full((days, stocks, len(self.outputs)), np.nan)

        def fill(day: int) -> None:
            slopes = slopes_on(day)
            if slopes is not None and slopes.shape[1]:
                # Components that the day's universe is too small for load zero.
                loadings[day] = 0.0 * slopes[:, :1]
                loadings[day, :, : slopes.shape[1]] = slopes

        for_each_day(fill, days)
        return loadings


class MarketLoadings(Loadings):
    """Beta to the equal-weighted return of the day's universe."""

    params: Any = ("window",)

    def __new__(cls, universe: Filter, window: int = 60) -> Self:
        inputs = (TotalReturn(), universe)
        return super().__new__(cls, inputs=inputs, outputs=["market"], window=window)

    def lookbacks(self) -> tuple[int, ...]:
        return (self.params["window"] - 1, 0)

    def compute_block(self, dates: pd.DatetimeIndex, sids: Indices, *inputs: Any) -> Floats:
        returns, members = inputs

        def slopes_on(day: int) -> Floats | None:
            recent = returns[day : day + self.params["window"]]
            whole = members[day] & np.isfinite(recent).all(axis=0)
            if not whole.any():
                return None
            return regression_slopes(recent, recent[:, whole].mean(axis=1, keepdims=True))

        return self._fill(len(dates), len(sids), slopes_on)


class PCALoadings(Loadings):
    """Loadings `pc1`, `pc2`, ... on the leading eigenportfolios of the day's universe.

    There are `components` of them, or a fifth as many as there are stocks if that is fewer.
    """

    params: Any = ("window", "pca_window")

    def __new__(
        cls, universe: Filter, components: int = 15, window: int = 60, pca_window: int = 252
    ) -> Self:
        if not components < window - 1 or window > pca_window:
            raise StatarbError(
                f"{components} components cannot be fitted on {window} days out of {pca_window}: "
                "keep pca_factors + 1 < loadings_window <= pca_window."
            )
        outputs = [f"pc{number + 1}" for number in range(components)]
        inputs = (TotalReturn(), universe)
        return super().__new__(
            cls, inputs=inputs, outputs=outputs, window=window, pca_window=pca_window
        )

    def lookbacks(self) -> tuple[int, ...]:
        return (self.params["pca_window"] - 1, 0)

    def compute_block(self, dates: pd.DatetimeIndex, sids: Indices, *inputs: Any) -> Floats:
        returns, members = inputs
        window = self.params["window"]

        def slopes_on(day: int) -> Floats | None:
            past = returns[day : day + self.params["pca_window"]]
            factors = eigenportfolio_returns(past, np.flatnonzero(members[day]), len(self.outputs))
            return regression_slopes(past[-window:], factors[-window:]) if factors.size else None

        return self._fill(len(dates), len(sids), slopes_on)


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

    params: Any = ("table", "window", "lag")

    def __new__(
        cls,
        factors: pd.DataFrame,
        sessions: pd.DatetimeIndex,
        columns: Sequence[str] = ("ff5",),
        window: int = 60,
        lag: int = 45,
    ) -> Self:
        names = list(dict.fromkeys(c for name in columns for c in NAMED_MODELS.get(name, (name,))))
        for name in names:
            if name not in factors:
                raise unknown(
                    "factor", name, ["pca", "market", *factors.columns.difference(["rf"])]
                )
        used = factors.assign(rf=factors.get("rf", 0.0))[[*names, "rf"]].dropna()
        aligned = used.reindex(sessions).to_numpy()
        table = _FactorTable(sessions, aligned[:, :-1], aligned[:, -1], used.index.max())
        outputs = [re.sub(r"\W", "_", name).strip("_") for name in names]
        return super().__new__(
            cls, inputs=[TotalReturn()], outputs=outputs, table=table, window=window, lag=lag
        )

    def lookbacks(self) -> tuple[int, ...]:
        return (self.params["window"] + self.params["lag"] - 1,)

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
        (returns,) = inputs
        table, window = self.params["table"], self.params["window"]
        decisions = table.sessions.searchsorted(dates) - 1
        self.require_factors_for(table.sessions[decisions[-1]])
        first_days = decisions - self.params["lag"] - window + 1

        def slopes_on(day: int) -> Floats | None:
            span = slice(max(first_days[day], 0), max(first_days[day] + window, 0))
            known = np.flatnonzero(np.isfinite(table.riskless[span]))
            if first_days[day] < 0 or len(known) < _LEAST_SHARE_OF_FACTOR_DAYS * window:
                return None
            excess = returns[day + known] - table.riskless[span][known, None]
            return regression_slopes(excess, table.returns[span][known])

        return self._fill(len(dates), len(sids), slopes_on)
