"""A grid of any shape as rows of prices: a file for each stock, a long file or a wide table."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zipline_statarb.bundles.cells import Notation, has_digits, numbers, trimmed
from zipline_statarb.bundles.columns import Aliases
from zipline_statarb.bundles.dates import Days, dates
from zipline_statarb.bundles.grids import Grid, match_columns, name_key
from zipline_statarb.bundles.splits_file import split_ratios
from zipline_statarb.bundles.symbols import normalise_symbol
from zipline_statarb.errors import StatarbError

_LABELS = ("date", "symbol", "id")
_PRICED = {"close", "signed_close", "adj_close", "traded_close", "total_return"}
_UNITS = {"USD", "EUR", "GBP", "GBX", "JPY", "CHF", "CAD", "AUD", "shares"}
_TICKER = re.compile(r"\^?([A-Z0-9&]{1,12}|[a-z0-9]{1,5})([-./_ =][A-Za-z]{1,6}){0,2}")


class NotPricesError(StatarbError):
    """A table that has no column of prices."""


class Layout(Flag):
    """What a file's column names say of its prices."""

    PLAIN = 0
    # CRSP's: as traded, beside returns.
    SIGNED = auto()
    # Only adjusted columns.
    ADJUSTED = auto()
    # yfinance's `Stock Splits` with no `Adj Close`, which it drops when it adjusts the others.
    AUTO_ADJUSTED = auto()
    # Norgate's, which dates a dividend on the last day that earns it.
    EARLY_DIVIDENDS = auto()
    # Stocks have ids that are never reused.
    PERMANENT_IDS = auto()


@dataclass(frozen=True)
class Labels:
    """A name for each row, as positions in a list of names."""

    names: list[str]
    codes: NDArray[np.int32]


@dataclass(frozen=True)
class Rows:
    """`keys` identify the stocks. Where they are permanent ids, `tickers` may name them."""

    source: str
    layout: Layout
    days: Days
    keys: Labels
    tickers: Labels | None
    values: dict[str, NDArray[np.float64]]


def price_rows(
    grids: Iterable[Grid], aliases: Aliases, symbol: str, notation: Notation
) -> Iterator[Rows]:
    """The rows of one table. `symbol` names its stock if nothing in the table does."""
    columns: dict[str, dict[str, int]] = {}
    for grid in grids:
        if not columns:
            grid, columns = _columns_by_stock(grid, aliases)
        if grid.cut_short:
            raise StatarbError(f"{grid.source} stops in the middle of a row: get it again.")
        spelling = replace(notation, source=grid.source, decimal=grid.decimal)
        date = next(iter(columns.values()))["date"]
        days = dates(grid.columns[date], grid.names[date] or "1", spelling)
        for ticker, found in columns.items():
            yield _rows(grid, found, days, normalise_symbol(ticker) or symbol, spelling)


def _columns_by_stock(grid: Grid, aliases: Aliases) -> tuple[Grid, dict[str, dict[str, int]]]:
    """For each ticker in the header, or '' if there is none, the position of each column."""
    found = match_columns(grid.names, aliases)
    grid, fields, tickers = _header_rows(grid, aliases)
    if tickers:
        names: dict[str, list[str]] = defaultdict(lambda: [""] * len(fields))
        for position in range(1, len(fields)):
            names[tickers[position]][position] = fields[position]
        unlabelled = {column: keys for column, keys in aliases.items() if column not in _LABELS}
        stocks = {ticker: match_columns(own, unlabelled) for ticker, own in names.items() if ticker}
        if priced := {
            t: own | {"date": found.get("date", 0)}
            for t, own in stocks.items()
            if _PRICED & own.keys()
        }:
            return grid, priced
    elif "date" in found and _is_wide(grid, found):
        named = [(name, n) for n, name in enumerate(grid.names) if name and n != found["date"]]
        named = [
            (name, n) for name, n in named if _TICKER.fullmatch(name) or has_digits(grid.columns[n])
        ]
        if len(dict(named)) == len(named):
            return grid, {name: {"date": found["date"], "wide": n} for name, n in named}
    if "date" in found and _PRICED & found.keys():
        return grid, {"": found}
    missing = "close" if "date" in found else "date"
    has = ", ".join(filter(None, grid.names))[:200] or "no header"
    raise NotPricesError(
        f"{grid.source} has no {missing} column that we know (it has {has}): "
        f"name it with --column {missing}=NAME."
    )


def _header_rows(grid: Grid, aliases: Aliases) -> tuple[Grid, Sequence[str], Sequence[str]]:
    """Each column's field and ticker, where the header has both, and the grid under it."""
    known = {key for column, keys in aliases.items() if column not in _LABELS for key in keys}
    lines = [grid.above] if len(grid.above) == len(grid.names) else []
    lines.append(grid.names)
    labels = {"price", "ticker", "symbols", "attributes", *aliases["date"]}
    for _ in range(min(2, len(grid.columns[0]))):
        first = grid.columns[0][0].as_py() or ""
        if not isinstance(first, str) or name_key(first) not in labels:
            break
        line = tuple(str(column[0].as_py() or "").strip() for column in grid.columns)
        if any(re.fullmatch(r"[^A-Za-z]*\d[^A-Za-z]*", cell) for cell in line):
            break
        lines.append(line)
        grid = replace(grid, columns=tuple(column[1:] for column in grid.columns))
    fields = max(lines, key=lambda line: sum(name_key(cell) in known for cell in line))
    under_fields = [n for n, cell in enumerate(fields) if n and name_key(cell) in known]
    for line in lines:
        cells = {line[n] for n in under_fields}
        if line is not fields and cells - _UNITS and all(map(_TICKER.fullmatch, cells)):
            return grid, fields, line
    # One row of names such as AAPL.Close, Close_AAPL or ('Close', 'AAPL').
    pairs = [_field_and_ticker(name, known) for name in grid.names if name_key(name) not in known]
    if len(pairs) == len(grid.names) and 2 * sum(bool(t) for _, t in pairs) >= len(pairs):
        return grid, [field for field, _ in pairs], [ticker for _, ticker in pairs]
    return grid, grid.names, ()


def _field_and_ticker(name: str, known: set[str]) -> tuple[str, str]:
    name = re.sub(r"[()',]", "", name)
    cuts = [(name[: cut.start()], name[cut.end() :]) for cut in re.finditer(r"[._ ]+", name)]
    pairs = [pair for cut in cuts for pair in (cut, cut[::-1]) if name_key(pair[0]) in known]
    return max(pairs, key=lambda pair: len(pair[0]), default=("", ""))


def _is_wide(grid: Grid, found: Mapping[str, int]) -> bool:
    """Whether the columns are tickers, of which a few, such as LOW, are also fields' names."""
    names = [name for n, name in enumerate(grid.names) if name and n != found["date"]]
    fields = found.keys() - {"date"}
    many = len(fields) * 10 < len(names) and "close" not in fields
    few = len(fields) <= 2 and not fields & (_PRICED | set(_LABELS))
    tickers = sum(bool(_TICKER.fullmatch(name)) for name in names)
    return bool(names) and (many or few) and tickers >= 0.7 * len(names)


def _rows(
    grid: Grid, found: Mapping[str, int], days: Days, symbol: str, notation: Notation
) -> Rows:
    values = {}
    for column, position in found.items():
        if column not in _LABELS and not _redundant(column, found):
            read = split_ratios if column == "split" else numbers
            values[column] = read(grid.columns[position], grid.names[position], notation)
    layout = _settle_close(values, {name_key(grid.names[n]) for n in found.values()}, grid.source)
    named = {c: _labels(grid.columns[found[c]]) for c in ("id", "symbol") if c in found}
    if symbol and "symbol" in named and _is_one_title(grid.columns[found["symbol"]]):
        del named["symbol"]
    keys = named.get("id") or named.get("symbol") or Labels([symbol], np.zeros(len(days), np.int32))
    if "id" not in named:
        return Rows(grid.source, layout, days, keys, None, values)
    return Rows(grid.source, layout | Layout.PERMANENT_IDS, days, keys, named.get("symbol"), values)


def _is_one_title(cells: pa.Array) -> bool:
    """Whether a column repeats one company's name, such as Apple Inc., and not its ticker."""
    names = trimmed(pc.unique(cells)).to_pylist()
    return len(names) == 1 and bool(re.search(r"[a-z]{2}.* \w{2}", names[0]))


def _redundant(column: str, found: Mapping[str, int]) -> bool:
    plain = column.removeprefix("adj_")
    return column not in (plain, "adj_close") and ("close" in found or plain in found)


def _settle_close(values: dict[str, NDArray[np.float64]], names: set[str], source: str) -> Layout:
    """Put the prices that the other columns go with under `close`, `open` and so on."""
    layout = Layout.PLAIN
    if "wide" in values:
        values["close"] = values.pop("wide")
        if (values["close"] < 0).sum() > 0.2 * np.isfinite(values["close"]).sum():
            raise NotPricesError(f"{source} holds returns or factors, not prices: give closes.")
    elif "signed_close" in values:
        values["close"], layout = np.abs(values.pop("signed_close")), Layout.SIGNED
    elif "close" not in values and "traded_close" in values:
        values["close"] = values["traded_close"]
    elif "close" not in values:
        layout = Layout.ADJUSTED
        for column in [column for column in values if column.startswith("adj_")]:
            values[column.removeprefix("adj_")] = values.pop(column)
    if "stocksplits" in names and "adj_close" not in values:
        layout |= Layout.AUTO_ADJUSTED
    if "unadjustedclose" in names:
        layout |= Layout.EARLY_DIVIDENDS
    return layout


def _labels(cells: pa.Array) -> Labels:
    encoded = pc.dictionary_encode(trimmed(cells))
    names = [normalise_symbol(name) for name in encoded.dictionary.to_pylist()]
    return Labels(names, encoded.indices.to_numpy())
