"""Every benchmark: each stage beside its peer, then each command's time and memory.

python benchmarks/run.py [--stocks 50 350 3500] [--only peers|commands] [--prices FOLDER]
"""

import argparse
import importlib
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor

import commands

STAGES = ("ingest", "features", "network", "boosting", "sharpe_attribution", "execution")
# One seed of one model on a rolling window, so that the largest market is done in minutes.
SETTINGS = ("--set=seeds=1", "--set=models=linear", "--set=expanding=false")
SHORT_HISTORY = ("--set=train_years=1", "--set=validation_years=0.5")


def _measure(stage: str, stocks: int) -> dict[str, float]:
    # The plain loop takes over a second a day on thousands of stocks.
    span = {"execution": [min(250, 87_500 // stocks)], "ingest": [min(20, 17_500 // stocks)]}
    return dict(importlib.import_module(stage).measure(stocks, *span.get(stage, [])))


def beside_peers(sizes: Iterable[int]) -> None:
    print("| stage | stocks | ours, CPU s | peer, CPU s | ratio |\n|---|--:|--:|--:|--:|")
    for stage in STAGES:
        for stocks in sizes:
            with ProcessPoolExecutor(1) as fresh:
                ours, peer = fresh.submit(_measure, stage, stocks).result().values()
            print(
                f"| {stage} | {stocks} | {ours:.3f} | {peer:.2f} | {peer / ours:.1f}x |", flush=True
            )


def print_commands(market: str, results: Iterable[tuple[str, float, float]]) -> None:
    cells = [f"{name} {seconds:.1f} s, {memory:.1f} GB" for name, seconds, memory in results]
    print(f"| {market} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stocks", type=int, nargs="*", default=[50, 350, 3500])
    parser.add_argument("--years", type=float, default=25)
    parser.add_argument("--only", choices=["peers", "commands"])
    parser.add_argument("--prices", help="A folder of real prices to time the commands on too.")
    chosen = parser.parse_args()
    if chosen.only != "commands":
        beside_peers(chosen.stocks)
    if chosen.only != "peers":
        for size in chosen.stocks:
            print_commands(f"{size} stocks", commands.on_simulated(size, chosen.years, SETTINGS))
        gappy = commands.on_simulated(350, chosen.years, SETTINGS, gap_rate=0.01)
        print_commands("350 stocks, many gaps", gappy)
        if chosen.prices:
            print_commands(
                chosen.prices, commands.on_files([chosen.prices], SETTINGS + SHORT_HISTORY)
            )
