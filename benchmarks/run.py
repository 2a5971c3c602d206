"""Time every stage beside its peer, then its growth with size, then whole jobs."""

import argparse
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import commands
from timing import Cost, elsewhere, in_library, scratch_root

YEARS = 7
# The stock-days that a slow peer gets through in under a minute, and the fewest and most days.
SIZES = {
    "ingest": (math.inf, 0, 252 * YEARS),
    "features": (88_200, 42, 252),
    "network": (math.inf, 0, 1008),
    "boosting": (math.inf, 0, 1260),
    "attribution": (22_050, 21, 252),
    "execution": (88_200, 25, 252),
}
PARTS = ("stages", "commands", "growth", "jobs")
USUAL_GAPS, MANY_GAPS = 0.0005, 0.01


def days_for(stage: str, stocks: int) -> int:
    stock_days, fewest, most = SIZES[stage]
    return round(min(max(stock_days / stocks, fewest), most))


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def stages(names: Iterable[str], stocks: int) -> Iterator[tuple[str, Cost, Cost]]:
    for stage in names:
        days = days_for(stage, stocks)
        ours, found = in_library(f"stages.{stage}.ours", days)
        peer, expected = in_library(f"stages.{stage}.peer", days)
        pairs = zip(found or [], expected or [], strict=True)
        if not all(math.isclose(*pair, rel_tol=0.01, abs_tol=0.01) for pair in pairs):
            raise SystemExit(f"{stage}: we found {found}, and the peer {expected}")
        yield stage, ours, peer


def beside_peers(chosen: argparse.Namespace) -> None:
    markets: dict[str, tuple[Any, ...]] = {
        f"{stocks:,}": ("markets.simulated", stocks, YEARS, USUAL_GAPS) for stocks in chosen.stocks
    }
    if chosen.gaps:
        markets["350, many gaps"] = "markets.simulated", 350, YEARS, MANY_GAPS
    if chosen.real:
        markets[chosen.real[0].name] = "markets.real", *chosen.real
    heading("market", "stage", "ours", "peer", "ratio")
    for label, making in markets.items():
        with scratch_root() as root:
            stocks = elsewhere(*making)
            spans = days_for("ingest", stocks), days_for("execution", stocks)
            parts = {
                "stages": stages(chosen.stages, stocks),
                "commands": commands.beside_peers(root, *spans),
            }
            for part in filter(parts.__contains__, chosen.only):
                for name, ours, peer in parts[part]:
                    row(label, name, ours, peer, f"{peer.seconds / ours.seconds:,.2f}x")


def growth(names: list[str], stocks: int = 350, days: int = 504) -> None:
    seconds = {}
    for size, spans in (stocks, (days, 10 * days)), (10 * stocks, (days,)):
        with scratch_root():
            elsewhere("markets.simulated", size, max(spans) / 252 + 2, USUAL_GAPS)
            for stage in names:
                for span in spans:
                    cost, _ = in_library(f"stages.{stage}.ours", span, fewest_repeats=3)
                    seconds[stage, size, span] = cost.seconds
    heading("stage", f"{stocks} stocks, {days} days", "ten times the stocks", "the days")
    for stage in names:
        usual = seconds[stage, stocks, days]
        larger = seconds[stage, 10 * stocks, days], seconds[stage, stocks, 10 * days]
        row(stage, f"{usual:.3g} s", *(f"{taken / usual:.1f}x" for taken in larger))


def jobs(sizes: Iterable[int], years: float = 25) -> None:
    heading("stocks", "command", "cost")
    for stocks in sizes:
        with scratch_root() as root:
            for name, cost in commands.whole_job(root, stocks, years):
                row(f"{stocks:,}", name, cost)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--stages", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--stocks", type=int, nargs="*", default=[50, 350, 3500])
    parser.add_argument("--gaps", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--real", type=Path, nargs=2, metavar=("PRICES", "FACTORS"))
    chosen = parser.parse_args()
    if {"stages", "commands"} & set(chosen.only):
        beside_peers(chosen)
    if "growth" in chosen.only:
        growth(chosen.stages)
    if "jobs" in chosen.only:
        jobs(chosen.stocks)
