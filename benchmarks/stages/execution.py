"""Trade the same weights and save the results. Both order every stock on every day."""

import os
import uuid
from typing import Any

import markets
import numpy as np
import pandas as pd
import zipline
from peers import algorithm

from stages import Job
from zipline_statarb.bundles import Bundle, open_bundle, register_bundles
from zipline_statarb.bundles.store import zipline_root
from zipline_statarb.execution import Desk, ExecutionSettings, Terms

CAPITAL = 1e8
COSTS = {"commission": "per-share:0.004,min=1", "slippage": "bps:2", "hold_back_bps": None}


def _weights(days: int) -> tuple[Bundle, pd.DataFrame]:
    register_bundles()
    bundle = open_bundle(markets.NAME)
    bars = bundle.read_bars(bundle.sessions[-days])
    noise = np.random.default_rng(0).normal(size=bars.close.shape)
    scores = pd.DataFrame(noise, bars.sessions, bars.symbols).ewm(alpha=0.1).mean()
    scores *= np.isfinite(bars.close)
    return bundle, scores.div(scores.abs().sum(axis=1), axis=0)


def _run(bundle: Bundle, sessions: pd.DatetimeIndex, **hooks: Any) -> pd.DataFrame:
    market = {"bundle": bundle.name, "trading_calendar": bundle.calendar}
    return zipline.run_algorithm(
        sessions[0], sessions[-1], capital_base=CAPITAL, default_extension=False, **market, **hooks
    )


def ours(days: int) -> Job:
    bundle, weights = _weights(days)
    settings = ExecutionSettings.parse({"capital": CAPITAL, **COSTS})

    def initialize(context: Any) -> None:
        terms, out = Terms(bundle, "next_close", settings), zipline_root() / uuid.uuid4().hex
        context.desk = Desk(
            context, terms, lambda date: weights.loc[date].to_numpy(), out, trade_first_day=False
        )

    def job() -> None:
        _run(
            bundle,
            weights.index,
            initialize=initialize,
            handle_data=lambda context, _: context.desk.rebalance(),
            analyze=lambda context, perf: context.desk.finish(perf),
        )

    return job


def peer(days: int) -> Job:
    bundle, weights = _weights(days)
    os.environ["WEIGHTS"] = str(zipline_root() / "random-weights.parquet")
    weights.loc[:, weights.any()].to_parquet(os.environ["WEIGHTS"])
    hooks = {"initialize": algorithm.initialize, "handle_data": algorithm.handle_data}
    return lambda: _run(bundle, weights.index, **hooks).to_pickle(zipline_root() / "perf.pkl")
