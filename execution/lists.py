"""Users' lists of stocks: positions, exclusions and borrow rates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from zipline_statarb.arrays import Floats, Indices
from zipline_statarb.bundles import Bundle
from zipline_statarb.bundles.reading.columns import name_key
from zipline_statarb.bundles.reading.dates import looks_like_date
from zipline_statarb.bundles.reading.tables import (
    Table,
    normalise_symbol,
    parse_dates,
    parse_numbers,
    read_table,
)
from zipline_statarb.errors import StatarbError
from zipline_statarb.execution.timeline import Exclusions, Timeline

_EVER = pd.Timestamp("1800-01-01")
_SYMBOL_NAMES = ("ticker", "sym", "stock", "asset", "instrument", "financial instrument", "code")
_START_NAMES = ("start date", "from", "from date", "since", "begin", "effective", "effective date")
_POSITION_COLUMNS = {
    "shares": ("quantity", "qty", "position", "units", "holding", "amount"),
    "side": ("long/short", "direction", "l/s"),
}
_EXCLUSION_COLUMNS = {
    "start": _START_NAMES,
    "end": ("end date", "to", "to date", "until", "through", "expiry", "expires"),
    "date": (),
    "side": ("kind", "type", "restriction"),
}
_RATE_KEYS = ("rate", "borrowrate", "feerate", "borrowfee", "borrow", "fee")
_HELD_SIDES = {"": "", "long": "long", "l": "long", "short": "short", "s": "short"}
_EXCLUDED_SIDES = {
    **_HELD_SIDES,
    **dict.fromkeys(["", "both", "all", "restricted"], "both"),
    **dict.fromkeys(["hardtoborrow", "htb", "noshort", "noborrow"], "short"),
}


def read_exclusions(path: Table | None, bundle: Bundle) -> Exclusions:
    """Read `symbol`, with an optional `start`, `end` (both included) and `side`."""
    clear = np.zeros(len(bundle.symbols))
    if path is None:
        return Exclusions(Timeline(clear), Timeline(clear))
    table = _read_dated(path, _EXCLUSION_COLUMNS)
    if "date" in table and "start" not in table and "end" not in table:
        raise StatarbError(
            f"{_name(path)} has a date that could mean one day or every day after: head it start, "
            "and add an end column if the exclusion ends."
        )
    sids = _sids(table, path, bundle)
    start_column = "start" if "start" in table else "date"
    start, end = _dates(table, start_column).fillna(_EVER), _dates(table, "end")
    for symbol in table["symbol"][end < start]:
        raise StatarbError(f"{_name(path)}: {symbol} ends before it starts. Correct its dates.")
    sides = _words(table, "side", _EXCLUDED_SIDES, path)

    def barred(side: str) -> Timeline:
        begins = pd.DataFrame({"date": start, "sid": sids, "value": 1.0})
        begins = begins[sides.isin([side, "both"])]
        ends = begins.assign(date=end[begins.index] + pd.Timedelta(days=1), value=-1.0).dropna()
        changes = pd.concat([begins, ends]).sort_values("date", kind="stable", ignore_index=True)
        return Timeline(clear, changes.assign(value=changes.groupby("sid")["value"].cumsum()))

    return Exclusions(barred("long"), barred("short"))


def read_borrow_rates(path: Table | None, bundle: Bundle, default: float) -> Timeline:
    """Read `symbol`, a yearly `rate` and an optional `date` from which it holds."""
    rates = np.full(len(bundle.symbols), default)
    if path is None:
        return Timeline(rates)
    table = _read_dated(path, {"date": ("start", *_START_NAMES)})
    # The rate's header is matched here, because a percent sign in it changes every number.
    headers = [name for name in table if name_key(name) in _RATE_KEYS]
    if not headers:
        raise StatarbError(f"{_name(path)} has no rate column: head one 'rate'.")
    typed, rate = table[headers[0]], parse_numbers(table[headers[0]])
    in_percent = typed.str.contains("%")
    if "%" in headers[0]:
        rate, in_percent = rate.where(in_percent, rate / 100), True
    # Lenders often quote percent without saying so, and few stocks cost 100% a year.
    for row in table.index[~((rate >= 0) & ((rate <= 1) | in_percent))]:
        raise StatarbError(
            f"{_name(path)}: {table['symbol'][row]} has the rate {typed[row]!r}. Write a yearly "
            "rate of 0 or more, as a fraction up to 1 (0.03) or with a percent sign (3%)."
        )
    dates, sids = _dates(table, "date").fillna(_EVER), _sids(table, path, bundle)
    changes = pd.DataFrame({"date": dates, "sid": sids, "value": rate}).drop_duplicates()
    for row in changes.index[changes.duplicated(["date", "sid"])]:
        raise StatarbError(
            f"{_name(path)}: {table['symbol'][row]} has two rates from the same date. Remove one."
        )
    return Timeline(rates, changes)


def read_positions(path: Table | None, bundle: Bundle) -> Floats:
    """Read `symbol` and `shares`, by sid. A short is negative, or has `short` as its `side`."""
    positions = np.zeros(len(bundle.symbols))
    if path is None:
        return positions
    table = _read(path, _POSITION_COLUMNS, ["symbol", "shares"])
    sids, shares = _sids(table, path, bundle), parse_numbers(table["shares"])
    sides = _words(table, "side", _HELD_SIDES, path)
    faults = {
        "has no number of shares. Give one": shares.isna(),
        "appears twice. Add its rows into one": pd.Series(sids).duplicated(),
        "is long with negative shares. Correct one": (sides == "long") & (shares < 0),
    }
    for fault, rows in faults.items():
        for symbol in table["symbol"][rows]:
            raise StatarbError(f"{_name(path)}: {symbol} {fault}.")
    positions[sids] = shares.where(sides != "short", -shares.abs())
    return positions


def _read(path: Table, columns: Mapping[str, Sequence[str]], required: list[str]) -> pd.DataFrame:
    table = read_table(path, {"symbol": _SYMBOL_NAMES, **columns}, required, keep_others=True)
    if (table["symbol"] == "").any():
        row = ", ".join(filter(None, table[table["symbol"] == ""].iloc[0]))
        raise StatarbError(f"{_name(path)}: the row with {row} has no symbol. Give it one.")
    return table


def _read_dated(path: Table, columns: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Dates under a header that we do not know must not pass for a list with no dates."""
    table = _read(path, columns, ["symbol"])
    for name in table.columns.difference(["symbol", *columns]):
        if any(looks_like_date(cell) for cell in table[name].head(100) if len(cell) >= 8):
            ours = " or ".join(column for column in columns if column != "side")
            raise StatarbError(
                f"{_name(path)} has dates under {name!r}: head the column {ours}, or remove it."
            )
    return table


def _name(path: Table) -> str:
    return "The DataFrame" if isinstance(path, pd.DataFrame) else str(path)


def _dates(table: pd.DataFrame, column: str) -> pd.Series:
    if column not in table:
        return pd.Series(pd.NaT, table.index, "datetime64[ns]")
    return parse_dates(table[column])


def _words(table: pd.DataFrame, column: str, meanings: Mapping[str, str], path: Table) -> pd.Series:
    typed = table.get(column, pd.Series("", table.index))
    meant = typed.str.lower().str.replace(r"[\W_]", "", regex=True).map(meanings)
    for word in typed[meant.isna()]:
        choices = " or ".join(sorted(set(meanings.values()) - {""}))
        raise StatarbError(f"{_name(path)}: {word!r} is not a {column}. Write {choices}.")
    return meant


def _sids(table: pd.DataFrame, path: Table, bundle: Bundle) -> Indices:
    sid_of = {normalise_symbol(symbol): sid for sid, symbol in enumerate(bundle.symbols)}
    found = {name: sid_of.get(normalise_symbol(name), -1) for name in table["symbol"].unique()}
    missing = [repr(name) for name, sid in found.items() if sid < 0]
    if missing:
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        raise StatarbError(
            f"{_name(path)}: the bundle {bundle.name!r} has no {', '.join(missing[:5])}{more}. "
            "Correct each unknown symbol or remove its row."
        )
    return np.asarray(table["symbol"].map(found), dtype=np.int64)
