"""Everything that relies on zipline's undocumented insides. No class of zipline's is patched.

A run swaps in a subclass of zipline's ledger, which books a day's fills in one pass. Dividends,
splits, delistings, returns and every metric are still zipline's own code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from zipline.algorithm import TradingAlgorithm
from zipline.assets import Asset
from zipline.errors import TradingControlViolation
from zipline.finance.asset_restrictions import NoRestrictions
from zipline.finance.blotter import Blotter
from zipline.finance.ledger import Ledger
from zipline.finance.position import Position

from zipline_statarb.arrays import Floats
from zipline_statarb.errors import StatarbError
from zipline_statarb.execution.rows import Rows


class BatchLedger(Ledger):
    """Zipline's ledger, with its positions mirrored in arrays by sid."""

    def __init__(
        self,
        sessions: pd.DatetimeIndex,
        capital: float,
        assets: Sequence[Asset],
        on_close: Callable[[], tuple[Rows, Rows]],
    ) -> None:
        """`on_close` ends each session, and returns its orders and its transactions."""
        super().__init__(sessions, capital, "daily")
        self.assets = list(assets)
        self.shares = np.zeros(len(assets))
        # Of this session: the cash paid for fractions left by splits, and the shares that
        # zipline traded to close delisted positions.
        self.split_cash = np.zeros(len(assets))
        self.delisted = np.zeros(len(assets))
        self._cost_basis = np.zeros(len(assets))
        self._marks: Floats = np.zeros(len(assets))
        self._inner: dict[int, Any] = {}
        self._on_close = on_close

    @property
    def equity(self) -> float:
        return self.cash + float(self.shares @ self._marks)

    @property
    def cash(self) -> float:
        return float(self._portfolio.cash)

    def credit(self, amount: float) -> None:
        self._cash_flow(amount)

    def mark(self, prices: Floats) -> None:
        self._marks = prices

    def book(self, filled: Floats, price: Floats, charges: Floats) -> None:
        """Book one fill for each stock, as `process_transaction` and `process_commission` would."""
        sids = np.flatnonzero(filled)
        before, trade, paid = self.shares[sids], filled[sids], price[sids]
        after, basis = before + trade, self._cost_basis[sids]
        # Adding averages the basis, reducing keeps it, and changing sides starts it again.
        cost = np.select(
            [before * trade >= 0, before * after < 0],
            [before * basis + trade * paid, after * paid],
            after * basis,
        )
        self._cost_basis[sids] = np.divide(
            cost + charges[sids], after, out=np.zeros(len(sids)), where=after != 0
        )
        self.shares[sids] = after
        self._cash_flow(-float(trade @ paid + charges.sum()))
        tracker = self.position_tracker
        for sid in sids[before == 0].tolist():
            position = tracker.positions[self.assets[sid]] = Position(self.assets[sid])
            self._inner[sid] = position.inner_position
        for sid in sids[after == 0].tolist():
            del tracker.positions[self.assets[sid]], self._inner[sid]
            tracker._positions_store.pop(self.assets[sid], None)

    def publish(self, dt: pd.Timestamp) -> None:
        """Copy the arrays into zipline's position objects."""
        shares = self.shares.astype(np.int64).tolist()
        basis, marks = self._cost_basis.tolist(), self._marks.tolist()
        for sid, position in self._inner.items():
            position.amount = shares[sid]
            position.cost_basis = basis[sid]
            position.last_sale_price = marks[sid]
            position.last_sale_date = dt
        self.position_tracker._dirty_stats = self._dirty_portfolio = True

    def sync_last_sale_prices(self, *args: Any, **kwargs: Any) -> None:
        """Prices arrive through `mark`. Zipline would read them one stock at a time."""

    def start_of_session(self, session_label: pd.Timestamp) -> None:
        super().start_of_session(session_label)
        self.split_cash = np.zeros(len(self.assets))
        self.delisted = np.zeros(len(self.assets))

    def process_splits(self, splits: list[tuple[Asset, float]]) -> None:
        for asset, ratio in splits:
            cash = self.cash
            super().process_splits([(asset, ratio)])
            self.split_cash[asset.sid] = self.cash - cash
            self._inner[asset.sid].last_sale_price *= ratio
            self._read_back(asset)

    def close_position(self, asset: Asset, dt: pd.Timestamp, data_portal: Any) -> None:
        self.delisted[asset.sid] = -self.shares[asset.sid]
        super().close_position(asset, dt, data_portal)
        self._read_back(asset)

    def end_of_session(self, session_ix: int) -> None:
        self._todays_orders, self._todays_transactions = self._on_close()
        super().end_of_session(session_ix)

    def orders(self, dt: pd.Timestamp | None = None) -> Rows:
        return self._todays_orders

    def transactions(self, dt: pd.Timestamp | None = None) -> Rows:
        return self._todays_transactions

    @property
    def positions(self) -> Rows:
        sids = np.flatnonzero(self.shares).astype(np.int32)
        return Rows(
            len(sids),
            {
                "sid": (self.assets.__getitem__, sids),
                "amount": (int, self.shares[sids]),
                "cost_basis": (float, self._cost_basis[sids]),
                "last_sale_price": (float, self._marks[sids]),
            },
            {},
        )

    def _read_back(self, asset: Asset) -> None:
        position = self.position_tracker.positions.get(asset)
        self.shares[asset.sid] = position.amount if position else 0.0
        self._cost_basis[asset.sid] = position.cost_basis if position else 0.0
        if not position:
            del self._inner[asset.sid]


def install(algorithm: TradingAlgorithm, ledger: BatchLedger, blotter: Blotter) -> None:
    """Give an algorithm our ledger and blotter. This works only inside `initialize`."""
    algorithm.metrics_tracker._ledger = ledger
    algorithm.metrics_tracker._capital_base = algorithm.sim_params._capital_base = ledger.cash
    algorithm.blotter = blotter
    blotter.set_date(algorithm.datetime)


def ingestion_folder(algorithm: TradingAlgorithm) -> Path:
    """The folder that zipline loaded: ZIPLINE_ROOT/data/BUNDLE/TIMESTAMP."""
    return Path(algorithm.asset_finder.engine.url.database).parent


def restricted(algorithm: TradingAlgorithm, assets: Sequence[Asset]) -> NDArray[np.bool_]:
    """Which stocks `set_asset_restrictions` bars from trading now."""
    if isinstance(algorithm.restrictions, NoRestrictions):
        return np.zeros(len(assets), dtype=bool)
    return np.asarray(algorithm.restrictions.is_restricted(assets, algorithm.datetime), dtype=bool)


def check_controls(algorithm: TradingAlgorithm, assets: Sequence[Asset], orders: Floats) -> None:
    """Show each order to the algorithm's trading controls, which zipline's batch order skips."""
    if not algorithm.trading_controls:
        return
    try:
        for sid in np.flatnonzero(orders).tolist():
            algorithm.validate_order_params(assets[sid], int(orders[sid]), None, None, None)
    except TradingControlViolation as violation:
        raise StatarbError(" ".join(str(violation).split())) from None
