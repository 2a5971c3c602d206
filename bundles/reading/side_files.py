"""Index members, market caps and sectors."""

import numpy as np
import pandas as pd

from zipline_statarb.bundles.reading.columns import CAP_COLUMNS, MEMBER_COLUMNS, SECTOR_COLUMNS
from zipline_statarb.bundles.reading.tables import (
    Table,
    dated_rows,
    parse_dates,
    parse_numbers,
    parse_symbols,
    read_table,
    source_of,
)
from zipline_statarb.errors import StatarbError

_ALWAYS = pd.Timestamp("1800-01-01")


def read_members(path: Table, day_first: bool | None = None) -> pd.DataFrame:
    """symbol, start, end, from spells or from dated lists."""
    table = read_table(path, MEMBER_COLUMNS, ["symbol"], day_first=day_first)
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
    table = read_table(path, CAP_COLUMNS, CAP_COLUMNS, day_first=day_first)
    return dated_rows(table.assign(market_cap=parse_numbers(table["market_cap"])), "market_cap")


def read_sectors(path: Table) -> pd.Series:
    table = read_table(path, SECTOR_COLUMNS, SECTOR_COLUMNS)
    table = table[table["sector"] != ""]
    symbols = pd.Index(parse_symbols(table["symbol"]), name="symbol")
    return pd.Series(table["sector"].to_numpy(), symbols, name="sector")
