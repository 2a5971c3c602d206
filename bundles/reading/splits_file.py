"""Split ratios, in a column of a price file or in a file of their own."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from zipline_statarb.bundles.market import Array
from zipline_statarb.bundles.reading.cells import Notation, any_match, is_text, numbers
from zipline_statarb.bundles.reading.columns import SPLIT_COLUMNS
from zipline_statarb.bundles.reading.tables import (
    Table,
    dated_rows,
    parse_numbers,
    read_table,
    source_of,
)
from zipline_statarb.errors import StatarbError

# 2:1, 3-for-2 and 1/10, and 02:01:00, which is what a spreadsheet makes of 2:1.
_PAIR = r"(?i)^\s*([\d.,]+)[ -]*(?::|/|for)[ -]*([\d.,]+)(?::00)?\s*$"


def split_ratios(cells: pa.Array, column: str, notation: Notation) -> Array:
    """New shares for each old one."""
    if not (is_text(cells) and any_match(pc.unique(cells), "(?i)[:/f]")):
        return numbers(cells, column, notation)
    new = pc.replace_substring_regex(cells, _PAIR, r"\1")
    paired = pc.match_substring_regex(cells, _PAIR)
    old = numbers(
        pc.if_else(paired, pc.replace_substring_regex(cells, _PAIR, r"\2"), "1"), column, notation
    )
    return numbers(new, column, notation) / np.where(old > 0, old, np.nan)


def read_splits(path: Table, day_first: bool | None = None) -> pd.DataFrame:
    """symbol, date, ratio."""
    table = read_table(path, SPLIT_COLUMNS, ["symbol", "date"], day_first=day_first)
    if "action" in table:
        table = table[table["action"].str.lower() == "split"]
    if "ratio" in table:
        cells = pa.array(table["ratio"], pa.string())
        ratio = split_ratios(cells, "ratio", table.attrs["notation"])
    elif "new_shares" in table and "old_shares" in table:
        ratio = parse_numbers(table["new_shares"]) / parse_numbers(table["old_shares"])
    else:
        raise StatarbError(
            f"{source_of(table)} has no ratio column: head one 'ratio', with 2 for a 2-for-1 split."
        )
    for symbol in table["symbol"][~(np.isfinite(ratio) & (ratio >= 0))][:1]:
        raise StatarbError(
            f"{source_of(table)}: a split of {symbol} has no ratio. Fill it in, or remove the row."
        )
    return dated_rows(table.assign(ratio=ratio), "ratio")
