"""A bundle's assets, splits and dividends, in zipline's two databases.

zipline's own writers are not used. Importing them takes longer than ingesting 350 stocks, and they
drop the ratio of a dividend that follows a gap. A test holds these tables to theirs.
"""

import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from zipline_statarb.bundles.market import TICK, Array, Bars, forward_fill
from zipline_statarb.errors import StatarbError

_ASSETS_VERSION = 7
ASSETS = f"assets-{_ASSETS_VERSION}.sqlite"
ADJUSTMENTS = "adjustments.sqlite"

_LIFE = "start_date BIGINT, end_date BIGINT"
_ASSET_TABLES = {
    "version_info": "id INTEGER PRIMARY KEY, version INTEGER",
    "exchanges": "exchange TEXT PRIMARY KEY, canonical_name TEXT, country_code TEXT",
    "asset_router": "sid BIGINT PRIMARY KEY, asset_type TEXT",
    "equities": f"""sid BIGINT PRIMARY KEY, asset_name TEXT, {_LIFE}, first_traded BIGINT,
        auto_close_date BIGINT, exchange TEXT REFERENCES exchanges""",
    "equity_symbol_mappings": f"""id BIGINT PRIMARY KEY, sid BIGINT REFERENCES equities,
        symbol TEXT, company_symbol TEXT, share_class_symbol TEXT, {_LIFE}""",
    "equity_supplementary_mappings": f"sid BIGINT, field TEXT, {_LIFE}, value TEXT",
    "futures_root_symbols": """root_symbol TEXT PRIMARY KEY, root_symbol_id BIGINT, sector TEXT,
        description TEXT, exchange TEXT""",
    "futures_contracts": f"""sid BIGINT PRIMARY KEY, symbol TEXT, root_symbol TEXT, asset_name TEXT,
        {_LIFE}, first_traded BIGINT, exchange TEXT, notice_date BIGINT, expiration_date BIGINT,
        auto_close_date BIGINT, multiplier FLOAT, tick_size FLOAT""",
}
_ACTION = '"index" INTEGER, sid INTEGER'
_RATIOS = f"{_ACTION}, effective_date INTEGER, ratio REAL"
_PAYOUT_DATES = ("ex_date", "pay_date", "record_date", "declared_date")
_PAYOUTS = ", ".join([_ACTION, *(f"{date} INTEGER" for date in _PAYOUT_DATES)])
_ADJUSTMENT_TABLES = {
    **dict.fromkeys(["splits", "mergers", "dividends"], _RATIOS),
    "dividend_payouts": f"{_PAYOUTS}, amount REAL",
    "stock_dividend_payouts": f"{_PAYOUTS}, payment_sid INTEGER, ratio REAL",
}
_INDEXED = ("sid", "effective_date", "ex_date")


def write_assets(
    folder: Path,
    symbols: tuple[str, ...],
    exchange: str,
    country: str,
    starts: pd.DatetimeIndex,
    ends: pd.DatetimeIndex,
) -> None:
    start, end = starts.as_unit("ns").asi8, ends.as_unit("ns").asi8
    life = {"sid": range(len(symbols)), "start_date": start, "end_date": end}
    names = pd.DataFrame(_names(symbols, start, end))
    rows = {
        "version_info": {"id": [1], "version": _ASSETS_VERSION},
        "exchanges": {"exchange": [exchange], "canonical_name": exchange, "country_code": country},
        "asset_router": {"sid": life["sid"], "asset_type": "equity"},
        "equities": {**life, "auto_close_date": end, "first_traded": start, "exchange": exchange},
        "equity_symbol_mappings": names.reset_index(names="id"),
    }
    _write_database(folder / ASSETS, _ASSET_TABLES, rows)


def _names(
    symbols: tuple[str, ...], starts: NDArray[np.int64], ends: NDArray[np.int64]
) -> Iterator[dict[str, Any]]:
    """ABC~200306 answers to ABC while it trades. zipline shows an asset by its latest name."""
    listed = dict(zip(symbols, starts, strict=True))
    for sid, (symbol, start, end) in enumerate(zip(symbols, starts, ends, strict=True)):
        ticker = symbol.partition("~")[0]
        passed_on = ticker != symbol and ticker in listed and end <= listed[ticker]
        for name, until in [(ticker, end), (symbol, end + 1)] if passed_on else [(symbol, end)]:
            company, share_class, *_ = *re.split("[-./_]", name.upper(), maxsplit=1), ""
            parts = {"company_symbol": company, "share_class_symbol": share_class}
            yield {"sid": sid, "symbol": name, **parts, "start_date": start, "end_date": until}


def corporate_actions(bars: Bars) -> pd.DataFrame:
    """sid, date, split and dividend, for each stock and session that has either."""
    sid, day = np.nonzero(((bars.split != 1) | (bars.dividend != 0)).T)
    split, dividend = bars.split[day, sid], bars.dividend[day, sid]
    return pd.DataFrame(
        {"sid": sid, "date": bars.sessions[day], "split": split, "dividend": dividend}
    )


def write_adjustments(folder: Path, bars: Bars, actions: pd.DataFrame) -> None:
    sid, day = actions["sid"].to_numpy(), bars.sessions.get_indexer(actions["date"])
    dated = pd.DataFrame({"sid": sid, "effective_date": bars.sessions.as_unit("s").asi8[day]})
    dated = dated.reset_index()
    # zipline pays a session's dividends before it applies its splits, so on the old shares.
    amount = actions["dividend"] * actions["split"]
    kept = 1 - amount / _earlier_closes(bars, day, sid)
    dates = dict.fromkeys(_PAYOUT_DATES, dated["effective_date"])
    rows = {
        "splits": dated.assign(ratio=1 / actions["split"])[actions["split"] != 1],
        "dividends": dated.assign(ratio=kept)[(amount != 0) & (kept > 0)],
        "dividend_payouts": dated[["index", "sid"]].assign(amount=amount, **dates)[amount != 0],
    }
    _write_database(folder / ADJUSTMENTS, _ADJUSTMENT_TABLES, rows)


def _earlier_closes(bars: Bars, day: NDArray[np.int64], sid: NDArray[np.int64]) -> Array:
    """The close before each (day, sid). In a gap, the last one in that session's shares."""
    closes = np.where(day > 0, bars.close[day - 1, sid], np.nan)
    for stock in np.unique(sid[np.isnan(closes)]):
        shares = bars.split[:, stock].cumprod()
        carried = forward_fill(bars.close[:, stock] * shares) / shares
        own = np.arange(*sid.searchsorted([stock, stock + 1]))
        own = own[day[own] > 0]
        closes[own] = carried[day[own] - 1]
    return np.round(closes / TICK) * TICK


def _write_database(path: Path, tables: Mapping[str, str], rows: Mapping[str, Any]) -> None:
    try:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("BEGIN")
            for table, columns in tables.items():
                database.execute(f"CREATE TABLE {table} ({columns})")
                if table in rows:
                    _insert(database, table, pd.DataFrame(rows[table]))
                for column in (column for column in _INDEXED if column in columns.split()):
                    database.execute(f"CREATE INDEX {table}_{column} ON {table} ({column})")
    except sqlite3.OperationalError as error:
        raise StatarbError(f"{path.parents[1]}: {error}. Free some space and try again.") from error


def _insert(database: sqlite3.Connection, table: str, rows: pd.DataFrame) -> None:
    names, marks = ", ".join(f'"{name}"' for name in rows), ", ".join("?" * rows.shape[1])
    values = zip(*(column.tolist() for _, column in rows.items()), strict=True)
    database.executemany(f"INSERT INTO {table} ({names}) VALUES ({marks})", values)
