"""Rebalance a book every day: our desk beside a plain `order_target_percent` loop.

python benchmarks/execution.py [STOCKS] [DAYS]
python benchmarks/execution.py STUDY [DAYS]     the whole strategy, features and models included
"""

import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zipline
from timing import cpu_seconds, scratch_root
from zipline import api
from zipline.finance.commission import PerShare
from zipline.finance.slippage import FixedBasisPointsSlippage

from zipline_statarb.bundles import (
    Bundle,
    open_bundle,
    register_bundles,
    simulate_market,
    write_bundle,
)
from zipline_statarb.execution import Desk, ExecutionSettings, Terms

CAPITAL = 1e8
# Nothing is held back, so both sides send an order for every stock on every day.
COSTS = {"commission": "per-share:0.004,min=1", "slippage": "bps:2", "hold_back_bps": None}


def measure(stocks: int, days: int = 250) -> dict[str, float]:
    """CPU seconds to trade the same weights and save the results."""
    with scratch_root() as root:
        market = simulate_market(stocks, years=days / 252 + 1, late_listing_share=0)
        write_bundle("benchmark", market)
        register_bundles()
        bundle = open_bundle("benchmark")
        scores = np.random.default_rng(0).normal(size=market.bars.close.shape)
        scores = pd.DataFrame(scores, bundle.sessions, bundle.symbols).ewm(alpha=0.1).mean()
        scores *= np.isfinite(market.bars.close)
        weights = scores.div(scores.abs().sum(axis=1), axis=0).iloc[-days:]
        return {
            "ours": cpu_seconds(lambda: _desk(bundle, weights, Path(root) / "run")),
            "order_target_percent": cpu_seconds(lambda: _plain_loop(bundle, weights, Path(root))),
        }


def measure_strategy(study_path: Path, days: int = 250) -> dict[str, float]:
    """CPU seconds for a study's headline arm, beside the plain loop on its stored weights."""
    from zipline_statarb.study import Study
    from zipline_statarb.workflows import backtest

    study = Study.open(study_path)
    register_bundles()
    bundle = open_bundle(study.bundle_name)
    weights = study.weights(study.headline).iloc[-days:].fillna(0.0)
    start, end = weights.index[[0, -1]]
    with tempfile.TemporaryDirectory() as root:
        out = Path(root) / "run"
        return {
            "ours": cpu_seconds(
                lambda: backtest(study_path, out, start=start, end=end, capital=CAPITAL, **COSTS)
            ),
            "order_target_percent": cpu_seconds(lambda: _plain_loop(bundle, weights, Path(root))),
        }


def _desk(bundle: Bundle, weights: pd.DataFrame, out: Path) -> None:
    terms = Terms(bundle, "next_close", ExecutionSettings.parse({"capital": CAPITAL, **COSTS}))

    def initialize(context: Any) -> None:
        context.desk = Desk(
            context, terms, lambda date: weights.loc[date].to_numpy(), out, trade_first_day=False
        )

    _run(
        bundle,
        weights.index,
        initialize=initialize,
        handle_data=lambda context, _: context.desk.rebalance(),
        analyze=lambda context, perf: context.desk.finish(perf),
    )


def _plain_loop(bundle: Bundle, weights: pd.DataFrame, folder: Path) -> None:
    assets = [bundle.assets[bundle.symbols.index(symbol)] for symbol in weights.columns]

    def initialize(context: Any) -> None:
        api.set_commission(PerShare(0.004, 1))
        api.set_slippage(FixedBasisPointsSlippage(2))

    def handle_data(context: Any, data: Any) -> None:
        today = weights.loc[api.get_datetime().normalize().tz_localize(None)]
        held = context.portfolio.positions
        for asset, weight in zip(assets, today, strict=True):
            if weight or (asset in held and data.can_trade(asset)):
                api.order_target_percent(asset, weight)

    perf = _run(bundle, weights.index, initialize=initialize, handle_data=handle_data)
    perf.to_pickle(folder / "perf.pkl")


def _run(bundle: Bundle, sessions: pd.DatetimeIndex, **hooks: Any) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"):
        return zipline.run_algorithm(
            sessions[0],
            sessions[-1],
            capital_base=CAPITAL,
            bundle=bundle.name,
            trading_calendar=bundle.calendar,
            default_extension=False,
            **hooks,
        )


if __name__ == "__main__":
    subject, days = [*sys.argv[1:], "350"][0], [int(text) for text in sys.argv[2:3]]
    if subject.isdigit():
        seconds = measure(int(subject), *days)
    else:
        seconds = measure_strategy(Path(subject), *days)
    for name, taken in seconds.items():
        print(f"{name:22} {taken:7.2f} s  {taken / seconds['ours']:5.1f}x")
