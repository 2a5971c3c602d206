"""Ingest beside zipline's csvdir, on the same files.

python benchmarks/ingest.py [STOCKS [YEARS]]
"""

import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import pandas as pd

from zipline_statarb.bundles import ingest, simulate_market


def measure(stocks: int, years: int = 20) -> dict[str, float]:
    """CPU seconds for each, with imports and the calendar already loaded."""
    from zipline.data import bundles
    from zipline.data.bundles.csvdir import csvdir_equities

    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, ZIPLINE_ROOT=folder):
        prices = Path(folder) / "prices"
        _write_csvdir(prices / "daily", stocks, years)
        bundles.register("peer", csvdir_equities(["daily"], str(prices)), calendar_name="XNYS")
        try:
            return {
                "statarb": _seconds(lambda: ingest("ours", prices)),
                "csvdir": _seconds(lambda: bundles.ingest("peer")),
            }
        finally:
            bundles.unregister("peer")


def _write_csvdir(folder: Path, stocks: int, years: int) -> None:
    """The one layout that csvdir reads. It has no gaps, since csvdir fails on one."""
    folder.mkdir(parents=True)
    bars = simulate_market(stocks, years, gap_rate=0).bars
    for stock, symbol in enumerate(bars.symbols):
        fields = ("open", "high", "low", "close", "volume", "dividend", "split")
        frame = pd.DataFrame({f: getattr(bars, f)[:, stock] for f in fields}, bars.sessions)
        frame.dropna().to_csv(folder / f"{symbol}.csv", index_label="date")


def _seconds(job: Callable[[], object]) -> float:
    started = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        job()
    return time.process_time() - started


if __name__ == "__main__":
    seconds = measure(*(map(int, sys.argv[1:]) if sys.argv[1:] else [500]))
    for name, taken in seconds.items():
        print(f"{name:8} {taken:6.2f} s")
    print(f"{seconds['csvdir'] / seconds['statarb']:.1f}x")
