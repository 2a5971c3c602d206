"""Trade a book of weights inside zipline: size, order, fill, charge and log it each day."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict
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
from zipline_statarb.execution.folder import STOCK_LINES
from zipline_statarb.execution.lists import read_exclusions
from zipline_statarb.execution.log import RunLog
from zipline_statarb.execution.models import BrokerCommission, MarketImpact
from zipline_statarb.execution.order_rows import order_rows, zipline_rows
from zipline_statarb.execution.overnight import Overnight
from zipline_statarb.execution.refusal import one_sentence
from zipline_statarb.execution.rows import Rows
from zipline_statarb.execution.shadow_books import ShadowBooks
from zipline_statarb.execution.sizing import Account, Plan, Sizer
from zipline_statarb.execution.tape import Day, read_days
from zipline_statarb.execution.terms import Terms, Venue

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
        self._sessions = _traded_sessions(algorithm, terms)
        self._algorithm, self._terms, self._weights = algorithm, terms, weights
        # Asked for together, which saves zipline a query at each one's first dividend or split.
        self._assets = algorithm.asset_finder.retrieve_all(range(len(bundle.symbols)))
        self._sizer = Sizer(
            settings, read_exclusions(settings.exclude, bundle), bundle.periods_per_year
        )
        self._overnight = Overnight(terms)
        self._facts = facts or {}
        self._log = None if out is None else RunLog(Path(out), bundle.symbols)

        first = bundle.sessions.get_loc(self._sessions[0])
        starts_early = trade_first_day and first >= terms.delay > 0
        read = bundle.sessions[first - starts_early : first + len(self._sessions)]
        self._days = read_days(bundle, read[0], read[-1])
        self._closes = bundle.calendar.closes[read].to_dict()
        self._trade_dates = dict(zip(read, read[terms.delay :], strict=False))
        # The session before the run, until its decision has been made.
        self._eve = next(self._days) if starts_early else None
        self._pending: Plan | None = None
        self._shadow = ShadowBooks(len(self._assets))
        self._stock_lines = np.zeros((len(STOCK_LINES), len(self._assets)))
        self._daily: list[Floats] = []
        self._orders_logged = 0

        field = "open" if terms.execution == "next_open" else "close"
        slippage = MarketImpact(settings.slippage, settings.max_participation, field)
        commission = BrokerCommission(settings.commission)
        self._blotter = BatchBlotter(
            self._assets, slippage, commission, terms.fees, self._trade_day
        )
        self._ledger = hooks.BatchLedger(
            self._sessions, settings.capital, self._assets, self._start_day, self._close_day
        )
        hooks.install(algorithm, self._ledger, self._blotter)

    @one_sentence()
    def rebalance(self) -> None:
        """Order today's weights. On a day without this call, the positions are left alone."""
        if self._terms.delay and len(self._daily) == len(self._sessions) - 1:
            return
        if self._fills is not None and not self._terms.delay:
            raise StatarbError("rebalance() was called twice at one close: call it once a day.")
        self._decide(self._day)
        if not self._terms.delay:
            self._fill()

    @one_sentence()
    def finish(self, perf: pd.DataFrame) -> None:
        """Write the run's folder, if it has one."""
        if self._log is None:
            return
        terms, bundle = self._terms, self._terms.bundle
        stocks = pd.DataFrame(
            self._stock_lines.T, pd.Index(bundle.symbols, name="symbol"), STOCK_LINES
        )
        if not self._orders_logged:
            # Gives the table of targets its columns, in a run that never decided anything.
            self._log.targets.append(self._target_rows(Plan.empty(self._day)))
        manifest = {
            "start": str(self._sessions[0].date()),
            "end": str(self._sessions[-1].date()),
            "execution": terms.execution,
            "settings": terms.settings.model_dump(mode="json"),
            "own_models": self._blotter.own_models,
            "notes": list(terms.notes),
            "periods_per_year": bundle.periods_per_year,
            "simulated": bundle.simulated,
            "venue": asdict(Venue.of(bundle)),
            "bundle": self._facts.get("bundle") or bundle.fingerprint(self._sessions[-1]),
            **self._facts,
        }
        tables = {"daily": self._daily_table(perf), "stocks": stocks[stocks.any(axis=1)]}
        self._log.publish(perf, tables, manifest)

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
        if self._log is not None:
            self._log.targets.append(self._target_rows(plan))

    def _close_day(self) -> tuple[Rows, Rows]:
        day, ledger, shadow = self._day, self._ledger, self._shadow
        shadow.end(ledger.shares)
        self._overnight.close(day.date, ledger.shares * day.mark, ledger.cash)
        self._stock_lines += shadow.lines
        account = [self._accrual.interest, self._accrual.risk_free]
        self._daily.append(np.concatenate([shadow.lines.sum(axis=1), account, shadow.long_lines]))

        fills = self._fills or Fills.none(day)
        rows = order_rows(fills, ledger.delisted, day)
        if self._log is not None:
            held = ledger.shares.nonzero()[0]
            shares = ledger.shares[held].astype(np.int64)
            self._log.orders.append(rows)
            self._log.holdings.append(
                {"date": day.date, "sid": held, "shares": shares, "price": day.mark[held]}
            )
        first_id, self._orders_logged = self._orders_logged, self._orders_logged + len(rows["sid"])
        created = self._closes[fills.decided]
        return zipline_rows(rows, self._assets, first_id, created, self._algorithm.datetime)

    @staticmethod
    def _target_rows(plan: Plan) -> dict[str, Any]:
        return {"date": plan.date, **plan.columns(), "book_size": plan.book_size}

    def _daily_table(self, perf: pd.DataFrame) -> pd.DataFrame:
        names = [*STOCK_LINES, "interest", "risk_free", *(f"long_{line}" for line in STOCK_LINES)]
        ours = pd.DataFrame(self._daily, self._sessions.rename("date"), names)
        kept = ["returns", "portfolio_value", "ending_cash", "long_value", "short_value"]
        account = perf[kept].set_axis(ours.index)
        # Zipline's own `pnl` leaves out dividends, which it pays before it starts counting.
        pnl = np.diff(account["portfolio_value"], prepend=self._terms.settings.capital)
        return account.assign(pnl=pnl).join(ours)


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
