"""What is left of a day's return once the factors are taken out."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd
from zipline.pipeline import Factor, Filter
from zipline.pipeline.data import EquityPricing

from zipline_statarb.arrays import Flags, Floats, Indices
from zipline_statarb.parallel import for_each_day
from zipline_statarb.pipeline_factors.basis import orthonormal_basis
from zipline_statarb.pipeline_factors.block import BlockFactor
from zipline_statarb.pipeline_factors.loadings import Loadings
from zipline_statarb.pipeline_factors.prices import TotalReturn


def residual_returns(
    returns: Floats, loadings: Floats, members: Flags, dollar_neutral: bool
) -> Floats:
    """One day's (stocks,) returns less their fit to (stocks, factors) loadings.

    The factors' returns are fitted to the members alone. Other stocks get a residual from them
    too, so that they have a history on the day they join.
    """
    residuals = np.full(len(returns), np.nan)
    known = np.isfinite(returns) & np.isfinite(loadings[:, 0])
    inside = np.flatnonzero(known & members)
    order = np.concatenate([inside, np.flatnonzero(known & ~members)])
    basis = orthonormal_basis(loadings[order], len(inside), dollar_neutral)
    if len(inside) > np.count_nonzero(basis.any(axis=1)) > 0:
        residuals[order] = returns[order] - basis[:, : len(inside)] @ returns[inside] @ basis
    return residuals


class Residual(BlockFactor):
    """The day's return projected off the loadings, over the universe, of the day before."""

    params: Any = ("dollar_neutral",)

    def __new__(cls, loadings: Loadings, universe: Filter, dollar_neutral: bool = True) -> Self:
        inputs = (TotalReturn(), EquityPricing.close, loadings, universe)
        return super().__new__(cls, inputs=inputs, dollar_neutral=dollar_neutral)

    def lookbacks(self) -> tuple[int, ...]:
        return (0, 0, 1, 1)

    def compute_block(self, dates: pd.DatetimeIndex, sids: Indices, *inputs: Any) -> Floats:
        returns, close, loadings, members = inputs
        # A member with no bar is in the pipeline only if it trades again, which nobody knows yet.
        members = members[:-1] & np.isfinite(close)
        residuals = np.empty_like(returns)

        def fill(day: int) -> None:
            residuals[day] = residual_returns(
                returns[day], loadings[day], members[day], self.params["dollar_neutral"]
            )

        for_each_day(fill, len(dates))
        return residuals


class ResidualWindow(BlockFactor):
    """Base of the features that read each stock's last `window` residuals."""

    params: Any = ("window",)

    def __new__(cls, residual: Factor, window: int = 30, **params: Any) -> Self:
        return super().__new__(cls, inputs=[residual], window=window, **params)

    def lookbacks(self) -> tuple[int, ...]:
        return (self.params["window"] - 1,)

    def describe(self, row_date: pd.Timestamp, residuals: Floats) -> Floats:
        """Return (outputs, stocks) for a (window, stocks) block, oldest first."""
        raise NotImplementedError

    def compute_block(self, dates: pd.DatetimeIndex, sids: Indices, *inputs: Any) -> Floats:
        (residuals,) = inputs
        values = np.empty((len(dates), len(sids), len(self.outputs)))
        row_dates = list(dates)

        def fill(day: int) -> None:
            window = residuals[day : day + self.params["window"]]
            values[day] = self.describe(row_dates[day], window).T

        for_each_day(fill, len(dates))
        return values
