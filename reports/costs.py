"""What costs took from any track record, and the flat rate at which it breaks even."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from zipline_statarb.portfolio.costs import BASIS_POINT
from zipline_statarb.reports import plots
from zipline_statarb.reports.blocks import Block, Chart, Note
from zipline_statarb.reports.figures import measure
from zipline_statarb.reports.tracks import Track, command


def cost_blocks(track: Track) -> Iterator[Block]:
    paid, limit = track.paid_and_break_even
    if np.isnan(limit):
        return
    returns, year = track.returns, track.periods_per_year
    free = returns["net"] + returns["trading_cost"]
    rates = np.linspace(0, max(1.3 * limit, 1.5 * paid, 1.0), 27)
    sharpes = [
        measure("sharpe_ratio", free - rate * BASIS_POINT * returns["turnover"], year)
        for rate in rates
    ]
    shapes = [plots.upright(paid, f"paid {paid:.1f}bp")]
    caption = "It would not have made money even if trading were free."
    if limit > 0:
        shapes.append(plots.upright(limit, f"break-even {limit:.1f}bp", row=1))
        caption = (
            f"The same trades at other flat rates. At {limit:.1f}bp of the value traded, nothing "
            "is left."
        )
    trace = plots.line(pd.Series(sharpes, rates), "Net Sharpe", plots.BLUE, 2)
    x, y = plots.axis("Cost of trading, bp", ".1f"), plots.axis("Net Sharpe", ".2f")
    spec = plots.figure([trace], x, y | {"rangemode": "tozero"}, 250, shapes=shapes)
    yield Chart("break_even", "Break-even", caption, spec)
    yield _by_year(track)
    if track.account is None and track.research:
        yield Note(
            "A study pays one flat rate. The bridge to a real account, commissions side by side, "
            "capacity and the costliest orders need a run. Make one, and report on that:",
            command("backtest", track.research.study.path, "--arm", track.arm, "-o", "RUN"),
        )


def _by_year(track: Track) -> Chart:
    sums = track.returns.groupby(track.returns.index.year).sum()
    costs = sums["net"] - sums["gross"]
    net = {"type": "scatter", "mode": "markers", "marker": {"color": plots.BLUE, "size": 7}}
    traces = [
        plots.columns(sums["gross"], "Gross", plots.GREY),
        plots.columns(costs, "Costs", plots.RED),
        plots.columns(sums["net"], "Net", plots.BLUE) | net,
    ]
    spec = plots.by_period(traces, plots.axis("Return", ".1%"), 250)
    caption = "Sums of daily returns."
    if sums["gross"].sum() > 0:
        caption += f" Costs took {-costs.sum() / sums['gross'].sum():.0%} of the gross return."
    return Chart("costs_by_year", "From gross to net, by year", caption, spec)
