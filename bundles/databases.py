"""A bundle's assets, splits and dividends, in zipline's databases."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from zipline_statarb.bundles.calendars import pipeline_domain
from zipline_statarb.bundles.market import TICK, Bars, forward_fill
from zipline_statarb.errors import StatarbError

Rows = NDArray[np.intp]


def write_databases(
    folder: Path, bars: Bars, exchange: str, starts: pd.DatetimeIndex, ends: pd.DatetimeIndex
) -> None:
    import sqlite3

    import sqlalchemy

    try:
        _write_assets(folder, bars.symbols, exchange, starts, ends)
        _write_adjustments(folder, bars)
    except (sqlite3.OperationalError, sqlalchemy.exc.OperationalError) as error:
        cause = getattr(error, "orig", error)
        raise StatarbError(f"{folder.parent}: {cause}. Free some space and try again.") from error


def _write_assets(
    folder: Path,
    symbols: tuple[str, ...],
    exchange: str,
    starts: pd.DatetimeIndex,
    ends: pd.DatetimeIndex,
) -> None:
    """zipline's writer makes the tables. Its check of symbols is slow, and ours are unique."""
    from zipline.assets import ASSET_DB_VERSION, AssetDBWriter, asset_db_schema
    from zipline.assets.asset_writer import split_delimited_symbol

    equities: list[dict[str, Any]] = []
    names: list[dict[str, Any]] = []
    for sid, (symbol, start, end) in enumerate(
        zip(
            symbols,
            starts.as_unit("ns").asi8.tolist(),
            ends.as_unit("ns").asi8.tolist(),
            strict=True,
        )
    ):
        life = {"sid": sid, "start_date": start, "end_date": end}
        equities.append(
            {**life, "auto_close_date": end, "first_traded": start, "exchange": exchange}
        )
        # ABC~200306 answers to ABC while it trades. zipline shows an asset by its latest name.
        ticker = symbol.partition("~")[0]
        if ticker != symbol and ticker in symbols and end <= starts[symbols.index(ticker)].value:
            names.append({**life, "symbol": ticker})
            life = {**life, "end_date": end + 1}
        names.append({**life, "symbol": symbol})
    for row, name in enumerate(names):
        company, share_class = split_delimited_symbol(name["symbol"])
        name.update(id=row, company_symbol=company, share_class_symbol=share_class)
    country = pipeline_domain(exchange).country_code
    rows = {
        asset_db_schema.exchanges: [
            {"exchange": exchange, "canonical_name": exchange, "country_code": country}
        ],
        asset_db_schema.equities: equities,
        asset_db_schema.equity_symbol_mappings: names,
        asset_db_schema.asset_router: [
            {"sid": row["sid"], "asset_type": "equity"} for row in equities
        ],
    }
    writer = AssetDBWriter(str(folder / f"assets-{ASSET_DB_VERSION}.sqlite"))
    try:
        with writer.engine.begin() as connection:
            writer.init_db(connection)
            for table, values in rows.items():
                connection.execute(table.insert(), values)
    finally:
        writer.engine.dispose()


def _write_adjustments(folder: Path, bars: Bars) -> None:
    from zipline.data.adjustments import SQLiteAdjustmentWriter

    sid, day = np.nonzero(((bars.split != 1) | (bars.dividend != 0)).T)
    actions = pd.DataFrame(
        {
            "sid": sid,
            "date": bars.sessions[day],
            "split": bars.split[day, sid],
            "dividend": bars.dividend[day, sid],
        }
    )
    actions.to_parquet(folder / "actions.parquet")
    # zipline pays a session's dividends before it applies its splits, so on the old shares.
    actions["amount"] = actions["dividend"] * actions["split"]
    actions["ratio"] = 1 - actions["amount"] / _earlier_closes(bars, day, sid)
    actions["effective_date"] = actions["date"]
    splits, paid = actions[actions["split"] != 1], actions[actions["dividend"] != 0]
    dates = dict.fromkeys(["ex_date", "pay_date", "record_date", "declared_date"], paid["date"])
    adjustment = ["sid", "effective_date", "ratio"]

    class Writer(SQLiteAdjustmentWriter):
        def calc_dividend_ratios(self, dividends: pd.DataFrame) -> pd.DataFrame:
            # zipline's own drops the ratio of a dividend that follows a gap.
            return paid.loc[paid["ratio"] > 0, adjustment]

    with Writer(str(folder / "adjustments.sqlite"), None) as writer:
        writer.write(
            splits=splits.assign(ratio=1 / splits["split"])[adjustment],
            dividends=paid[["sid", "amount"]].assign(**dates),
        )


def _earlier_closes(bars: Bars, day: Rows, sid: Rows) -> NDArray[np.float64]:
    """The close before each (day, sid). In a gap, the last one in that session's shares."""
    closes = np.where(day > 0, bars.close[day - 1, sid], np.nan)
    for stock in np.unique(sid[np.isnan(closes)]):
        shares = bars.split[:, stock].cumprod()
        carried = forward_fill(bars.close[:, stock] * shares) / shares
        after_gap = (sid == stock) & (day > 0)
        closes[after_gap] = carried[day[after_gap] - 1]
    return np.round(closes / TICK) * TICK
