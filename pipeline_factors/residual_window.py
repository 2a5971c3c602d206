"""The base of the features that read each stock's last few residuals."""

from __future__ import annotations

from typing import Any, Self

import pandas as pd
from zipline.pipeline import Factor

from zipline_statarb.arrays import Floats, Indices
from zipline_statarb.pipeline_factors.block import BlockFactor


class ResidualWindow(BlockFactor):
    params: Any = ("window",)
    stock_by_stock = True

    def __new__(cls, residual: Factor, window: int = 30, **params: Any) -> Self:
        return super().__new__(cls, inputs=[residual], window=window, **params)

    def lookbacks(self) -> tuple[int, ...]:
        return (self.params["window"] - 1,)

    def describe(self, dates: pd.DatetimeIndex, residuals: Floats, window: int) -> Floats:
        """(outputs, dates x stocks), from the runs of `window` rows in (days, stocks)."""
        raise NotImplementedError

    def compute_block(self, dates: pd.DatetimeIndex, sids: Indices, *inputs: Any) -> Floats:
        values = self.describe(dates, inputs[0], self.params["window"])
        return values.T.reshape(len(dates), len(sids), -1)
