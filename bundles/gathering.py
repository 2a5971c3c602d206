"""Read every price table that a user names into one store of rows."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from zipline_statarb.bundles.cells import Notation
from zipline_statarb.bundles.columns import price_aliases
from zipline_statarb.bundles.dates import AmbiguousDatesError, day_comes_first
from zipline_statarb.bundles.evidence import Adjusted
from zipline_statarb.bundles.files import Source, find_sources
from zipline_statarb.bundles.grids import (
    EmptyTableError,
    Grid,
    NoHeaderError,
    frame_grid,
    name_key,
    read_grids,
)
from zipline_statarb.bundles.price_rows import NotPricesError, price_rows
from zipline_statarb.bundles.quality import Findings, Kind
from zipline_statarb.bundles.row_store import RowStore
from zipline_statarb.bundles.symbols import normalise_symbol, symbol_from_file_name
from zipline_statarb.errors import StatarbError
from zipline_statarb.progress import track

PriceInput: TypeAlias = Path | str | pd.DataFrame | Mapping[str, pd.DataFrame]


@dataclass(frozen=True)
class Reading:
    """How to read price files."""

    calendar: Any
    columns: Mapping[str, str] = field(default_factory=dict)
    adjusted: Adjusted | None = None
    day_first: bool | None = None
    repair: bool = True
    splits: pd.DataFrame | None = None
    ignored: Collection[Path] = ()


def gather(prices: PriceInput, reading: Reading, store: RowStore, findings: Findings) -> None:
    reader = _Reader(reading, store)
    if isinstance(prices, Path | str):
        ignored = {path.resolve() for path in reading.ignored}
        found = find_sources(Path(prices))
        reader.add_files([s for s in found if Path(s.label).resolve() not in ignored], findings)
    else:
        frames = {"": prices} if isinstance(prices, pd.DataFrame) else prices
        for name, frame in frames.items():
            reader.add([frame_grid(frame, f"The DataFrame {name}".strip())], normalise_symbol(name))
    for source, count in store.undated.items():
        if count:
            findings.add(Kind.UNDATED, "", None, source, count)


class _Reader:
    def __init__(self, reading: Reading, store: RowStore) -> None:
        self._store = store
        self._named = [name for name in reading.columns.values() if name]
        self._aliases = price_aliases(reading.columns)
        self._known = frozenset(key for keys in self._aliases.values() for key in keys)
        timezone = str(reading.calendar.tz)
        self._notation = Notation("", day_first=reading.day_first, timezone=timezone)

    def add(self, grids: Iterable[Grid], symbol: str) -> None:
        for rows in price_rows(map(self._checked, grids), self._aliases, symbol, self._notation):
            self._store.add(rows)

    def add_files(self, sources: list[Source], findings: Findings) -> None:
        """A file that is empty or holds no prices is reported and skipped, unless all are."""
        skipped: list[StatarbError] = []
        for source in track(sources, "Reading prices"):
            symbol = symbol_from_file_name(source.stem)
            try:
                try:
                    self.add(read_grids(source, self._known), symbol)
                except AmbiguousDatesError:
                    order = next(self._date_orders(sources), None)
                    self._notation = replace(self._notation, day_first=order)
                    self.add(read_grids(source, self._known), symbol)
            except (EmptyTableError, NoHeaderError, NotPricesError) as error:
                skipped.append(error)
                findings.add(Kind.SKIPPED_FILE, "", None, str(error))
        if skipped and len(skipped) == len(sources):
            raise skipped[0]

    def _checked(self, grid: Grid) -> Grid:
        for name in self._named:
            if name_key(name) not in map(name_key, (*grid.names, *grid.above)):
                raise NotPricesError(f"{grid.source} has no column {name!r}: correct --column.")
        return grid

    def _date_orders(self, sources: list[Source]) -> Iterator[bool]:
        """Whether days come before months, from each file that shows it."""
        for source in sources:
            with suppress(EmptyTableError, NoHeaderError):
                for grid in read_grids(source, self._known):
                    orders = map(day_comes_first, grid.columns[:4])
                    yield from (order for order in orders if order is not None)
