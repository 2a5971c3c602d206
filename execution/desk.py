"""Trade a book of weights inside zipline: size, order, fill and charge it each day."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from zipline.algorithm import TradingAlgorithm
from zipline.protocol import BarData

from zipline_statarb.arrays import Floats
from zipline_statarb.errors import StatarbError
from zipline_statarb.execution import hooks
from zipline_statarb.execution.blotter import BatchBlotter, Fills
from zipline_statarb.execution.journal import Journal
from zipline_statarb.execution.lists import read_exclusions
from zipline_statarb.execution.models import BrokerCommission, MarketImpact
from zipline_statarb.execution.overnight import Overnight
from zipline_statarb.execution.refusal import one_sentence
from zipline_statarb.execution.rows import Rows
from zipline_statarb.execution.shadow_books import ShadowBooks
from zipline_statarb.execution.sizing import Account, Plan, Sizer
from zipline_statarb.execution.tape import Day, read_days
from zipline_statarb.execution.terms import Terms

Weights = Callable[[pd.Timestamp], Floats]


class Desk:
    """Make one in `initialize`, call `rebalance` in `handle_data` and `finish` in `analyze`.

    `weights(date)` is the book decided at that session's close, by sid. It is asked on ascending
    dates, and with `trade_first_day` first for the session before the run where orders take a
    day. A model given to `set_commission` or `set_slippage` afterwards replaces the settings'.
    The run is saved in `out`, with `facts` in its manifest.
    """

    @one_sentence()
    def __init__(
        self,
        algorithm: TradingAlgorithm,
        terms: Terms,
        weights: Weights,
        out: Path | str | None = None,
        trade_first_day: bool = True,
        facts: Mapping[str, Any] | None = None,
    ) -> None:
        bundle, settings = terms.bundle, terms.settings
        sessions = _traded_sessions(algorithm, terms)
        self._algorithm, self._terms, self._weights = algorithm, terms, weights
        # Asked for together, which saves zipline a query at each one's first dividend or split.
        self._assets = algorithm.asset_finder.retrieve_all(range(len(bundle.symbols)))
        self._sizer = Sizer(
            settings, read_exclusions(settings.exclude, bundle), bundle.periods_per_year
        )
        self._overnight = Overnight(terms)
        self._facts = facts or {}

        first = bundle.sessions.get_loc(sessions[0])
        starts_early = trade_first_day and first >= terms.delay > 0
        read = bundle.sessions[first - starts_early : first + len(sessions)]
        self._days = read_days(bundle, read[0], read[-1])
        self._journal = Journal(terms, self._assets, read, out)
        self._trade_dates = dict(zip(read, read[terms.delay :], strict=False))
        # The session before the run, until its decision has been made.
        self._eve = next(self._days) if starts_early else None
        self._pending: Plan | None = None
        self._shadow = ShadowBooks(len(self._assets))

        field = "open" if terms.execution == "next_open" else "close"
        slippage = MarketImpact(settings.slippage, settings.max_participation, field)
        commission = BrokerCommission(settings.commission)
        self._blotter = BatchBlotter(
            self._assets, slippage, commission, terms.fees, self._trade_day
        )
        self._ledger = hooks.BatchLedger(
            sessions, settings.capital, self._assets, self._start_day, self._close_day
        )
        hooks.install(algorithm, self._ledger, self._blotter)

    @one_sentence()
    def rebalance(self) -> None:
        """Order today's weights. On a day without this call, the positions are left alone."""
        if self._day.date not in self._trade_dates:
            # Its orders would trade after the run has ended.
            return
        if self._fills is not None and not self._terms.delay:
            raise StatarbError("rebalance() was called twice at one close: call it once a day.")
        self._decide(self._day)
        if not self._terms.delay:
            self._fill()

    @one_sentence()
    def finish(self, perf: pd.DataFrame) -> None:
        """Write the run's folder, if it has one."""
        facts = {"own_models": self._blotter.own_models, **self._facts}
        self._journal.save(perf, self._day, facts)

    @one_sentence()
    def _start_day(self) -> Day:
        self._day = next(self._days)
        self._fills: Fills | None = None
        return self._day

    @one_sentence()
    def _trade_day(self, data: BarData) -> None:
        """Bring the account from the last close to this one."""
        if self._eve is not None:
            self._decide(self._eve)
            self._eve = None
        day, ledger, self._data = self._day, self._ledger, data
        accrual = self._accrual = self._overnight.accrued(day.date)
        ledger.credit(accrual.interest - float(accrual.borrow.sum()))
        self._shadow.start(day, ledger.shares, ledger.split_cash, accrual.borrow)
        self._shadow.move_to(day.price_at_trade(self._terms.execution))
        self._fill()
        self._shadow.move_to(day.mark)
        ledger.mark(day.mark, self._algorithm.datetime)

    def _decide(self, day: Day) -> None:
        account = Account(
            self._ledger.equity,
            self._ledger.shares,
            self._blotter.minimum_commission,
            hooks.restricted(self._algorithm, self._assets),
        )
        weights, trade_date = self._weights(day.date), self._trade_dates[day.date]
        plan = self._sizer.plan(weights, account, day, trade_date)
        hooks.check_controls(self._algorithm, self._assets, plan.order)
        self._pending = plan
        self._shadow.decide(plan)

    def _fill(self) -> None:
        plan, self._pending = self._pending, None
        if plan is None:
            return
        ordered = plan.order
        if plan.date != self._day.date:
            # As zipline adjusts an open order: by the inverse ratio that it stores, toward zero.
            ordered = np.trunc(ordered / (1 / self._day.split))
        fills = self._fills = self._blotter.fill(ordered, plan.date, self._day, self._data)
        self._ledger.book(fills.filled, fills.price, fills.commission + fills.fees)
        self._shadow.trade(fills, self._ledger.shares)
        self._journal.add_plan(plan)

    def _close_day(self) -> tuple[Rows, Rows]:
        day, ledger = self._day, self._ledger
        self._shadow.end(ledger.shares)
        self._overnight.close(day.date, ledger.shares * day.mark, ledger.cash)
        self._journal.add_close(day, ledger.shares, self._shadow, self._accrual)
        return self._journal.add_orders(day, self._fills or Fills.none(day), ledger.delisted)


def _traded_sessions(algorithm: TradingAlgorithm, terms: Terms) -> pd.DatetimeIndex:
    bundle, run = terms.bundle, algorithm.sim_params
    if run.data_frequency != "daily":
        raise StatarbError("The strategy trades daily bars: leave out --data-frequency.")
    if algorithm.trading_calendar.name != bundle.calendar_name:
        raise StatarbError(
            f"The bundle {bundle.name!r} is not on {algorithm.trading_calendar.name}: "
            f"add --trading-calendar {bundle.calendar_name}."
        )
    if hooks.ingestion_folder(algorithm).resolve() != bundle.folder.resolve():
        raise StatarbError(
            f"zipline is reading {hooks.ingestion_folder(algorithm)} and not {bundle.folder}: "
            f"pass -b {bundle.name}."
        )
    if run.sessions[0] < bundle.sessions[0] or run.sessions[-1] > bundle.sessions[-1]:
        raise StatarbError(
            f"The bundle {bundle.name!r} runs from {bundle.sessions[0].date()} to "
            f"{bundle.sessions[-1].date()}: choose a start and an end between them."
        )
    return pd.DatetimeIndex(run.sessions, freq=None)
