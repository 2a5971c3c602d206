"""Write a market as a vendor would deliver it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from zipline_statarb.bundles.market import Bars, Market, forward_fill
from zipline_statarb.storage import write_csv


@dataclass(frozen=True)
class VendorFiles:
    """The paths to ingest: `ingest(name, **vars(files))`."""

    prices: Path
    splits: Path
    factors: Path | None = None
    members: Path | None = None
    caps: Path | None = None
    sectors: Path | None = None


def write_vendor_files(market: Market, folder: Path | str) -> VendorFiles:
    """Write a file for each stock in Yahoo's layout under `folder`/prices, and the side files."""
    folder, bars = Path(folder), market.bars
    for stock, symbol in enumerate(bars.symbols):
        write_csv(yahoo_frame(bars, stock), folder / "prices" / f"{symbol}.csv")
    stocks, days = np.nonzero(bars.split.T != 1)
    splits = {
        "symbol": np.array(bars.symbols, object)[stocks],
        "date": bars.sessions[days],
        "ratio": bars.split[days, stocks],
    }
    factors, sectors = market.factors, market.sectors
    tables = {
        "splits": pd.DataFrame(splits),
        "factors": None if factors is None else (100 * factors).rename_axis("date").reset_index(),
        "members": market.members,
        "caps": market.caps,
        "sectors": None
        if sectors is None
        else sectors.rename_axis("symbol").reset_index(name="sector"),
    }
    paths = {name: folder / f"{name}.csv" for name, table in tables.items() if table is not None}
    for name, path in paths.items():
        write_csv(tables[name], path)
    return VendorFiles(folder / "prices", **paths)


def yahoo_frame(bars: Bars, stock: int) -> pd.DataFrame:
    """One stock with prices and volume adjusted for splits, and `Adj Close` for dividends too."""
    shares = bars.split[:, stock].cumprod()
    scale = shares / shares[-1]
    close = bars.close[:, stock] * scale
    kept = 1 - (bars.dividend[:, stock] * scale)[1:] / forward_fill(close)[:-1]
    later_dividends = np.append(np.nancumprod(kept[::-1])[::-1], 1)
    prices = {
        "Open": bars.open[:, stock] * scale,
        "High": bars.high[:, stock] * scale,
        "Low": bars.low[:, stock] * scale,
        "Close": close,
        "Adj Close": close * later_dividends,
    }
    frame = pd.DataFrame(
        {
            "Date": bars.sessions,
            **{name: values.round(6) for name, values in prices.items()},
            "Volume": (bars.volume[:, stock] / scale).round().astype(np.int64),
        }
    )
    return frame[~np.isnan(close)]
