"""What a book earns and trades from one fill to the next, and the gradient of both."""

import numpy as np

from zipline_statarb.arrays import Floats, Indices, inner, kernel


@kernel
def daily_profit(
    weights: Floats, returns: Floats, rates: Floats, offsets: Indices, back: Indices, drift: bool
) -> tuple[Floats, Floats, Floats]:
    """Each day's gross return, turnover and cost. The book starts flat."""
    days = len(offsets) - 1
    gross, turnover, cost = np.zeros(days), np.zeros(days), np.zeros(days)
    for day in range(days):
        rows = slice(offsets[day], offsets[day + 1])
        gross[day] = inner(weights[rows], returns[rows])
        for trades, first in _trades(weights, returns, offsets, back, drift, gross, day):
            traded = paid = 0.0
            rate = rates[first : first + len(trades)]
            for stock in range(len(trades)):
                traded += abs(trades[stock])
                paid += abs(trades[stock]) * rate[stock]
            turnover[day] += traded
            cost[day] += paid
    return gross, turnover, cost


@kernel
def _trades(
    weights: Floats,
    returns: Floats,
    offsets: Indices,
    back: Indices,
    drift: bool,
    gross: Floats,
    day: int,
) -> tuple[tuple[Floats, int], tuple[Floats, int]]:
    """Trades in today's rows, and the positions in yesterday's that are closed on leaving.

    Each comes with the number of its first row.
    """
    earlier, first = offsets[max(day - 1, 0)], offsets[day]
    held, trades = weights[earlier:first].copy(), weights[first : offsets[day + 1]].copy()
    if day > 0:
        if drift:
            grown, shrink = returns[earlier:first], 1.0 / (1.0 + gross[day - 1])
            for stock in range(len(held)):
                held[stock] *= (1.0 + grown[stock]) * shrink
        steps = back[first : first + len(trades)]
        for stock in range(len(trades)):
            if steps[stock]:
                before = np.uint64(len(held) + stock - steps[stock])
                trades[stock] -= held[before]
                held[before] = 0.0
    return (trades, first), (held, earlier)


@kernel
def profit_gradient(
    weights: Floats,
    returns: Floats,
    rates: Floats,
    offsets: Indices,
    back: Indices,
    drift: bool,
    gross: Floats,
    by_gross: Floats,
    by_turnover: Floats,
    by_cost: Floats,
) -> Floats:
    """The gradient by weights, given the gradients by each day's gross, turnover and cost."""
    out = np.zeros(len(weights))
    for day in range(len(gross)):
        (pull, first), (pull_held, earlier) = _trades(
            weights, returns, offsets, back, drift, gross, day
        )
        _to_marginal_cost(pull, rates[first:], by_turnover[day], by_cost[day])
        _to_marginal_cost(pull_held, rates[earlier:], by_turnover[day], by_cost[day])
        today, earned = out[first : first + len(pull)], returns[first : first + len(pull)]
        for stock in range(len(pull)):
            today[stock] = pull[stock] + by_gross[day] * earned[stock]
        if day == 0:
            continue
        steps = back[first : first + len(pull)]
        for stock in range(len(pull)):
            if steps[stock]:
                pull_held[np.uint64(len(pull_held) + stock - steps[stock])] = -pull[stock]
        rows = slice(earlier, first)
        if drift:
            _undo_drift(pull_held, weights[rows], returns[rows], gross[day - 1])
        before = out[rows]
        for stock in range(len(before)):
            before[stock] += pull_held[stock]
    return out


@kernel
def _to_marginal_cost(trades: Floats, rates: Floats, by_turnover: float, by_cost: float) -> None:
    for stock in range(len(trades)):
        trades[stock] = np.sign(trades[stock]) * (by_turnover + by_cost * rates[stock])


@kernel
def _undo_drift(pull: Floats, weights: Floats, returns: Floats, gross: float) -> None:
    """Turn a gradient by w (1 + r) / (1 + w·r) into one by w."""
    shrink = 1.0 / (1.0 + gross)
    for stock in range(len(pull)):
        pull[stock] *= (1.0 + returns[stock]) * shrink
    by_gross = -inner(pull, weights) * shrink
    for stock in range(len(pull)):
        pull[stock] += by_gross * returns[stock]
