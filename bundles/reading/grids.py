"""A block of a table's rows under its header, before any cell is interpreted."""

from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from zipline_statarb.bundles.reading.dates import looks_like_date


@dataclass(frozen=True)
class Grid:
    """A block of rows. `above` is the line over the header, where yfinance may put tickers."""

    source: str
    names: tuple[str, ...]
    columns: tuple[pa.Array, ...]
    decimal: str | None = "."
    above: tuple[str, ...] = ()
    cut_short: bool = False


def frame_grid(frame: pd.DataFrame, source: str) -> Grid:
    """A DataFrame as a grid, with an index that holds dates or symbols among its columns."""
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        levels = [frame.index.get_level_values(n) for n in range(frame.index.nlevels)]
    else:
        levels = []
    labels: list[tuple[str, ...]] = [
        (str(level.name or _guess_name(level)),) * 2 for level in levels
    ]
    two_rows = frame.columns.nlevels == 2
    labels += [tuple(map(str, label)) if two_rows else ("", str(label)) for label in frame.columns]
    values = [*levels, *(column for _, column in frame.items())]
    above, names = zip(*labels, strict=True) if labels else ((), ())
    return Grid(source, names, tuple(map(_arrow, values)), above=above if two_rows else ())


def _guess_name(level: pd.Index) -> str:
    return "date" if len(level) and looks_like_date(str(level[0])) else "symbol"


def _arrow(values: pd.Series | pd.Index) -> pa.Array:
    if values.dtype.kind not in "fiuM":
        values = values.astype("string")
    array = pa.array(values)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
