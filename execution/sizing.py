"""From a day's weights to whole-share orders. The algorithm and `statarb targets` both use this."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from zipline_statarb.arrays import Floats
from zipline_statarb.errors import StatarbError
from zipline_statarb.execution.settings import ExecutionSettings
from zipline_statarb.execution.tape import RISK_WINDOW, Day
from zipline_statarb.execution.timeline import Exclusions
from zipline_statarb.portfolio.costs import BASIS_POINT

DEFAULT_LEVERAGE_CEILING = 4.0
# An account that cannot open this much of its book is not running the strategy.
LEAST_BOOK_SHARE = 0.25


class AccountTooSmallError(StatarbError):
    """The account cannot open its book, or has lost everything."""


@dataclass(frozen=True)
class Plan:
    """One decision, step by step. Each array is by sid, and in shares unless it says otherwise."""

    date: pd.Timestamp
    weight: Floats
    price: Floats
    # The money that a weight of 1 stands for: equity times leverage.
    book_size: float
    position: Floats
    ideal: Floats
    # After exclusions and position limits, then in whole shares.
    limited: Floats
    target: Floats
    order: Floats

    @classmethod
    def empty(cls, day: Day) -> Plan:
        nothing = np.zeros(len(day.mark))
        return cls(day.date, nothing, day.mark, 0.0, *[nothing] * 5)

    def columns(self) -> dict[str, NDArray[Any]]:
        """A row for each stock that is held or wanted."""
        sids = np.flatnonzero((self.weight != 0) | (self.position != 0))
        return {
            "sid": sids,
            "weight": self.weight[sids],
            "price": self.price[sids],
            "position": self.position[sids],
            "target": self.target[sids],
            "order": self.order[sids],
            "limited": (self.limited != self.ideal)[sids],
            "held_back": (self.position + self.order != self.target)[sids],
        }


@dataclass(frozen=True)
class Account:
    equity: float
    position: Floats
    minimum_commission: float
    # Stocks that may not be traded at all, so that their positions stay as they are.
    frozen: NDArray[np.bool_]


@dataclass(frozen=True)
class Sizer:
    settings: ExecutionSettings
    exclusions: Exclusions
    periods_per_year: float

    def plan(self, weight: Floats, account: Account, day: Day, trade_date: pd.Timestamp) -> Plan:
        """Decide at `day`'s close what to trade on `trade_date`. Call it with ascending dates."""
        if np.shape(weight) != day.mark.shape or not np.isfinite(weight).all():
            raise StatarbError(
                f"The weights for {day.date:%Y-%m-%d} must be {len(day.mark)} finite numbers, "
                "one for each stock in the bundle: use 0 for a stock that is not wanted."
            )
        if account.equity <= 0:
            raise AccountTooSmallError(
                f"The account had lost all its capital by {day.date:%Y-%m-%d}: "
                "lower the leverage or the costs, or end the run earlier."
            )
        weight, position = np.array(weight, dtype=float), account.position.copy()
        per_dollar = np.divide(1, day.mark, out=np.zeros(len(weight)), where=day.mark > 0)
        book_size = account.equity * self._leverage(weight, day)
        ideal = weight * book_size * per_dollar

        most = np.full(len(weight), np.inf)
        if self.settings.max_position is not None:
            most = np.floor(self.settings.max_position * account.equity * per_dollar)
        no_long, no_short = self.exclusions.on(trade_date)
        lowest, highest = np.where(no_short, 0.0, -most), np.where(no_long, 0.0, most)
        limited = np.where(account.frozen, position, np.clip(ideal, lowest, highest))
        target = np.rint(limited) + 0.0  # adding zero turns -0.0 into 0.0

        order = target - position
        # Whatever it costs, a position is closed or brought back within its limits.
        must_trade = (target == 0) | (position < lowest) | (position > highest)
        too_small = np.abs(order) * day.mark < self._least_order(account)
        order[too_small & ~must_trade] = 0.0
        plan = Plan(day.date, weight, day.mark, book_size, position, ideal, limited, target, order)
        if not position.any():
            self._require_enough_capital(plan, account)
        return plan

    def _leverage(self, weight: Floats, day: Day) -> float:
        settings = self.settings
        if settings.target_volatility is None:
            return settings.leverage or 1.0
        # Today's book on past returns, so the size does not depend on where a run began.
        history = day.returns[-RISK_WINDOW:]
        past = np.nan_to_num(history[np.isfinite(history).any(axis=1)]) @ weight
        if len(past) < RISK_WINDOW // 2:
            raise StatarbError(
                f"target_volatility needs {RISK_WINDOW // 2} sessions of returns before "
                f"{day.date:%Y-%m-%d}: start later, or set leverage instead."
            )
        volatility = float(past.std(ddof=1) * np.sqrt(self.periods_per_year))
        ceiling = settings.leverage or DEFAULT_LEVERAGE_CEILING
        return min(settings.target_volatility / volatility, ceiling) if volatility else ceiling

    def _least_order(self, account: Account) -> float:
        limit = self.settings.hold_back_bps
        return account.minimum_commission / (limit * BASIS_POINT) if limit else 0.0

    def _require_enough_capital(self, plan: Plan, account: Account) -> None:
        wanted = float(np.abs(plan.limited) @ plan.price)
        opened = float(np.abs(plan.order) @ plan.price)
        if opened >= LEAST_BOOK_SHARE * wanted:
            return
        stocks = plan.limited != 0
        typical_order = max(self._least_order(account), float(np.median(plan.price[stocks])))
        enough = account.equity * typical_order * stocks.sum() / wanted
        cause, remedy = "in whole shares", ""
        if (plan.order != plan.target).any():
            cause = f"in whole shares and orders of at least {self._least_order(account):,.0f}"
            remedy = ", or set hold_back_bps=none"
        raise AccountTooSmallError(
            f"A capital of {account.equity:,.0f} is too small for {stocks.sum()} stocks: {cause} "
            f"it opens {opened / wanted:.0%} of the book on {plan.date:%Y-%m-%d}, so raise it to "
            f"about {float(f'{enough:.1e}'):,.0f}{remedy}."
        )
