"""Tables, notes and JSON on standard output."""

from __future__ import annotations

import json
import shlex
import shutil
import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import pandas as pd

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def print_table(frame: pd.DataFrame, title: str, formats: Mapping[str, str] | None = None) -> None:
    """Print the columns aligned. `formats` maps a column to a format spec; floats get `.2f`."""
    import pandas as pd

    columns = []
    for name, values in frame.items():
        spec = (formats or {}).get(str(name), ".2f" if values.dtype.kind == "f" else "")
        cells = [str(name), *("-" if pd.isna(value) else format(value, spec) for value in values)]
        width = max(map(len, cells))
        align = str.rjust if values.dtype.kind in "fiu" else str.ljust
        columns.append([align(cell, width) for cell in cells])
    click.secho(f"\n{title}", bold=True)
    for row in zip(*columns, strict=True):
        click.echo(("  " + "  ".join(row)).rstrip())


def print_note(text: str) -> None:
    width = min(shutil.get_terminal_size().columns, 100)
    indent = "  " if text.startswith("- ") else ""
    whole_words: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
    click.echo(textwrap.fill(text, width, subsequent_indent=indent, **whole_words))


def print_next(command: str) -> None:
    """Suggest a command, with the extensions that this one was given."""
    extensions = click.get_current_context().find_root().params.get("extensions", ())
    if command.startswith("statarb "):
        flags = [word for extension in extensions for word in ("-e", extension)]
        command = shlex.join(["statarb", *flags]) + command.removeprefix("statarb")
    click.echo(f"\nNext: {command}")


def print_json(content: Mapping[str, Any]) -> None:
    """Print one JSON object, with each DataFrame as a list of rows."""

    def plain(value: Any) -> Any:
        if hasattr(value, "to_json"):
            text = value.to_json(orient="records", date_format="iso", double_precision=15)
            return json.loads(text)
        return value.item() if hasattr(value, "item") else str(value)

    click.echo(json.dumps(content, default=plain, indent=1))
