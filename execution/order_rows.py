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

_ZIPLINE_STATUS = [ORDER_STATUS.CANCELLED, ORDER_STATUS.FILLED].__getitem__
_MARKET_ORDER = {
    "reason": None,
    "stop": None,
    "limit": None,
    "stop_reached": False,
    "limit_reached": False,
}


def order_rows(fills: Fills, delisted: Floats, day: Day) -> dict[str, Any]:
    """A row for each order, then one for each delisted position that zipline closed."""
    sent, closed = fills.ordered.nonzero()[0], delisted.nonzero()[0]
    sids = np.concatenate([sent, closed])

    def column(of_orders: NDArray[Any], of_delistings: Any = 0.0) -> NDArray[Any]:
        values = of_orders[sids]
        values[len(sent) :] = of_delistings
        return values

    untraded = np.where(np.isnan(fills.quote), HALTED, UNFILLED)
    status = np.where(fills.filled == fills.ordered, FILLED, PARTIAL)
    status = np.where(fills.filled != 0, status, untraded)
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
    converters: dict[str, Any] = {
        "id": str,
        "order_id": str,
        "sid": assets.__getitem__,
        "status": _ZIPLINE_STATUS,
    }
    orders = {
        "id": ids[sent],
        "sid": sids[sent],
        "amount": rows["ordered"][sent],
        "filled": filled[sent],
        "commission": (rows["commission"] + rows["fees"])[sent],
        "status": (rows["status"] == FILLED)[sent].view(np.int8),
    }
    transactions = {
        "order_id": ids[traded],
        "sid": sids[traded],
        "amount": filled[traded],
        "price": rows["price"][traded],
    }
    return (
        Rows(orders, converters, {"created": created, "dt": dt, **_MARKET_ORDER}),
        Rows(transactions, converters, {"dt": dt, "commission": None}),
    )
