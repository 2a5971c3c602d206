"""What a run's account paid: the bridge, commissions, capacity and the costliest orders."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from zipline_statarb.evaluation.cost_comparison import CostComparison
from zipline_statarb.evaluation.run import ORDER_CHARGES, Run
from zipline_statarb.portfolio.costs import BASIS_POINT
from zipline_statarb.reports import plots
from zipline_statarb.reports.blocks import Block, Chart, Note, Table, amount
from zipline_statarb.reports.tracks import Track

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


def account_blocks(track: Track) -> Iterator[Block]:
    account = track.account
    if account is None or account.run is None:
        return
    run = account.run
    yield Note(
        f"The rest of this section is about {account.name} ({account.source}), from "
        f"{run.start:%Y-%m-%d} to {run.end:%Y-%m-%d}, starting with {amount(run.settings.capital)}."
    )
    found = account.attribution
    if account.costs is None or found is None:
        yield Note("It filled no orders.")
        return
    yield from _bridge(found.bridge)
    yield _commissions(account.costs, account.financed)
    if account.costs.capacity is not None:
        yield from _capacity(account.costs.capacity, run)
    yield from _costliest(run)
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
    trace["y"] = plots.valued(steps, ".2%")
    x = plots.axis("Mean yearly return", ".1%")
    spec = plots.by_row([trace], x, lines.index, margin={"t": 8, "b": 46})
    spec["layout"]["height"] = 54 + 28 * len(lines)
    caption = "Each step is measured as the run goes, and none is a remainder."
    if bridge.loc["interest", "pnl"]:
        caption += " Unlike the net returns elsewhere, the account includes the base rate."
    yield Chart("bridge", "The bridge from the model to the account", caption, spec)
    columns = {
        "line": ("", ""),
        "pnl": ("P&L", _MONEY),
        "annual_return": ("A year", ".2%"),
        "bps": ("bp of value traded", ".2f"),
    }
    caption = "The lines add up to the account's P&L. Those that are zero are left out."
    yield Table("bridge", "The bridge in money", caption, lines.reset_index(), columns)


def _commissions(costs: CostComparison, financed: bool) -> Table:
    columns = {
        "commission": ("Commission", ""),
        "paid": ("Paid", _MONEY),
        "bps": ("bp of value traded", ".2f"),
        "minimums": ("Share due to minimums", ".0%"),
        "net_return": ("Mean yearly return", ".2%"),
        "net_sharpe": ("Net Sharpe", ".2f"),
    }
    caption = "The same orders priced again, the run's own commission first."
    caption += " Returns are over the base rate." * financed
    frame = costs.commissions.reset_index()
    return Table("commissions", "Commissions side by side", caption, frame, columns, wide=True)


def _capacity(capacity: pd.DataFrame, run: Run) -> Iterator[Block]:
    names, sharpes = [amount(capital) for capital in capacity.index], capacity["net_sharpe"]
    trace = plots.line(sharpes, "Net Sharpe", plots.BLUE, 2, mode="lines+markers")
    trace |= {"text": names, "hovertemplate": "%{text}: %{y:.2f}<extra></extra>"}
    ticks = {"tickvals": capacity.index.tolist()[::2], "ticktext": names[::2]}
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


def _costliest(run: Run) -> Iterator[Table]:
    orders = run.read("orders", ["date", "symbol", "filled", "price", *ORDER_CHARGES])
    orders["value"] = orders["filled"] * orders["price"]
    orders["cost"] = orders[ORDER_CHARGES].sum(axis=1)
    paid = orders[orders["cost"] > 0].assign(traded=orders["value"].abs())
    if paid.empty:
        return
    by_stock = paid.groupby("symbol", observed=True)[["traded", "cost"]].sum().reset_index()
    worst_orders, worst_stocks = (
        rows.nlargest(_COSTLIEST, "cost").eval(f"bps = cost / traded / {BASIS_POINT}")
        for rows in (paid, by_stock)
    )
    symbol, cost = {"symbol": ("Symbol", "")}, {"cost": ("Cost", _MONEY), "bps": ("bp", ".1f")}
    sizes = {"filled": ("Shares", "+,.0f"), "value": ("Value", "+,.0f")}
    columns = {"date": ("Date", "%Y-%m-%d"), **symbol, **sizes, **cost}
    caption = "Commission, fees and slippage. A minus sign marks a sale."
    yield Table("costliest_orders", "The costliest orders", caption, worst_orders, columns)
    columns = {**symbol, "traded": ("Value traded", _MONEY), **cost}
    caption = "The same costs, over the whole run."
    yield Table("costliest_stocks", "The costliest stocks", caption, worst_stocks, columns)
