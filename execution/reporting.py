"""A session's fills as rows: for our order log, and for zipline's own frame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from zipline.assets import Asset
from zipline.finance.order import ORDER_STATUS

from zipline_statarb.arrays import Floats
from zipline_statarb.execution.blotter import Fills
from zipline_statarb.execution.folder import DELISTED, FILLED, HALTED, PARTIAL, UNFILLED
from zipline_statarb.execution.rows import Rows
from zipline_statarb.execution.tape import Day

_ZIPLINE_STATUS = [ORDER_STATUS.CANCELLED, ORDER_STATUS.FILLED]
_MARKET_ORDER = {
    "reason": None,
    "stop": None,
    "limit": None,
    "stop_reached": False,
    "limit_reached": False,
}


def order_rows(fills: Fills, delisted: Floats, day: Day) -> dict[str, Any]:
    """A row for each order, then one for each delisted position that zipline closed."""
    sent, closed = np.flatnonzero(fills.ordered), np.flatnonzero(delisted)
    sids = np.concatenate([sent, closed])

    def column(of_orders: NDArray[Any], of_delistings: Any = 0.0) -> NDArray[Any]:
        return np.concatenate([of_orders[sent], np.full(len(closed), of_delistings)])

    status = np.select(
        [fills.filled == fills.ordered, fills.filled != 0, np.isnan(fills.quote)],
        [FILLED, PARTIAL, HALTED],
        UNFILLED,
    )
    return {
        "date": day.date,
        "sid": sids,
        "ordered": column(fills.ordered).astype(np.int64),
        "filled": column(fills.filled, delisted[closed]).astype(np.int64),
        "price": column(np.where(fills.filled != 0, fills.price, np.nan), day.mark[closed]),
        "commission": column(fills.commission),
        "minimum": column(fills.minimum),
        "fees": column(fills.fees),
        "slippage": column(fills.slippage),
        "status": column(status, DELISTED),
        "decided": fills.decided,
        "volume": day.volume[sids],
        "volatility": fills.volatility[sids],
    }


def zipline_rows(
    rows: Mapping[str, Any],
    assets: Sequence[Asset],
    first_id: int,
    created: pd.Timestamp,
    dt: pd.Timestamp,
) -> tuple[Rows, Rows]:
    """The `orders` and `transactions` of zipline's frame. An order's id is its row in our log."""
    sids, filled = rows["sid"].astype(np.int32), rows["filled"]
    ids = np.arange(first_id, first_id + len(sids), dtype=np.uint32)
    sent, traded = rows["status"] != DELISTED, filled != 0
    orders = Rows(
        int(sent.sum()),
        {
            "id": (str, ids[sent]),
            "sid": (assets.__getitem__, sids[sent]),
            "amount": (int, rows["ordered"][sent]),
            "filled": (int, filled[sent]),
            "commission": (float, (rows["commission"] + rows["fees"])[sent]),
            "status": (_ZIPLINE_STATUS.__getitem__, (rows["status"] == FILLED)[sent].view(np.int8)),
        },
        {"created": created, "dt": dt, **_MARKET_ORDER},
    )
    transactions = Rows(
        int(traded.sum()),
        {
            "order_id": (str, ids[traded]),
            "sid": (assets.__getitem__, sids[traded]),
            "amount": (int, filled[traded]),
            "price": (float, rows["price"][traded]),
        },
        {"dt": dt, "commission": None},
    )
    return orders, transactions
