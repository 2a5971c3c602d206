"""What it costs: a flat rate for any track record, and the whole account for a run."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from zipline_statarb.evaluation.bridge import attribute_run
from zipline_statarb.evaluation.cost_comparison import CostComparison
from zipline_statarb.evaluation.run import Run
from zipline_statarb.portfolio.costs import BASIS_POINT
from zipline_statarb.reports import plots
from zipline_statarb.reports.blocks import Block, Chart, Note, Table, amount, cell
from zipline_statarb.reports.figures import measure
from zipline_statarb.reports.tracks import Track, command

_LINES = {
    "model": "The model's book",
    "timing": "Trading it later",
    "limits": "Limits and exclusions",
    "rounding": "Whole shares",
    "held_back": "Small orders held back",
    "unfilled": "Unfilled orders",
    "commission": "Commission",
    "minimums": "Commission minimums",
    "fees": "Regulatory fees",
    "slippage": "Slippage",
    "borrow": "Borrowing stock",
    "interest": "Interest",
    "account": "The account",
}
_COSTLIEST = 10
_MONEY = ",.0f"


def rate_blocks(track: Track) -> Iterator[Block]:
    """What needs nothing but returns and turnover."""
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
    years, costs = plots.labels(sums.index), sums["net"] - sums["gross"]
    traces = [
        {"type": "bar", "x": years, "y": values.to_numpy(), "name": name, "marker": {"color": c}}
        for name, values, c in (("Gross", sums["gross"], plots.GREY), ("Costs", costs, plots.RED))
    ]
    net = {"x": years, "y": sums["net"].to_numpy()}
    traces.append(plots.dots([], None, "Net", plots.BLUE) | net)
    x, y = {"type": "category", "showgrid": False, "nticks": 10}, plots.axis("Return", ".1%")
    spec = plots.figure(traces, x, y, 250, barmode="relative", hovermode="x unified")
    caption = "Sums of daily returns."
    if sums["gross"].sum() > 0:
        caption += f" Costs took {-costs.sum() / sums['gross'].sum():.0%} of the gross return."
    return Chart("costs_by_year", "From gross to net, by year", caption, spec)


def account_blocks(track: Track) -> Iterator[Block]:
    account = track.account
    if account is None or account.run is None:
        return
    run = account.run
    yield Note(
        f"What follows is the run {account.source}: {account.name}, {run.start:%Y-%m-%d} to "
        f"{run.end:%Y-%m-%d}, from a capital of {amount(run.settings.capital)}."
    )
    if account.costs is None:
        yield Note("It filled no orders.")
        return
    found = attribute_run(run)
    yield from _bridge(found.bridge)
    yield _commissions(account.costs)
    if account.costs.capacity is not None:
        yield from _capacity(account.costs.capacity, run)
    if found.by_feature is not None:
        yield _by_feature(found.by_feature)
    yield _costliest(run, wide=found.by_feature is None)
    for note in dict.fromkeys([*found.notes, *account.costs.notes]):
        if note not in run.notes:
            yield Note(note)


def _bridge(bridge: pd.DataFrame) -> Iterator[Block]:
    lines = bridge[(bridge["pnl"] != 0) | (bridge.index == "account")].rename(_LINES)
    steps = lines["annual_return"]
    starts = steps.cumsum().shift(fill_value=0.0)
    starts.iloc[-1] = 0.0
    colours = [plots.GREY, *plots.by_sign(steps)[1:-1], plots.INK]
    trace = plots.bars(steps, "", colours, base=starts.tolist(), hoverinfo="skip")
    trace["y"] = [f"{name}  <b>{cell(step, '+.2%')}</b>" for name, step in steps.items()]
    x = plots.axis("Mean yearly return", ".1%")
    spec = plots.figure([trace], x, plots.rows_axis(), 60 + 28 * len(lines), bargap=0.35)
    caption = "Each step is measured as the run goes, and none is a remainder."
    yield Chart("bridge", "The bridge from the model to the account", caption, spec)
    columns = {
        "line": ("", ""),
        "pnl": ("P&L", _MONEY),
        "annual_return": ("A year", ".2%"),
        "bps": ("bp of value traded", ".2f"),
    }
    caption = "The lines add up to the account's P&L. Those that are zero are left out."
    yield Table("bridge", "The bridge in money", caption, lines.reset_index(), columns)


def _commissions(costs: CostComparison) -> Table:
    columns = {
        "commission": ("Commission", ""),
        "paid": ("Paid", _MONEY),
        "bps": ("bp of value traded", ".2f"),
        "minimums": ("Share due to minimums", ".0%"),
        "net_return": ("Mean yearly return", ".2%"),
        "net_sharpe": ("Net Sharpe", ".2f"),
    }
    caption = "The same orders priced again, the run's own commission first. Returns are over cash."
    frame = costs.commissions.reset_index()
    return Table("commissions", "Commissions side by side", caption, frame, columns, wide=True)


def _capacity(capacity: pd.DataFrame, run: Run) -> Iterator[Block]:
    names, sharpes = [amount(capital) for capital in capacity.index], capacity["net_sharpe"]
    trace = plots.line(sharpes, "Net Sharpe", plots.BLUE, 2, mode="lines+markers")
    trace |= {"text": names, "hovertemplate": "%{text}: %{y:.2f}<extra></extra>"}
    ticks = {"tickvals": capacity.index.tolist(), "ticktext": names}
    x = {"type": "log", "title": {"text": "Capital"}, **ticks}
    y = plots.axis("Net Sharpe", ".2f", rangemode="tozero")
    best = sharpes.max()
    if best > 0 and sharpes.min() < -1.5 * best:
        # The ruin of a tiny account must not flatten the part that matters.
        y["range"] = [-1.5 * best, 1.25 * best]
    caption = "Minimums hurt a small account, and market impact a large one. "
    paying = [name for name, sharpe in zip(names, sharpes, strict=True) if sharpe > 0]
    if paying:
        caption += f"Of these sizes it is best at {amount(sharpes.idxmax())}"
        caption += f", and makes money from {paying[0]} to {paying[-1]}." if paying[1:] else "."
    else:
        caption += "It makes money at none of these sizes."
    yield Chart("capacity", "Capacity", caption, plots.figure([trace], x, y, 320))
    columns = {
        "capital": ("Capital", ""),
        "commission_bps": ("Commission, bp", ".2f"),
        "slippage_bps": ("Slippage, bp", ".2f"),
        "net_sharpe": ("Net Sharpe", ".2f"),
        "oversized": ("Too big for the volume", ".1%"),
    }
    caption = "An estimate: the run's orders scaled to a constant capital"
    caption += "." if "sqrt" in run.settings.slippage else ", with square-root impact added."
    frame = capacity.reset_index().assign(capital=names)
    yield Table("capacity", "Costs by size", caption, frame, columns)


def _by_feature(lines: pd.DataFrame) -> Chart:
    parts = lines.drop(list(_LINES), errors="ignore").sort_values("net", ascending=False)
    parts = parts[parts[["model", "costs"]].abs().sum(axis=1) >= 1]
    traces = [
        plots.bars(parts["model"] + parts["timing"], "Earned", plots.GREY),
        plots.bars(parts["costs"], "Trading costs", plots.RED),
        plots.dots(parts["net"], plots.labels(parts.index), "Net", plots.BLUE),
    ]
    x, height = plots.axis("P&L", ".3s"), plots.rows_height(len(parts))
    layout = {"barmode": "relative", "bargap": 0.35, "hovermode": "y unified"}
    caption = (
        "Each feature holds its SHAP share of the book, and pays for the orders that it asked "
        "for. The base value is what the model holds knowing nothing of a stock."
    )
    spec = plots.figure(traces, x, plots.rows_axis(), height, **layout)
    return Chart("pnl_by_feature", "Where the money came from", caption, spec)


def _costliest(run: Run, wide: bool) -> Table:
    charges = ["commission", "fees", "slippage"]
    orders = run.read("orders", ["date", "symbol", "filled", "price", *charges])
    cost = orders[charges].sum(axis=1)
    worst = orders.loc[cost[cost > 0].nlargest(_COSTLIEST * (2 - wide)).index]
    worst = worst.assign(value=worst["filled"] * worst["price"], cost=cost[worst.index])
    worst = worst.assign(bps=worst["cost"] / worst["value"].abs() / BASIS_POINT)
    columns = {
        "date": ("Date", "%Y-%m-%d"),
        "symbol": ("Symbol", ""),
        "filled": ("Shares", "+,.0f"),
        "value": ("Value", "+,.0f"),
        "cost": ("Cost", ",.0f"),
        "bps": ("bp", ".1f"),
    }
    caption = "Commission, fees and slippage. A minus sign marks a sale."
    return Table("costliest_orders", "The costliest orders", caption, worst, columns, wide)
