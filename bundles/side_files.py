"""Factors, index members, market caps and sectors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from zipline_statarb.bundles import columns
from zipline_statarb.bundles.tables import (
    Table,
    dated_rows,
    parse_dates,
    parse_numbers,
    parse_symbols,
    read_table,
    source_of,
)
from zipline_statarb.errors import StatarbError

_FRENCH_MISSING = (-99.99, -999.0)
_ALWAYS = pd.Timestamp("1800-01-01")


def read_factors(paths: Sequence[Table], day_first: bool | None = None) -> pd.DataFrame:
    """Daily fractions by date, in lower-case columns. The first file to have a column gives it."""
    factors = pd.concat([_factor_file(path, day_first) for path in paths], axis=1, sort=True)
    return factors.loc[:, ~factors.columns.duplicated()]


def _factor_file(path: Table, day_first: bool | None) -> pd.DataFrame:
    table = read_table(
        path, columns.FACTOR_COLUMNS, ["date"], day_first=day_first, keep_others=True
    )
    source, dates = source_of(table), parse_dates(table["date"])
    names = [name for name in table.columns[1:] if table[name].str.contains(r"\d").any()]
    values = {name.lower(): parse_numbers(table[name]).to_numpy() for name in names}
    factors = pd.DataFrame(values, pd.DatetimeIndex(dates.to_numpy(), name="date"))
    factors = factors.mask(factors.isin(_FRENCH_MISSING))[factors.index.notna()]
    factors = factors.dropna(how="all").dropna(how="all", axis=1).sort_index()
    if factors.empty:
        raise StatarbError(f"{source} has no factor returns: give a date and a column for each.")
    factors = factors[~factors.reset_index().duplicated().to_numpy()]
    for date in factors.index[factors.index.duplicated()][:1]:
        raise StatarbError(
            f"{source}: {date.date()} appears twice with different values. Remove one."
        )
    if len(factors) > 2 and factors.index.to_series().diff().median() > pd.Timedelta(days=4):
        raise StatarbError(f"{source} is monthly or weekly: use the daily file.")
    factors = factors / _unit(factors)
    for name in factors.columns[factors.abs().median() > 0.05]:
        raise StatarbError(f"{source}: column {name} does not hold daily returns. Remove it.")
    return factors


def _unit(factors: pd.DataFrame) -> float:
    """100 for a file in percent. A factor moves about 0.5% a day, which tells the units."""
    risky = factors.drop(columns="rf", errors="ignore")
    if risky.empty:
        return 100.0 if factors["rf"].max() > 0.001 else 1.0
    return 100.0 if risky.abs().mean().min() > 0.03 or risky.abs().mean().median() > 0.05 else 1.0


def on_sessions(factors: pd.DataFrame, sessions: pd.DatetimeIndex) -> pd.DataFrame:
    """The sessions that have factors, with a holiday's return compounded into the next one."""
    inside = factors.loc[sessions[0] : sessions[-1]]
    if inside.empty:
        raise StatarbError(
            f"The factors run from {factors.index[0].date()} to {factors.index[-1].date()} and the "
            f"prices from {sessions[0].date()} to {sessions[-1].date()}: make them overlap."
        )
    session = sessions[sessions.searchsorted(inside.index)].rename("date")
    # A session with no row of its own stays missing, whatever the holiday before it had.
    return np.expm1(np.log1p(inside).groupby(session).sum(min_count=1)).loc[
        lambda f: f.index.isin(inside.index)
    ]


def read_members(path: Table, day_first: bool | None = None) -> pd.DataFrame:
    """symbol, start, end, from spells or from dated lists."""
    table = read_table(path, columns.MEMBER_COLUMNS, ["symbol"], day_first=day_first)
    table = table[table["symbol"] != ""]
    if table.empty:
        raise StatarbError(f"{source_of(table)} lists no members: check that it was saved whole.")
    if "start" in table or ("date" in table and ("end" in table or "last" in table)):
        return _spells(table)
    if "date" in table and "action" not in table:
        return _spells_from_lists(table)
    raise StatarbError(
        f"{source_of(table)} does not say who was a member on each date, and today's members "
        "would flatter the past: give columns symbol, start and end, or date and symbols."
    )


def _spells(table: pd.DataFrame) -> pd.DataFrame:
    start = parse_dates(table["start" if "start" in table else "date"]).fillna(_ALWAYS)
    end = pd.Series(pd.NaT, table.index, "datetime64[ns]")
    if "end" in table:
        end = parse_dates(table["end"])
    elif "last" in table:
        end = parse_dates(table["last"]) + pd.Timedelta(days=1)
    spells = pd.DataFrame({"symbol": parse_symbols(table["symbol"]), "start": start, "end": end})
    for spell in spells[spells["end"] < spells["start"]].head(1).itertuples():
        raise StatarbError(
            f"{source_of(table)}: {spell.symbol} leaves on {spell.end.date()}, before it joins on "
            f"{spell.start.date()}. Correct the dates."
        )
    spells.attrs = {}
    return spells.drop_duplicates(ignore_index=True)


def _spells_from_lists(table: pd.DataFrame) -> pd.DataFrame:
    """Each list holds from its date until the next one's."""
    listed = pd.DataFrame(
        {"date": parse_dates(table["date"]), "symbol": table["symbol"].str.split(r"[,;|]")}
    )
    listed = listed.dropna().explode("symbol")
    # Some lists mark a former member with the month that it left: AAL-199702.
    names = {n: n.strip("[] ") for n in listed["symbol"].unique()}
    cleaned = parse_symbols(pd.Series(names)).str.replace(r"-(19|20)\d{4}$", "", regex=True)
    stock, symbols = pd.factorize(listed["symbol"].map(cleaned))
    issue, dates = pd.factorize(listed["date"], sort=True)
    member = np.zeros((len(symbols), len(dates) + 2), np.int8)
    member[stock, issue + 1] = 1
    change, bounds = np.diff(member), dates.insert(len(dates), pd.NaT)
    (stocks, starts), (_, ends) = np.nonzero(change == 1), np.nonzero(change == -1)
    spells = pd.DataFrame({"symbol": symbols[stocks], "start": bounds[starts], "end": bounds[ends]})
    return spells[spells["symbol"] != ""]


def read_caps(path: Table, day_first: bool | None = None) -> pd.DataFrame:
    """symbol, date, market_cap."""
    table = read_table(path, columns.CAP_COLUMNS, columns.CAP_COLUMNS, day_first=day_first)
    return dated_rows(table.assign(market_cap=parse_numbers(table["market_cap"])), "market_cap")


def read_sectors(path: Table) -> pd.Series:
    table = read_table(path, columns.SECTOR_COLUMNS, columns.SECTOR_COLUMNS)
    table = table[table["sector"] != ""]
    symbols = pd.Index(parse_symbols(table["symbol"]), name="symbol")
    return pd.Series(table["sector"].to_numpy(), symbols, name="sector")
