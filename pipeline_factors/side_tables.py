"""The tables that a bundle stores beside its prices, as Factors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from zipline_statarb.arrays import Floats, Indices
from zipline_statarb.pipeline_factors.block import BlockFactor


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
