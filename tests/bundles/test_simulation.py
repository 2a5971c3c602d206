import numpy as np
import pandas as pd
import pytest
from markets import eventful_market

from zipline_statarb.bundles import (
    ingest,
    open_bundle,
    simulate_market,
    total_returns,
    write_vendor_files,
)


def reversal_t_statistics(market):
    """Of tomorrow's overnight and intraday residuals on the decaying sum of past ones."""
    bars, factors = market.bars, market.factors.to_numpy()[:, :5]
    returns = total_returns(bars)[:, :-1]
    day = (bars.close / bars.open - 1)[:, :-1]

    def residual(values):
        values = np.nan_to_num(values)
        return values - factors @ np.linalg.lstsq(factors, values)[0]

    stretch = pd.DataFrame(residual(returns)).ewm(halflife=8).mean().to_numpy()[:-1]
    stretch = stretch - stretch.mean(axis=1, keepdims=True)
    gains = [(-stretch * residual(part)[1:]).sum(axis=1) for part in (returns - day, day)]
    return [gain.mean() / gain.std() * np.sqrt(len(gain)) for gain in gains]


def test_the_signal_is_there_overnight_and_by_day():
    assert min(reversal_t_statistics(simulate_market(150, 8, seed=1))) > 5


def test_without_a_signal_nothing_reverts():
    assert np.abs(reversal_t_statistics(simulate_market(150, 8, seed=1, signal=0))).max() < 2.6


def test_the_same_seed_gives_the_same_market_with_every_kind_of_event():
    bars = eventful_market(1).bars
    np.testing.assert_array_equal(bars.close, eventful_market(1).bars.close)
    priced = ~np.isnan(bars.close)
    assert (bars.split != 1).any()
    assert bars.dividend.any()
    assert not priced[0].all()
    assert not priced[-10:].any(axis=0).all()
    assert (np.diff(priced.astype(int), axis=0) == 1).sum(axis=0).max() > 1
    assert bars.sessions[-1] < pd.Timestamp("2024-07-01")


@pytest.mark.parametrize("calendar", ["XNYS", "XLON"])
def test_vendor_files_ingest_to_the_same_market(tmp_path, calendar):
    market = simulate_market(12, 3, seed=4, delisting_rate=0.1, calendar=calendar)
    files = write_vendor_files(market, tmp_path)
    summary = ingest("round", **vars(files), benchmark="sim", calendar=calendar, simulated=True)
    bundle = open_bundle("round")
    bars = bundle.read_bars()
    for field in ("open", "close", "split", "dividend"):
        np.testing.assert_allclose(getattr(bars, field), getattr(market.bars, field), atol=1e-5)
    pd.testing.assert_frame_equal(bundle.factors, market.factors, check_freq=False)
    pd.testing.assert_series_equal(bundle.sectors, market.sectors)
    assert not summary.findings["check"].any()
    assert (bundle.benchmark, bundle.simulated, bundle.has_as_traded_prices) == ("SIM", True, True)
    assert bundle.member_coverage() > 0.98
