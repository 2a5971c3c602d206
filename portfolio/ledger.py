"""Reported returns: shares are sized at the decision and marked at each close, as in zipline."""

from __future__ import annotations

import numpy as np

from zipline_statarb.arrays import Floats, Indices, kernel
from zipline_statarb.portfolio.cross_sections import CrossSections
from zipline_statarb.portfolio.prices import Prices, fill_delay
from zipline_statarb.portfolio.settings import PortfolioSettings


def account_returns(
    weights: Floats,
    days: CrossSections,
    first_session: int,
    prices: Prices,
    settings: PortfolioSettings,
) -> tuple[Floats, Floats]:
    """Gross return and turnover, over the previous close's equity, from the first fill on.

    `days` are decisions on consecutive sessions of `prices`, from `first_session`. A stock that
    does not trade on a fill day keeps its position. Costs come out of equity.
    Without `drift`, turnover is the change in target weights, as the paper counts it.
    """
    span = slice(first_session, first_session + len(days))
    delay = fill_delay(settings.execution)
    gross, turnover = _trade(
        weights,
        days.offsets,
        days.stocks,
        prices.close[span],
        prices.fill(settings.execution)[span],
        prices.dividend[span],
        delay,
        settings.execution == "next_open",
        settings.cost_bps * 1e-4,
        settings.drift,
    )
    return gross[delay:], turnover[delay:]


@kernel
def _trade(
    weights: Floats,
    offsets: Indices,
    stocks: Indices,
    close: Floats,
    fill: Floats,
    dividend: Floats,
    delay: int,
    earns_on_fill_day: bool,
    cost: float,
    drift: bool,
) -> tuple[Floats, Floats]:
    days, count = close.shape
    gross, turnover = np.zeros(days), np.zeros(days)
    shares, targets, wanted = np.zeros(count), np.zeros(count), np.zeros(count)
    equity = 1.0
    for day in range(delay, days):
        profit = 0.0
        for stock in range(count):
            if shares[stock]:
                move = close[day, stock] - close[day - 1, stock] + dividend[day, stock]
                profit += shares[stock] * move
        decision = day - delay
        sized_from = equity if delay else equity + profit
        wanted[:] = 0.0
        for row in range(offsets[decision], offsets[decision + 1]):
            wanted[stocks[row]] = weights[row]
        for stock in range(count):
            price = fill[day, stock]
            if np.isnan(price) or not (wanted[stock] or shares[stock]):
                continue
            target = wanted[stock] * sized_from / close[decision, stock]
            bought = target - shares[stock]
            if earns_on_fill_day:
                profit += bought * (close[day, stock] - price)
            change = bought * price / equity if drift else wanted[stock] - targets[stock]
            turnover[day] += abs(change)
            shares[stock], targets[stock] = target, wanted[stock]
        gross[day] = profit / equity
        equity *= 1.0 + gross[day] - cost * turnover[day]
        if equity <= 0:
            break
    return gross, turnover
