"""`statarb sweep`."""

from pathlib import Path

import click

from zipline_statarb.cli.printing import (
    json_option,
    print_json,
    print_next,
    print_note,
    print_table,
)
from zipline_statarb.cli.study_options import settings_options, typed_changes


@click.command("sweep")
@click.option(
    "--grid",
    "axes",
    multiple=True,
    required=True,
    metavar="KEY=A,B",
    help="A setting and its values, or KEY=[[A,B],[C]] for lists. Repeatable.",
)
@click.option(
    "-o", "--out", "output", type=Path, metavar="FILE.csv", help="Also write the table here."
)
@settings_options
@json_option
def command(
    axes: tuple[str, ...],
    output: Path | None,
    bundle: str,
    preset: str | None,
    config: Path | None,
    assignments: tuple[str, ...],
    start: str | None,
    end: str | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Train every combination on a grid of settings."""
    from zipline_statarb.storage import write_csv
    from zipline_statarb.study.settings import load_settings, parse_grid
    from zipline_statarb.study.sweeps import sweep

    changes, grid = typed_changes(assignments, start, end), parse_grid(axes)
    table = sweep(
        bundle, grid, load_settings(changes.pop("preset", preset), config, **changes), scheduler
    )
    if output:
        write_csv(table, output)
    if as_json:
        print_json({"sweep": table})
        return
    shown = table[[*grid, "arm", "gross_sharpe", "net_sharpe", "net_sharpe_se", "turnover"]]
    print_table(shown, "Out of sample", {"turnover": ".1%"})
    click.echo()
    print_note(
        f"The best of {len(table)} is flattered by the choosing. Each is now in this bundle's "
        "ledger, and `statarb evaluate` corrects for them."
    )
    print_next(f"statarb train -b {bundle} -o STUDY --set KEY=VALUE ...")
