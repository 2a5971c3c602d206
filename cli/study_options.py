"""The options that choose a study's settings, and how its summary is shown."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from zipline_statarb.cli.printing import print_note, print_table

if TYPE_CHECKING:
    from zipline_statarb.study.study import Study

_OPTIONS = (
    click.option("-b", "--bundle", required=True, help="A bundle made by `statarb ingest`."),
    click.option("--preset", metavar="NAME", help="default, paper or review."),
    click.option("-c", "--config", type=Path, metavar="FILE", help="Settings as TOML."),
    click.option(
        "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="One setting. Repeatable."
    ),
    click.option("--start", metavar="DATE", help="The first traded day."),
    click.option("--end", metavar="DATE", help="The last traded day."),
    click.option("--scheduler", metavar="ADDRESS", help="Train on this Dask cluster."),
)
_COLUMNS = {
    "arm": "arm",
    "gross_sharpe": "gross Sharpe",
    "net_sharpe": "net Sharpe",
    "net_sharpe_se": "± s.e.",
    "turnover": "turnover",
    "net_mean": "net mean",
    "net_volatility": "volatility",
    "constant_correlation": "corr. with constant score",
}
_PERCENT = dict.fromkeys(("turnover", "net mean", "volatility"), ".1%")


def settings_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def typed_changes(
    assignments: tuple[str, ...], start: str | None, end: str | None
) -> dict[str, Any]:
    from zipline_statarb.study.settings import parse_assignments

    dates = {name: date for name, date in (("start", start), ("end", end)) if date}
    return parse_assignments(assignments) | dates


def print_summary(study: Study) -> None:
    first, last = study.returns().index[[0, -1]]
    table = study.summary[list(_COLUMNS)].rename(columns=_COLUMNS).dropna(axis=1, how="all")
    title = f"Out of sample, {first:%Y-%m-%d} to {last:%Y-%m-%d}, at {study.settings.cost_bps:g}bp"
    print_table(table, title, _PERCENT)
    click.echo()
    for caveat in study.caveats:
        print_note(caveat)
