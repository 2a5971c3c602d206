"""Ingest beside zipline's csvdir, on the same files.

python benchmarks/ingest.py [STOCKS [YEARS]]
"""

from pathlib import Path

import pandas as pd
from timing import cpu_seconds, print_ratios, scratch_root

from zipline_statarb.bundles import ingest, simulate_market


def measure(stocks: int, years: int = 20) -> dict[str, float]:
    """CPU seconds for each, with imports and the calendar already loaded."""
    from zipline.data import bundles
    from zipline.data.bundles.csvdir import csvdir_equities

    with scratch_root() as folder:
        prices = folder / "prices"
        _write_csvdir(prices / "daily", stocks, years)
        bundles.register("peer", csvdir_equities(["daily"], str(prices)), calendar_name="XNYS")
        try:
            return {
                "statarb": cpu_seconds(lambda: ingest("ours", prices)),
                "csvdir": cpu_seconds(lambda: bundles.ingest("peer")),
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


if __name__ == "__main__":
    print_ratios(measure)
