"""Where a run's money came from: its features, and the factors."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from zipline_statarb.reports import plots
from zipline_statarb.reports.blocks import Block, Chart, Table
from zipline_statarb.reports.tracks import Track

_LARGEST_PARTS = 10


def earnings_blocks(track: Track) -> Iterator[Block]:
    account = track.account
    if account is None or (found := account.attribution) is None:
        return
    run = f"{account.name} ({account.source})."
    if found.by_feature is not None:
        yield _by_feature(found.by_feature, run, wide=found.factor_legs is None)
    if found.factor_legs is not None:
        yield _by_factor(found.factor_legs, run, wide=found.by_feature is None)


def _by_feature(lines: pd.DataFrame, run: str, wide: bool) -> Chart:
    parts = lines[lines[["model", "costs"]].abs().sum(axis=1) >= 1]
    parts = parts.sort_values("net", ascending=False)
    if len(parts) > _LARGEST_PARTS + 1:
        largest = parts.index.isin(parts["net"].abs().nlargest(_LARGEST_PARTS).index)
        rest = parts[~largest].sum().to_frame(f"{(~largest).sum()} others").T
        parts = pd.concat([parts[largest], rest])
    traces = [
        plots.bars(parts["model"] + parts["timing"], "Earned", plots.GREY),
        plots.bars(parts["costs"], "Trading costs", plots.RED),
        plots.dots(parts["net"], plots.labels(parts.index), "Net", plots.BLUE),
    ]
    spec = plots.by_row(traces, plots.axis("P&L", ".3s"), parts.index, barmode="relative")
    caption = (
        f"{run} Each feature holds its SHAP share of the book and pays for its orders. The base "
        "value is what the model holds knowing nothing of a stock."
    )
    return Chart("pnl_by_feature", "Where the money came from", caption, spec, wide)


def _by_factor(legs: pd.DataFrame, run: str, wide: bool) -> Table:
    columns = {
        "factor": ("Factor", ""),
        "pnl": ("P&L before costs", ",.0f"),
        "exposure": ("Mean exposure", ".3f"),
        "beta": ("Beta", ".3f"),
        "t": ("t", ".1f"),
    }
    caption = f"{run} A hedged book should make its money in the stock-specific line."
    return Table("pnl_by_factor", "Was it the factors?", caption, legs.reset_index(), columns, wide)
