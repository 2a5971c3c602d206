"""A backtest on real stocks that were bought or failed, redone from the vendor's files."""

import numpy as np
import pandas as pd
import pytest
from studies import quick_settings

from zipline_statarb.bundles import ingest
from zipline_statarb.execution import FRICTIONLESS
from zipline_statarb.study import train
from zipline_statarb.workflows import backtest

ENDING = "ALTR BRCM PCP CAM GMCR PCL ARG TWC"
LASTING = "AAPL KO PEP XOM CVX JPM WFC MSFT INTC TXN BA MMM PG WMT HD MRK JNJ UNP SO DUK"
CAPITAL, COMMISSION = 1e7, 5e-4


def test_delisted_holdings_are_carried_to_their_last_price(shared, tmp_path):
    folder, symbols = shared / "data" / "delistings", f"{ENDING} {LASTING}".split()
    files = {name: pd.read_csv(folder / f"{name}.csv.gz", parse_dates=["date"]) for name in symbols}
    # A bundle keeps three decimals.
    files = {symbol: file.round(3) for symbol, file in files.items()}
    ingest("takeovers", files)
    settings = quick_settings(
        models="linear",
        execution="next_close",
        features="ou,path",
        train_years=0.5,
        end="2016-07-29",
    )
    study = train("takeovers", tmp_path / "study", settings)
    costs = {**FRICTIONLESS, "commission": "bps:5", "capital": CAPITAL}
    run = backtest(study.path, tmp_path / "run", start="2015-12-01", **costs)

    bars = pd.concat({symbol: file.set_index("date") for symbol, file in files.items()}, axis=1)
    closes = bars.sort_index().xs("close", axis=1, level=1)
    sessions, orders = run.daily.index, run.orders.astype({"symbol": str})
    fills = orders.query("status != 'delisted'").pivot(
        index="date", columns="symbol", values="filled"
    )
    fills = fills.reindex(index=sessions, columns=closes.columns).fillna(0)
    assert not fills.where(closes.isna(), 0).any(axis=None)

    # A holding that is never sold, and whose price stops, is worth the same as one that is closed.
    shares, prices = fills.cumsum(), closes.ffill().loc[sessions]
    spent = (fills * prices + COMMISSION * (fills * prices).abs()).sum(axis=1).cumsum()
    equity = CAPITAL - spent + (shares * prices).sum(axis=1)
    np.testing.assert_allclose(run.daily["portfolio_value"], equity, rtol=0, atol=0.01)

    closed = orders.query("status == 'delisted'").set_index("symbol")
    assert sorted(closed.index) == sorted(ENDING.split())
    for symbol, row in closed.iterrows():
        last = closes[symbol].last_valid_index()
        assert row["date"] == sessions[sessions > last][0]
        assert row["filled"] == -shares.loc[last, symbol] != 0
        assert (row["price"], row["commission"]) == (pytest.approx(closes.loc[last, symbol]), 0)
        assert run.holdings.query("symbol == @symbol")["date"].max() == last
