"""From price files to as-traded bars."""

import tempfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zipline_statarb.bundles.adjustments import restore
from zipline_statarb.bundles.assembly import Assembly
from zipline_statarb.bundles.calendars import Sessions
from zipline_statarb.bundles.cells import Notation
from zipline_statarb.bundles.columns import Aliases, price_aliases
from zipline_statarb.bundles.dates import AmbiguousDatesError, day_comes_first
from zipline_statarb.bundles.evidence import Adjusted, Basis
from zipline_statarb.bundles.files import Source, find_sources
from zipline_statarb.bundles.grids import EmptyTableError, Grid, frame_grid, read_grids
from zipline_statarb.bundles.history import History, keep_sessions, lives, to_history
from zipline_statarb.bundles.market import Bars
from zipline_statarb.bundles.names import Owners, display_names, earlier_name
from zipline_statarb.bundles.price_rows import NotPricesError, price_rows
from zipline_statarb.bundles.quality import Findings, Kind
from zipline_statarb.bundles.repairs import market_moves, repair, report_suspects
from zipline_statarb.bundles.row_store import RowStore
from zipline_statarb.bundles.symbols import normalise_symbol, symbol_from_file_name
from zipline_statarb.errors import StatarbError
from zipline_statarb.progress import track

PriceInput = Path | str | pd.DataFrame | Mapping[str, pd.DataFrame]

_SAMPLE = 80
_SCRATCH_IN_MEMORY = 256 * 2**20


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


@dataclass(frozen=True)
class Prices:
    bars: Bars
    owners: Owners
    has_volume: bool
    as_traded: bool


def read_prices(prices: PriceInput, reading: Reading, findings: Findings, scratch: Path) -> Prices:
    """Read, restore and clean every stock. A large input passes through a file in `scratch`."""
    label = str(prices) if isinstance(prices, Path | str) else "The DataFrame"
    with closing(tempfile.SpooledTemporaryFile(_SCRATCH_IN_MEMORY, dir=scratch)) as file:
        store = RowStore(file)
        _gather(prices, reading, store, findings)
        for source, count in store.undated.items():
            if count:
                findings.add(Kind.UNDATED, "", None, source, count)
        return _Stocks(store, reading, label).assemble(findings)


def _gather(prices: PriceInput, reading: Reading, store: RowStore, findings: Findings) -> None:
    aliases = price_aliases(reading.columns)
    notation = Notation("", day_first=reading.day_first, timezone=str(reading.calendar.tz))
    if not isinstance(prices, Path | str):
        frames = {"": prices} if isinstance(prices, pd.DataFrame) else prices
        for name, frame in frames.items():
            grid = frame_grid(frame, f"The DataFrame {name}".strip())
            for rows in price_rows([grid], aliases, normalise_symbol(name), notation):
                store.add(rows)
        return
    ignored = {path.resolve() for path in reading.ignored}
    sources = [s for s in find_sources(Path(prices)) if Path(s.label).resolve() not in ignored]
    skipped: list[StatarbError] = []
    for source in track(sources, "Reading prices"):
        try:
            try:
                _read(source, aliases, notation, store)
            except AmbiguousDatesError:
                notation = replace(notation, day_first=_order_of_dates(sources, aliases))
                _read(source, aliases, notation, store)
        except (EmptyTableError, NotPricesError) as error:
            skipped.append(error)
            findings.add(Kind.SKIPPED_FILE, "", None, str(error))
    if skipped and len(skipped) == len(sources):
        raise skipped[0]


def _read(source: Source, aliases: Aliases, notation: Notation, store: RowStore) -> None:
    grids, symbol = _grids(source, aliases), symbol_from_file_name(source.stem)
    for rows in price_rows(grids, aliases, symbol, notation):
        store.add(rows)


def _grids(source: Source, aliases: Aliases) -> Iterator[Grid]:
    return read_grids(source, frozenset(key for keys in aliases.values() for key in keys))


def _order_of_dates(sources: list[Source], aliases: Aliases) -> bool | None:
    """Whether days come before months, by the first date anywhere that shows it."""
    grids = (grid for source in sources if source.size for grid in _grids(source, aliases))
    answers = (day_comes_first(column) for grid in grids for column in grid.columns[:4])
    return next((answer for answer in answers if answer is not None), None)


class _Stocks:
    """The stocks in a store, as histories on the calendar."""

    def __init__(self, store: RowStore, reading: Reading, label: str) -> None:
        self._store, self._reading, self._label = store, reading, label
        # The calendar's last session is left for the pipeline row that follows the last bar.
        self._sessions = Sessions(reading.calendar.sessions[:-1].to_numpy("datetime64[D]"))
        self._names = display_names(list(store.keys), store.tickers)
        self._splits = (
            dict(iter(reading.splits.groupby("symbol"))) if reading.splits is not None else {}
        )
        self._holidays_traded: set[np.datetime64] = set()
        self._not_daily: set[str] = set()

    def assemble(self, findings: Findings) -> Prices:
        first, last = np.sort(
            self._sessions.rows(np.array([self._store.first_day, self._store.last_day]))
        )
        assembly = Assembly(self._sessions.days[first : last + 2], len(self._names), findings)
        basis = Basis(self._reading.adjusted, self._everything)
        market = market_moves(self._everything(_SAMPLE), self._sessions)
        owners, verdicts = Owners(), []
        for key in track(sorted(self._names, key=self._names.__getitem__), "Checking prices"):
            for history in self._histories(key, findings):
                history.values["market_move"] = market[self._sessions.rows(history.days)]
                verdicts.append(restore(history, basis, findings))
                if self._reading.repair:
                    repair(history, findings)
                report_suspects(history, findings)
                assembly.add(history, bool(verdicts[-1]))
                for name, since in {
                    **self._store.tickers.get(key, {}),
                    key: history.days[0],
                }.items():
                    owners.add(name, since, history.symbol)
        self._require_prices(assembly)
        bars = assembly.finish()
        self._require_right_calendar(bars)
        as_traded = any(verdicts) and verdicts.count(False) <= len(verdicts) / 10
        return Prices(bars, owners, assembly.has_volume, as_traded)

    def _everything(self, most: int | None = None) -> Iterator[History]:
        # Ordered by a hash, so that a sample hardly changes when stocks are added.
        keys = sorted(self._names, key=lambda key: zlib.crc32(key.encode()))[:most]
        return (history for key in keys for history in self._histories(key, Findings()))

    def _histories(self, key: str, findings: Findings) -> list[History]:
        rows, name = self._store.take(key), self._names[key]
        if not len(rows.days):
            findings.add(Kind.NO_PRICES, name, None)
            return []
        history = to_history(replace(rows, key=name), self._store.sources)
        days = history.days[~np.isnan(history["close"])]
        if len(days) > 3 and (np.diff(days.view(np.int64)) > 4).mean() > 0.8:
            self._not_daily.add(key)
            findings.add(Kind.NO_PRICES, name, None, "its bars are not daily")
            return []
        self._holidays_traded.update(keep_sessions(history, self._sessions, findings))
        if not len(history.days):
            findings.add(Kind.NO_PRICES, name, None)
            return []
        parts = [history] if key in self._store.tickers else lives(history, self._sessions)
        for part, following in zip(parts, [*parts[1:], None], strict=True):
            self._add_listed_splits(part, key, following)
            if following is not None:
                part.symbol = earlier_name(name, part.days)
                detail = f"until {part.days[-1]} it is {part.symbol}"
                findings.add(Kind.REUSED_TICKER, name, following.days[0], detail)
        return parts

    def _add_listed_splits(self, history: History, key: str, following: History | None) -> None:
        if self._reading.splits is None:
            return
        history.columns |= {"split"}
        listed = self._splits.get(key, self._splits.get(history.symbol))
        if listed is None:
            return
        days, ratios = listed["date"].to_numpy("datetime64[D]"), listed["ratio"].to_numpy()
        bars = history.days.searchsorted(days)
        inside = bars < len(history.days)
        history["split"][bars[inside]] = 1
        np.multiply.at(history["split"], bars[inside], ratios[inside])
        history.vouched = days[ratios == 1]
        if following is None:
            history.later_split = float(ratios[~inside].prod())

    def _require_prices(self, assembly: Assembly) -> None:
        if len(self._not_daily) > len(assembly.symbols):
            raise StatarbError(f"{self._label} is monthly or weekly: give daily prices.")
        if not assembly.symbols and any(self._store.undated.values()) and not self._store.keys:
            raise StatarbError(
                f"{self._label} does not say which stock it is: add a column of symbols, "
                "or pass {symbol: frame}."
            )
        if not assembly.symbols:
            raise StatarbError(
                f"{self._label} has no usable prices: it needs positive closes on sessions of "
                f"{self._reading.calendar.name} from {self._sessions.days[0]} on."
            )

    def _require_right_calendar(self, bars: Bars) -> None:
        """Another exchange trades on some of our holidays and is shut on some of our sessions."""
        shut = int(np.isnan(np.fmax.reduce(bars.close, axis=1)).sum())
        extra, least = len(self._holidays_traded), max(3, 0.008 * len(bars.sessions))
        if extra >= least and (shut >= least or extra > 0.1 * len(bars.sessions)):
            raise StatarbError(
                f"{self._label} trades on {extra} days when {self._reading.calendar.name} is shut, "
                f"such as {min(self._holidays_traded)}: name its exchange with --calendar "
                "(XLON, XETR, XTKS, XTSE, ...)."
            )
