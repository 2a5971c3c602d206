"""Wall time and peak memory of the commands that users type, each from an empty cache."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import scratch_root

from zipline_statarb.bundles import simulate_market, write_vendor_files
from zipline_statarb.bundles.simulation import BENCHMARK

BIN = Path(sys.executable).parent


def timed(*command: object) -> tuple[float, float]:
    """Seconds, and the peak resident gigabytes."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [BIN / str(command[0]), *map(str, command[1:])], stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(log.read())
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return time.perf_counter() - started, kilobytes / 2**20


def _simulated_files(folder: Path, stocks: int, years: float, gap_rate: float) -> list[object]:
    files = write_vendor_files(simulate_market(stocks, years, gap_rate=gap_rate), folder)
    sides = [
        f"--{name}={getattr(files, name)}" for name in ("factors", "members", "splits", "caps")
    ]
    return [files.prices, *sides, f"--benchmark={BENCHMARK}"]


def on_simulated(
    stocks: int, years: float, settings: Sequence[str], gap_rate: float = 0.0005
) -> Iterator[tuple[str, float, float]]:
    # In another process, since a child's peak memory starts from its parent's.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
        files = pool.submit(_simulated_files, Path(folder), stocks, years, gap_rate).result()
        pool.shutdown()
        yield from on_files(files, settings)


def on_files(
    files: Sequence[object], settings: Sequence[str]
) -> Iterator[tuple[str, float, float]]:
    """Each command's name, seconds and gigabytes. `files` are `statarb ingest`'s arguments."""
    import pandas as pd

    with scratch_root() as root:
        study, run = root / "study", root / "run"
        yield "ingest", *timed("statarb", "ingest", "bench", *files)
        yield "train", *timed("statarb", "train", "-b", "bench", "-o", study, *settings)
        days = pd.read_parquet(next(study.glob("data-*/returns.parquet"))).index
        options = ["-e", "zipline_statarb.extension", "-x", f"study={study}", "-x", f"out={run}"]
        algorithm = ["-t", "from zipline_statarb.algorithms.residual_arb import *", "-b", "bench"]
        span = ["-s", days[-252:][0].date(), "-e", days[-1].date(), "--no-benchmark"]
        yield (
            "zipline run, a year",
            *timed("zipline", *options, "run", *algorithm, *span, "-o", os.devnull),
        )
        yield "attribute", *timed("statarb", "attribute", run)
        yield "targets", *timed("statarb", "targets", study)
