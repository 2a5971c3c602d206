"""A run under other costs: its fills priced again, or the whole of it traded again."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zipline_statarb.arrays import Floats
from zipline_statarb.errors import StatarbError
from zipline_statarb.evaluation.run import Run
from zipline_statarb.execution.sizing import AccountTooSmallError
from zipline_statarb.inference import sharpe_ratio
from zipline_statarb.portfolio.costs import Commission


def commission_on(run: Run, commission: Commission, shares: Floats) -> tuple[Floats, Floats]:
    """What each of the run's fills pays at these sizes, and how much of it is the minimum."""
    size, earlier = pd.Series(np.abs(shares)), 0.0
    if commission.tiers:
        month = run.fills["date"].to_numpy().astype("datetime64[M]").astype(int)
        earlier = (size.groupby(month).cumsum() - size).to_numpy()
    return commission.charge(shares, run.fills["price"].to_numpy(), earlier)


def net_figures(run: Run, excess: pd.Series) -> dict[str, float]:
    year = run.periods_per_year
    return {"net_return": float(excess.mean() * year), "net_sharpe": sharpe_ratio(excess, year)}


def traded_again(
    run: Run, read: Callable[[Run], dict[str, float]], **changes: Any
) -> dict[str, float]:
    """What `read` finds in the run repeated with `changes`: nothing, if the account fails."""
    from zipline_statarb.algorithms.launch import launch
    from zipline_statarb.algorithms.request import Request

    if own := run.manifest["own_models"]:
        raise StatarbError(
            f"The run in {run.path} used its own {' and '.join(own.values())}, which only its "
            "algorithm has: run that again, or compare from the log."
        )
    if not run.has_settings_of(run.open_study()):
        raise StatarbError(
            f"{run.study_path()} has been trained with other settings since the run in "
            f"{run.path}: run the backtest again."
        )
    settings = {**run.settings.model_dump(), **changes}
    with tempfile.TemporaryDirectory() as scratch:
        try:
            launch(Request(run.study_path(), run.arm, Path(scratch), settings), run.start, run.end)
        except StatarbError as refusal:
            if isinstance(refusal.__cause__, AccountTooSmallError):
                return {}
            raise
        return read(Run.open(scratch))


def figures_by(rows: dict[Any, dict[str, float]], name: str) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name=name))
