"""The same orders under other commissions, and how much capital the strategy can carry."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from zipline_statarb.arrays import Floats
from zipline_statarb.errors import StatarbError
from zipline_statarb.evaluation.capacity import capacity_curve
from zipline_statarb.evaluation.repricing import (
    commission_on,
    figures_by,
    net_figures,
    traded_again,
)
from zipline_statarb.evaluation.run import Run, break_even_bps, in_bps
from zipline_statarb.execution.terms import Venue
from zipline_statarb.portfolio.costs import Commission
from zipline_statarb.progress import track

USUAL_COMMISSIONS = (
    "none",
    "bps:5",
    "per-share:0.004,min=1",
    "per-trade:1",
    "ibkr-fixed",
    "ibkr-tiered",
)


@dataclass(frozen=True)
class CostComparison:
    # By commission, the run's own first: `paid`, `bps` of the value traded, the share of it that
    # was `minimums`, the yearly `net_return` over the base rate, and `net_sharpe`.
    commissions: pd.DataFrame
    # Commission, fees and slippage together, in basis points of the value traded: what the run
    # paid, and what would have left it nothing over the base rate.
    paid_bps: float
    break_even_bps: float
    # By capital: `commission_bps`, `slippage_bps`, `net_return`, `net_sharpe`, and the share of
    # the value ordered that is `oversized` for the day's volume. None if there is no volume.
    capacity: pd.DataFrame | None
    notes: tuple[str, ...]


def compare_costs(
    run: Run, commissions: Sequence[str] = (), rerun: bool = False, rerun_capacity: bool = False
) -> CostComparison:
    """Price the run's fills again, by default under the usual commissions.

    The log keeps the orders as they were. `rerun` and `rerun_capacity` trade each row through
    zipline instead, so that equity, hold-back and the cap on participation respond.
    """
    if run.fills.empty:
        raise StatarbError(
            f"The run in {run.path} filled no orders, so it has no costs to compare."
        )
    venue, notes = Venue(**run.manifest["venue"]), list(run.notes)
    own = run.manifest["own_models"].get("commission")
    rows = {own or run.settings.commission: _as_run(run)}
    seen = set() if own else {Commission.parse(run.settings.commission)}
    others = []
    for spec in commissions or USUAL_COMMISSIONS:
        if obstacle := venue.obstacle(spec):
            if commissions:
                raise StatarbError(f"{spec} {obstacle}.")
            notes.append(f"Left out {spec}, which {obstacle.partition(':')[0]}.")
        elif Commission.parse(spec) not in seen:
            seen.add(Commission.parse(spec))
            others.append(spec)
    if rerun:
        for spec in track(others, "Trading under each commission", len(others)):
            rows[spec] = traded_again(run, _as_run, commission=spec)
    else:
        rows |= {spec: _repriced(run, Commission.parse(spec)) for spec in others}

    capacity = None
    if venue.has_volume:
        capacity = capacity_curve(run, rerun_capacity)
    else:
        notes.append(f"No capacity curve, since {venue.name!r} has no volume.")
    return CostComparison(
        commissions=figures_by(rows, "commission"),
        paid_bps=run.paid_bps,
        break_even_bps=break_even_bps(run.excess_returns),
        capacity=capacity,
        notes=tuple(notes),
    )


def _as_run(run: Run) -> dict[str, float]:
    return _commission_row(run, run.fills["commission"], run.fills["minimum"])


def _repriced(run: Run, commission: Commission) -> dict[str, float]:
    return _commission_row(run, *commission_on(run, commission, run.fills["filled"].to_numpy()))


def _commission_row(run: Run, charge: Floats, minimums: Floats) -> dict[str, float]:
    saved = run.by_day(run.fills["commission"] - charge) / run.starting_equity
    paid = float(charge.sum())
    return {
        "paid": paid,
        "bps": in_bps(paid, run.fills["value"].sum()),
        "minimums": float(minimums.sum()) / paid if paid else 0.0,
        **net_figures(run, run.returns["excess"] + saved),
    }
