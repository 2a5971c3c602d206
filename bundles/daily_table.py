"""A bundle's daily bars, in the bcolz table that zipline's BcolzDailyBarReader documents.

The table is uncompressed, which makes every read in a backtest several times cheaper. A column is
then plain integers behind fixed headers, and is written and read here without bcolz or zipline:
importing them takes longer than ingesting 350 stocks.
"""

import json
import struct
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from zipline_statarb.bundles.market import MAX_VOLUME, PRICE_FIELDS, TICK, Array, Bars
from zipline_statarb.errors import StatarbError

Stored = NDArray[np.uint32]

FIELDS = (*PRICE_FIELDS, "volume")
FOLDER = "daily_equities.bcolz"
_ROWS_PER_CHUNK = 16384
_CHUNK_HEADER = struct.Struct("<20sIII")
# bloscpack's header for one chunk, then blosc's for four-byte items that were copied as they are.
_CHUNK_START = b"blpk\1\0\0\0\1\0\0\0\0\0\0\0" + b"\2\1\x22\4"
_BLOSC_HEADER_BYTES = 16
_BLOSC_BLOCK_BYTES = 8192


class DailyTable:
    """Each stock's rows run from its first bar to the session after its last."""

    def __init__(self, bundle_folder: Path, sessions: pd.DatetimeIndex) -> None:
        self._folder = bundle_folder / FOLDER
        attributes = json.loads((self._folder / "__attrs__").read_bytes())
        self._starts, last_rows, offsets = (
            np.array(list(attributes[name].values()))
            for name in ("first_row", "last_row", "calendar_offset")
        )
        earliest = sessions.searchsorted(pd.Timestamp(attributes["first_trading_day"], unit="s"))
        # The position of the bundle's first session in the calendar that it was written with.
        self.calendar_offset = int(offsets.min() - earliest)
        self._first_sessions = offsets - self.calendar_offset
        self._lengths = last_rows - self._starts + 1

    def stored(self, field: str, rows: slice) -> Stored:
        """zipline's integers on a run of sessions, as (stocks, sessions), with 0 for no value."""
        table = np.zeros((len(self._starts), rows.stop - rows.start), np.uint32)
        first = np.maximum(self._first_sessions, rows.start)
        stop = np.minimum(self._first_sessions + self._lengths, rows.stop)
        starts = self._starts + first - self._first_sessions
        spans = zip(starts.tolist(), first - rows.start, stop - rows.start, table, strict=True)
        _read_column(self._folder / field, ((at, own[a:b]) for at, a, b, own in spans if a < b))
        return table

    def read(self, field: str, rows: slice) -> Array:
        """Prices with NaN for no bar, or volume, as (sessions, stocks)."""
        stored = np.ascontiguousarray(self.stored(field, rows).T)
        if field == "volume":
            return stored.astype(float)
        prices = np.multiply(stored, TICK, dtype=np.float64)
        prices[stored == 0] = np.nan
        return prices


def write_daily_table(
    bundle_folder: Path,
    bars: Bars,
    calendar: Any,
    first: NDArray[np.int64],
    last: NDArray[np.int64],
) -> None:
    """`first` and `last` are the rows of each stock's first and last bars."""
    folder, offset = bundle_folder / FOLDER, calendar.sessions.get_loc(bars.sessions[0])
    seconds = calendar.sessions[offset:].as_unit("s").asi8
    lengths = last - first + 2
    starts = lengths.cumsum() - lengths

    def values(name: str, sid: int) -> NDArray[Any]:
        life = slice(first[sid], last[sid] + 2)
        if name not in FIELDS:
            return seconds[life] if name == "day" else np.full(lengths[sid], sid)
        own = getattr(bars, name)[life, sid] / (1 if name == "volume" else TICK)
        return np.where(own > 0, own, 0).clip(max=MAX_VOLUME).round()

    names, column = [*FIELDS, "day", "id"], np.empty(lengths.sum(), np.uint32)
    for name in names:
        column[:] = 0
        for sid, start in enumerate(starts):
            own = values(name, sid)
            column[start : start + len(own)] = own
        _write_column(folder / name, column)
    attributes = {
        "first_trading_day": int(seconds[first.min()]),
        "first_row": dict(enumerate(starts.tolist())),
        "last_row": dict(enumerate((starts + lengths - 1).tolist())),
        "calendar_offset": dict(enumerate((first + offset).tolist())),
        "calendar_name": calendar.name,
        "start_session_ns": calendar.first_session.value,
        "end_session_ns": calendar.last_session.value,
    }
    _write_json(folder / "__attrs__", attributes)
    _write_json(folder / "__rootdirs__", {"names": names})


def _write_column(folder: Path, column: Stored) -> None:
    (folder / "data").mkdir(parents=True)
    chunks = np.split(column, range(_ROWS_PER_CHUNK, len(column), _ROWS_PER_CHUNK))
    for number, chunk in enumerate(chunks):
        sizes = chunk.nbytes, min(chunk.nbytes, _BLOSC_BLOCK_BYTES)
        header = _CHUNK_HEADER.pack(_CHUNK_START, *sizes, chunk.nbytes + _BLOSC_HEADER_BYTES)
        _chunk_path(folder, number).write_bytes(header + chunk.tobytes())
    storage = {
        "dtype": "uint32",
        "cparams": {"clevel": 0, "shuffle": 0, "cname": "lz4", "quantize": 0},
        "chunklen": _ROWS_PER_CHUNK,
        "expectedlen": len(column),
        "dflt": 0,
    }
    (folder / "meta").mkdir()
    _write_json(folder / "meta" / "storage", storage)
    size = dict.fromkeys(["nbytes", "cbytes"], column.nbytes)
    _write_json(folder / "meta" / "sizes", {"shape": column.shape, **size})
    _write_json(folder / "__attrs__", {})


def _read_column(folder: Path, spans: Iterable[tuple[int, Stored]]) -> None:
    """Fill each array from its row of the column on. The rows ascend, so a chunk opens once."""
    for number, pieces in groupby(_by_chunk(spans), itemgetter(0)):
        with _chunk_path(folder, number).open("rb", buffering=0) as file:
            for _, row, piece in pieces:
                file.seek(_CHUNK_HEADER.size + row * piece.itemsize)
                if file.readinto(piece.data) != piece.nbytes:
                    raise StatarbError(f"{file.name} is cut short: ingest the bundle again.")


def _by_chunk(spans: Iterable[tuple[int, Stored]]) -> Iterator[tuple[int, int, Stored]]:
    """The spans cut where chunks end: a chunk's number, a row in it, and the array to fill."""
    for start, rest in spans:
        number, row = divmod(start, _ROWS_PER_CHUNK)
        while len(rest):
            yield number, row, rest[: _ROWS_PER_CHUNK - row]
            number, row, rest = number + 1, 0, rest[_ROWS_PER_CHUNK - row :]


def _chunk_path(folder: Path, number: int) -> Path:
    return folder / f"data/__{number}.blp"


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content), encoding="utf-8")
