"""A run's long tables, a day at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd


class RowsByDay:
    """One day of a run's long table at a time, as arrays by sid."""

    def __init__(self, table: pd.DataFrame, date_column: str, symbols: tuple[str, ...]) -> None:
        self._table, self._stocks = table, len(symbols)
        self._rows = table.groupby(date_column).indices
        names = table["symbol"].cat
        self._sids = pd.Index(symbols).get_indexer(names.categories)[names.codes]

    def __contains__(self, date: pd.Timestamp) -> bool:
        return date in self._rows

    def first(self, date: pd.Timestamp, column: str) -> Any:
        return self._table[column].iat[self._rows[date][0]]

    def by_sid(self, date: pd.Timestamp, column: str) -> np.ndarray:
        rows = self._rows.get(date, np.array([], dtype=int))
        values = self._table[column].to_numpy()[rows]
        return np.bincount(self._sids[rows], values, minlength=self._stocks).astype(float)
