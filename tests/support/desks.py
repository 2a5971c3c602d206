"""Small markets, and runs on them through our desk and through stock zipline."""

import uuid
from dataclasses import dataclass

import numpy as np
import pandas as pd
import zipline
from zipline import api

from zipline_statarb.bundles import Bars, Market, open_bundle, register_bundles, write_bundle
from zipline_statarb.bundles.calendars import trading_calendar
from zipline_statarb.execution import FRICTIONLESS, Desk, ExecutionSettings, Terms


def flat_bars(symbols=("A", "B"), days=8, price=100.0, start="2020-01-02", calendar="XNYS"):
    """Bars that never move, for a test to edit."""
    sessions = trading_calendar(calendar).sessions_window(start, days)
    shape = (days, len(symbols))
    values = [price, price, price, price, 1e6, 1.0, 0.0]
    return Bars(sessions, tuple(symbols), *(np.full(shape, value) for value in values))


def halt(bars, days, stock):
    for prices in (bars.open, bars.high, bars.low, bars.close):
        prices[days, stock] = np.nan
    bars.volume[days, stock] = 0


def eventful_bars(seed, stocks=6, days=30):
    """Thin volume, odd splits, dividends, halts, a late listing and a delisting, all at once."""
    rng = np.random.default_rng(seed)
    bars = flat_bars([f"S{stock}" for stock in range(stocks)], days, start="2020-01-15")
    shape = bars.close.shape
    bars.split[1:] = rng.choice(
        [1, 2, 7, 1.5, 0.1, 1.319], (days - 1, stocks), p=[0.95] + [0.01] * 5
    )
    value = rng.uniform(20, 300, stocks) * np.exp(rng.normal(0, 0.03, shape).cumsum(axis=0))
    bars.close[:] = (value / bars.split.cumprod(axis=0)).round(2)
    bars.open[:] = (bars.close * np.exp(rng.normal(0, 0.01, shape))).round(2)
    bars.high[:], bars.low[:] = np.fmax(bars.open, bars.close), np.fmin(bars.open, bars.close)
    bars.dividend[1:] = (0.01 * bars.close * (rng.random(shape) < 0.08)).round(2)[1:]
    bars.volume[:] = rng.choice([0, 8, 900, 20_000, 5e6], shape, p=[0.05, 0.05, 0.2, 0.3, 0.4])
    halt(bars, slice(rng.integers(days // 2, days - 2), None), 0)
    halt(bars, slice(None, rng.integers(2, days // 2)), 1)
    halt(bars, slice(8, rng.integers(9, 13)), 2)
    acting = np.isfinite(bars.close) & (np.isfinite(bars.close).cumsum(axis=0) > 1)
    bars.split[~acting], bars.dividend[~acting] = 1.0, 0.0
    return bars


def bundle_of(market, **facts):
    name = f"desk-{uuid.uuid4().hex[:10]}"
    write_bundle(name, Market(market, **facts) if isinstance(market, Bars) else market)
    register_bundles()
    return open_bundle(name)


def wandering_weights(bundle, seed=0, persistence=0.8, flat_share=0.1):
    """Weights of gross 1 that know nothing, on stocks that have a price, as a frame by date."""
    rng = np.random.default_rng(seed)
    close = bundle.read_bars().close
    scores = pd.DataFrame(rng.normal(size=close.shape)).ewm(alpha=1 - persistence).mean().to_numpy()
    scores = scores * np.isfinite(close) * (rng.random(close.shape) >= flat_share)
    gross = np.maximum(np.abs(scores).sum(axis=1, keepdims=True), 1e-12)
    return pd.DataFrame(scores / gross, bundle.sessions, bundle.symbols)


def run_zipline(bundle, start, end, capital, **hooks):
    return zipline.run_algorithm(
        start=pd.Timestamp(start or bundle.sessions[1]),
        end=pd.Timestamp(end or bundle.sessions[-1]),
        capital_base=capital,
        bundle=bundle.name,
        trading_calendar=bundle.calendar,
        default_extension=False,
        **hooks,
    )


@dataclass(frozen=True)
class Traded:
    perf: pd.DataFrame
    folder: object

    def table(self, name):
        return pd.read_parquet(self.folder / f"{name}.parquet")

    def shares(self, symbol):
        held = self.table("holdings").query("symbol == @symbol").set_index("date")["shares"]
        return held.reindex(self.table("daily").index, fill_value=0).tolist()


def trade(
    bundle, weights, out, execution="next_close", start=None, end=None, setup=None, **settings
):
    """Run the desk with no costs but those given. `weights` is a frame, a list or a function."""
    settings = ExecutionSettings.parse({**FRICTIONLESS, "capital": 1e6, **settings})

    def weights_on(date):
        if callable(weights):
            return weights(date)
        return weights.loc[date].to_numpy() if hasattr(weights, "loc") else np.array(weights)

    def initialize(context):
        context.desk = Desk(context, Terms(bundle, execution, settings), weights_on, out)
        if setup:
            setup(context)

    perf = run_zipline(
        bundle,
        start,
        end,
        settings.capital,
        initialize=initialize,
        handle_data=lambda context, data: context.desk.rebalance(),
        analyze=lambda context, perf: context.desk.finish(perf),
    )
    return Traded(perf, out)


def replay(bundle, targets, capital, commission, slippage, end=None):
    """Send a run's orders through stock zipline one by one, cancelling what is left each day."""
    orders = dict(iter(targets[targets["order"] != 0].groupby("date")))
    assets = dict(zip(bundle.symbols, bundle.assets, strict=True))

    def initialize(context):
        api.set_commission(commission)
        api.set_slippage(slippage)

    def handle_data(context, data):
        for waiting in api.get_open_orders().values():
            for order in waiting:
                api.cancel_order(order)
        # Forget the cancelled stocks, so that today's orders fill in the order they are sent.
        context.blotter.prune_orders([])
        rows = orders.get(api.get_datetime().normalize().tz_localize(None))
        for row in () if rows is None else rows.itertuples():
            api.order(assets[row.symbol], row.order)

    start = targets["date"].min()
    return run_zipline(bundle, start, end, capital, initialize=initialize, handle_data=handle_data)
