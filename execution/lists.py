"""Users' lists of stocks: positions, exclusions and borrow rates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from zipline_statarb.arrays import Flags, Floats, Indices
from zipline_statarb.bundles import Bundle
from zipline_statarb.bundles.tables import (
    Table,
    normalise_symbol,
    parse_dates,
    parse_numbers,
    read_table,
)
from zipline_statarb.errors import StatarbError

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
_BORROW_COLUMNS = {
    "rate": ("borrow rate", "fee rate", "borrow fee", "borrow", "fee"),
    "date": ("start", *_START_NAMES),
}
_HELD_SIDES = {"": "", "long": "long", "l": "long", "short": "short", "s": "short"}
_EXCLUDED_SIDES = {
    **_HELD_SIDES,
    **dict.fromkeys(["", "both", "all", "restricted"], "both"),
    **dict.fromkeys(["hardtoborrow", "htb", "noshort", "noborrow"], "short"),
}


class Timeline:
    """A value for each stock that changes on given dates. Read it on ascending dates."""

    def __init__(self, initial: Floats, changes: pd.DataFrame | None = None) -> None:
        """`changes` has the columns date, sid and value."""
        if changes is None:
            changes = pd.DataFrame({"date": pd.DatetimeIndex([]), "sid": 0, "value": 0.0})
        changes = changes.sort_values("date", kind="stable")
        self._dates = pd.DatetimeIndex(changes["date"])
        self._changes = changes[["sid", "value"]]
        self._values = initial.copy()
        self._applied = 0

    def on(self, date: pd.Timestamp) -> Floats:
        if self._applied < len(self._dates) and self._dates[self._applied] <= date:
            due = int(self._dates.searchsorted(date, side="right"))
            latest = self._changes.iloc[self._applied : due].drop_duplicates("sid", keep="last")
            self._values[latest["sid"].to_numpy()] = latest["value"].to_numpy()
            self._applied = due
        return self._values


@dataclass(frozen=True)
class Exclusions:
    """How many of a list's rows bar each stock from each side."""

    long: Timeline
    short: Timeline

    def on(self, date: pd.Timestamp) -> tuple[Flags, Flags]:
        """The stocks that may not be held long on `date`, and those that may not be short."""
        return self.long.on(date) > 0, self.short.on(date) > 0


def read_exclusions(path: Table | None, bundle: Bundle) -> Exclusions:
    """Read `symbol`, with an optional `start`, `end` (both included) and `side`."""
    clear = np.zeros(len(bundle.symbols))
    if path is None:
        return Exclusions(Timeline(clear), Timeline(clear))
    table = _read(path, _EXCLUSION_COLUMNS, ["symbol"])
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
    """Read `symbol`, a yearly `rate` and an optional `date` from which it holds.

    A lender's file lists its whole market, so stocks outside the bundle are passed over.
    """
    rates = np.full(len(bundle.symbols), default)
    if path is None:
        return Timeline(rates)
    table = _read(path, _BORROW_COLUMNS, ["symbol", "rate"])
    changes = pd.DataFrame(
        {
            "date": _dates(table, "date").fillna(_EVER),
            "sid": _find(table["symbol"], bundle),
            "value": parse_numbers(table["rate"]),
        }
    )
    changes = changes[changes["sid"] >= 0].dropna().drop_duplicates()
    if changes.empty:
        raise StatarbError(
            f"{_name(path)} has no rate for any stock in {bundle.name!r}: check its symbols."
        )
    # Lenders often quote percent without saying so, and few stocks cost 100% a year.
    bare = ~table["rate"].str.contains("%")
    for row in changes.index[
        (changes["value"] < 0) | ((changes["value"] > 1) & bare[changes.index])
    ]:
        raise StatarbError(
            f"{_name(path)}: {table['symbol'][row]} has the rate {table['rate'][row]}. Write a "
            "yearly rate of 0 or more, as a fraction up to 1 (0.03) or with a percent sign (3%)."
        )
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
    table = read_table(path, {"symbol": _SYMBOL_NAMES, **columns}, required)
    if (table["symbol"] == "").any():
        row = ", ".join(filter(None, table[table["symbol"] == ""].iloc[0]))
        raise StatarbError(f"{_name(path)}: the row with {row} has no symbol. Give it one.")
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


def _find(symbols: pd.Series, bundle: Bundle) -> Indices:
    """Each symbol's sid, or -1."""
    sid_of = {normalise_symbol(symbol): sid for sid, symbol in enumerate(bundle.symbols)}
    found = {symbol: sid_of.get(normalise_symbol(symbol), -1) for symbol in symbols.unique()}
    return np.asarray(symbols.map(found), dtype=np.int64)


def _sids(table: pd.DataFrame, path: Table, bundle: Bundle) -> Indices:
    sids = _find(table["symbol"], bundle)
    missing = list(table["symbol"][sids < 0].unique())
    if missing:
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        raise StatarbError(
            f"{_name(path)}: the bundle {bundle.name!r} has no {', '.join(missing[:5])}{more}. "
            "Correct each unknown symbol or remove its row."
        )
    return sids
