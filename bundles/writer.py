"""Write a market as a zipline bundle."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from zipline_statarb.bundles import store
from zipline_statarb.bundles.calendars import periods_per_year, trading_calendar
from zipline_statarb.bundles.databases import write_databases
from zipline_statarb.bundles.market import MAX_PRICE, MAX_VOLUME, PRICE_FIELDS, TICK, Bars, Market
from zipline_statarb.errors import StatarbError
from zipline_statarb.storage import write_csv, write_manifest

_STOCKS_PER_BLOCK = 256
_ROWS_PER_CHUNK = 16384

Rows = NDArray[np.intp]


def write_bundle(
    name: str,
    market: Market,
    *,
    recipe: Mapping[str, Any] | None = None,
    findings: pd.DataFrame | None = None,
) -> Path:
    """Store `market` as the newest ingestion of the bundle `name`, and return its folder.

    Sid j is `market.bars.symbols[j]`. Ingest passes its arguments as `recipe`, and its `findings`.
    """
    calendar, bars = trading_calendar(market.calendar), market.bars
    _require_storable(market, calendar)
    priced = ~np.isnan(bars.close)
    first, last = priced.argmax(axis=0), len(priced) - 1 - priced[::-1].argmax(axis=0)
    # One more session than the bars have: pipeline row t+1 is the one that shows day t.
    offset = calendar.sessions.get_loc(bars.sessions[0])
    sessions = calendar.sessions[offset : offset + len(bars.sessions) + 1]
    manifest = {
        "calendar": calendar.name,
        "periods_per_year": periods_per_year(calendar),
        "first_session": str(bars.sessions[0].date()),
        "last_session": str(bars.sessions[last.max()].date()),
        "benchmark": market.benchmark,
        "simulated": market.simulated,
        "has_opens": bool(2 * np.isfinite(bars.open).sum() > priced.sum()),
        "has_volume": bool(market.has_volume and bars.volume.any()),
        "has_as_traded_prices": market.has_as_traded_prices,
        "symbols": list(bars.symbols),
        "recipe": recipe,
    }

    def fill(folder: Path) -> None:
        _write_daily_bars(folder, bars, calendar, sessions, first, last)
        _write_minute_metadata(folder, calendar, sessions)
        write_databases(folder, bars, calendar.name, sessions[first], sessions[last + 1])
        _write_side_tables(folder, market)
        if findings is not None:
            write_csv(findings, folder / store.FINDINGS)
        write_manifest(folder / store.MANIFEST, store.KIND, store.FORMAT_VERSION, manifest)

    return store.new_ingestion(name, fill)


def _require_storable(market: Market, calendar: Any) -> None:
    bars, known = market.bars, calendar.sessions[:-1]
    expected = known[known.slice_indexer(bars.sessions[0], bars.sessions[-1])]
    if not expected.equals(bars.sessions):
        raise StatarbError(f"Bars need one row for each session of {calendar.name}, in order.")
    if len(set(bars.symbols)) < len(bars.symbols):
        raise StatarbError("Bars need a different symbol for each stock.")
    if market.benchmark is not None and market.benchmark not in bars.symbols:
        raise StatarbError(f"The benchmark {market.benchmark} has no prices: add them.")
    lowest, highest = np.fmin.reduce(bars.close), np.fmax.reduce(bars.close)
    for stock in np.flatnonzero(~((lowest > TICK / 2) & (highest <= MAX_PRICE))):
        raise StatarbError(
            f"{bars.symbols[stock]} needs closes from {TICK} to {MAX_PRICE:,.0f}, "
            "which is what zipline can store."
        )


def _write_daily_bars(
    folder: Path, bars: Bars, calendar: Any, sessions: pd.DatetimeIndex, first: Rows, last: Rows
) -> None:
    """The table that BcolzDailyBarReader documents, written many stocks at a time.

    It is uncompressed, which makes every read in a backtest several times cheaper.
    """
    import bcolz

    names = [*PRICE_FIELDS, "volume", "day", "id"]
    lengths = last - first + 2
    table = bcolz.ctable(
        [np.empty(0, np.uint32) for _ in names],
        names,
        rootdir=str(folder / "daily_equities.bcolz"),
        mode="w",
        cparams=bcolz.cparams(clevel=0, shuffle=0),
        chunklen=_ROWS_PER_CHUNK,
        auto_flush=False,
    )
    seconds = sessions.as_unit("s").asi8
    rows = np.arange(len(sessions))
    for start in range(0, len(first), _STOCKS_PER_BLOCK):
        block = slice(start, start + _STOCKS_PER_BLOCK)
        listed = (rows >= first[block, None]) & (rows <= last[block, None] + 1)
        columns = [_stored(getattr(bars, field)[:, block] / TICK) for field in PRICE_FIELDS]
        columns.append(_stored(bars.volume[:, block]))
        stock, day = np.nonzero(listed)
        table.append([*(column[listed] for column in columns), seconds[day], stock + start])

    def by_sid(values: Rows) -> dict[str, int]:
        return {str(sid): int(value) for sid, value in enumerate(values)}

    table.attrs["first_trading_day"] = int(seconds[first.min()])
    table.attrs["first_row"] = by_sid(lengths.cumsum() - lengths)
    table.attrs["last_row"] = by_sid(lengths.cumsum() - 1)
    table.attrs["calendar_offset"] = by_sid(first + calendar.sessions.get_loc(sessions[0]))
    table.attrs["calendar_name"] = calendar.name
    table.attrs["start_session_ns"] = calendar.first_session.value
    table.attrs["end_session_ns"] = calendar.last_session.value
    table.flush()


def _stored(values: NDArray[np.float64]) -> NDArray[np.uint32]:
    """(sessions, stocks) as zipline's integers, (stocks, sessions + 1), with 0 for no value."""
    stored = np.zeros((values.shape[1], len(values) + 1), np.uint32)
    stored[:, :-1] = np.fmin(np.fmax(values, 0), MAX_VOLUME).round().T
    return stored


def _write_minute_metadata(folder: Path, calendar: Any, sessions: pd.DatetimeIndex) -> None:
    """zipline opens a minute reader for every bundle, even one with no minutes."""
    from zipline.data.bcolz_minute_bars import OHLC_RATIO, BcolzMinuteBarMetadata

    minutes = folder / "minute_equities.bcolz"
    minutes.mkdir()
    metadata = BcolzMinuteBarMetadata(OHLC_RATIO, None, calendar, sessions[0], sessions[-1], 390)
    metadata.write(str(minutes))


def _write_side_tables(folder: Path, market: Market) -> None:
    sectors = None if market.sectors is None else market.sectors.to_frame("sector")
    tables = {
        "factors": market.factors,
        "members": market.members,
        "caps": market.caps,
        "sectors": sectors,
    }
    for name, table in tables.items():
        if table is not None:
            table.to_parquet(folder / f"{name}.parquet")
