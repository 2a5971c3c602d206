"""Read a small table, such as positions or members, as people really save it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from zipline_statarb.bundles.reading.cells import Notation, is_text, numbers, trimmed
from zipline_statarb.bundles.reading.columns import match_columns, name_key
from zipline_statarb.bundles.reading.dates import dates, day_comes_first
from zipline_statarb.bundles.reading.file_grids import read_grids
from zipline_statarb.bundles.reading.files import MAX_SIDE_FILE_BYTES, find_sources
from zipline_statarb.bundles.reading.grids import Grid, frame_grid
from zipline_statarb.bundles.symbols import normalise_symbol
from zipline_statarb.errors import StatarbError

Table: TypeAlias = Path | str | pd.DataFrame


def read_table(
    path: Table,
    columns: Mapping[str, Iterable[str]],
    required: Collection[str] = (),
    *,
    day_first: bool | None = None,
    keep_others: bool = False,
) -> pd.DataFrame:
    """The columns that the file has, under their canonical names, as text with '' for no value.

    `columns` maps each canonical name to its other spellings; case and punctuation are ignored.
    Where one column alone is required, a bare list with no header is that column. Pass the
    result's columns to `parse_numbers`, `parse_dates` or `normalise_symbol`.
    """
    aliases = {name: list(map(name_key, [name, *others])) for name, others in columns.items()}
    grid = _whole_grid(path, frozenset(key for keys in aliases.values() for key in keys))
    found = match_columns(grid.names, aliases)
    if grid.names == ("",) and len(required) == 1:
        found = dict.fromkeys(required, 0)
    for name in required:
        if name not in found:
            has = ", ".join(filter(None, grid.names))[:200] or "no header"
            raise StatarbError(
                f"{grid.source} has no {name} column (it has {has}): head one {name!r}."
            )
    if keep_others:
        unused = (n for n, name in enumerate(grid.names) if name and n not in found.values())
        found |= {grid.names[n]: n for n in unused}
    cells = {name: trimmed(grid.columns[n]) for name, n in found.items()}
    table = pd.DataFrame({name: text.to_numpy(False) for name, text in cells.items()})
    table = table[~table.isin(["", "-", "--", "---"]).all(axis=1)].reset_index(drop=True)
    if day_first is None and cells:
        day_first = day_comes_first(pa.concat_arrays(list(cells.values())))
    table.attrs["notation"] = Notation(grid.source, grid.decimal, day_first)
    return table


def parse_numbers(values: pd.Series, source: Path | str | None = None) -> pd.Series:
    """Floats, NaN for a missing value: reads 1,234.5, 1.234,5, $12, (3), 1.2M, and 5% as 0.05."""
    parsed = numbers(_cells(values), str(values.name), _notation(values, source))
    return pd.Series(parsed, values.index, name=values.name)


def parse_dates(values: pd.Series, source: Path | str | None = None) -> pd.Series:
    """Timestamps at midnight, NaT for a missing value. Refuses 01/02/2020 if nothing settles it."""
    parsed = dates(_cells(values), str(values.name), _notation(values, source))
    return pd.Series(parsed.astype("datetime64[ns]"), values.index, name=values.name)


def parse_symbols(values: pd.Series) -> pd.Series:
    return values.map({name: normalise_symbol(name) for name in values.unique()})


def source_of(table: pd.DataFrame) -> str:
    return str(table.attrs["notation"].source)


def dated_rows(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """symbol, date and a positive number in `column`, once for each symbol and date."""
    rows = pd.DataFrame(
        {
            "symbol": parse_symbols(table["symbol"]),
            "date": parse_dates(table["date"]),
            column: table[column],
        }
    )
    rows = rows[rows[column] > 0].drop_duplicates()
    for row in rows[rows["date"].isna() | (rows["symbol"] == "")].head(1).itertuples():
        raise StatarbError(
            f"{source_of(table)}: the row with {column} {row[3]:g} lacks its symbol or date. "
            "Fill it in, or remove the row."
        )
    for row in rows[rows.duplicated(["symbol", "date"])].head(1).itertuples():
        raise StatarbError(
            f"{source_of(table)}: {row.symbol} has two values of {column} on {row.date.date()}. "
            "Keep one."
        )
    rows.attrs = {}
    return rows.sort_values(["symbol", "date"], ignore_index=True)


def _cells(values: pd.Series) -> pa.Array:
    cells = frame_grid(values.reset_index(drop=True).to_frame(), "").columns[0]
    return pc.if_else(pc.equal(cells, ""), None, cells) if is_text(cells) else cells


def _notation(values: pd.Series, source: Path | str | None) -> Notation:
    notation: Notation = values.attrs.get("notation", Notation("The table"))
    return notation if source is None else replace(notation, source=str(source))


def _whole_grid(path: Table, known: frozenset[str]) -> Grid:
    if isinstance(path, pd.DataFrame):
        return frame_grid(path, "The DataFrame")
    sources = find_sources(Path(path), MAX_SIDE_FILE_BYTES)
    if len(sources) > 1:
        raise StatarbError(f"{path} holds {len(sources)} tables: name one file.")
    blocks: Sequence[Grid] = list(read_grids(sources[0], known, MAX_SIDE_FILE_BYTES))
    if not blocks:
        raise StatarbError(f"{path} has no rows: check that it was saved whole.")
    columns = zip(*(block.columns for block in blocks), strict=True)
    return replace(blocks[0], columns=tuple(pa.concat_arrays(parts) for parts in columns))
