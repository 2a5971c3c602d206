"""What is left of a day's return once the factors are taken out."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd
from zipline.pipeline import Filter
from zipline.pipeline.data import EquityPricing

from zipline_statarb.arrays import Flags, Floats, Indices, inner, kernel
from zipline_statarb.parallel import for_each_tile
from zipline_statarb.pipeline_factors.basis import orthonormal_basis
from zipline_statarb.pipeline_factors.block import BlockFactor
from zipline_statarb.pipeline_factors.loadings import Loadings
from zipline_statarb.pipeline_factors.returns import TotalReturn


def residual_returns(
    returns: Floats, loadings: Floats, members: Flags, dollar_neutral: bool
) -> Floats:
    """(days, stocks) returns less each day's fit to (days, stocks, factors) loadings.

    The factors' returns are fitted to the members alone. Other stocks get a residual from them
    too, so that they have a history on the day they join.
    """
    known = np.isfinite(returns) & np.isfinite(loadings[:, :, 0])
    inside = known & members
    order = np.argsort(np.int8(2) - known - inside, axis=1, kind="stable")
    residuals = np.full(returns.shape, np.nan)
    counts = inside.sum(axis=1), known.sum(axis=1)
    _project_out(returns, loadings, order, *counts, dollar_neutral, residuals)
    return residuals


@kernel
def _project_out(
    returns: Floats,
    loadings: Floats,
    order: Indices,
    members: Indices,
    known: Indices,
    dollar_neutral: bool,
    out: Floats,
) -> None:
    """Each day's `order` lists its `members`, then the rest of its `known` stocks."""
    for day in range(len(returns)):
        stocks, inside = order[day, : known[day]], members[day]
        left, theirs = np.empty(len(stocks)), np.empty((len(stocks), loadings.shape[2]))
        for row, stock in enumerate(stocks):
            left[row] = returns[day, stock]
            for factor in range(loadings.shape[2]):
                theirs[row, factor] = loadings[day, stock, factor]
        basis, directions = orthonormal_basis(theirs, inside, dollar_neutral), 0
        for index in range(len(basis)):
            direction = basis[index]
            directions += inner(direction[:inside], direction) > 0
            exposure = inner(left[:inside], direction)
            for row in range(len(left)):
                left[row] -= exposure * direction[row]
        if inside > directions > 0:
            for row, stock in enumerate(stocks):
                out[day, stock] = left[row]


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

        def fill(days: slice) -> None:
            residuals[days] = residual_returns(
                returns[days], loadings[days], members[days], self.params["dollar_neutral"]
            )

        for_each_tile(fill, len(dates), len(sids))
        return residuals
