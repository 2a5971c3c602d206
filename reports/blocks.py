"""What a tear sheet is made of. All text in a block is plain, and is escaped where it is shown."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from zipline_statarb.evaluation.significance import LEVEL, p_figure

# A plotly figure as plain data, which is many times quicker to build than plotly's own objects.
Spec = dict[str, Any]
# A table's columns: for each name in its frame, a heading and a format for `cell`.
Columns = Mapping[str, tuple[str, str]]

# Formats for p-values. One that allows for no other trials is never marked as passing.
P_VALUE, P_ALONE = "p", "p alone"


@dataclass(frozen=True, eq=False)
class Chart:
    name: str
    title: str
    caption: str
    spec: Spec
    wide: bool = False


@dataclass(frozen=True, eq=False)
class Table:
    """The page shows those of `columns` that `frame` has. Its CSV has the whole frame."""

    name: str
    title: str
    caption: str
    frame: pd.DataFrame
    columns: Columns
    wide: bool = False
    # A format for each row, in a table whose rows are different kinds of figure.
    row_formats: Sequence[str] = ()

    @property
    def shown(self) -> Columns:
        return {name: column for name, column in self.columns.items() if name in self.frame}

    def rows(self) -> Iterator[list[tuple[str, str]]]:
        """Each cell's text and its class: "text", "passes" for a small p-value, or nothing."""
        specs = [spec for _, spec in self.shown.values()]
        for row, values in enumerate(self.frame[list(self.shown)].itertuples(index=False)):
            own = self.row_formats[row] if self.row_formats else None
            yield [
                (cell(value, spec and (own or spec)), _cell_class(value, spec))
                for value, spec in zip(values, specs, strict=True)
            ]


@dataclass(frozen=True)
class Note:
    """Why something is missing, and the command that supplies it."""

    text: str
    command: str = ""


@dataclass(frozen=True)
class Facts:
    title: str
    values: Mapping[str, str]
    commands: Sequence[str] = ()


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    detail: str


@dataclass(frozen=True, eq=False)
class Summary:
    """The first screen."""

    subject: str
    answer: str
    # "good", "doubtful" or "bad".
    tone: str
    tiles: Sequence[Tile]
    verdict_title: str
    verdict: Sequence[str]
    gap: Note | None
    caveats: Sequence[str]
    rivals: Chart
    glance: Chart


Block = Chart | Table | Note | Facts | Summary


def cell(value: Any, spec: str = "") -> str:
    """`value` in a format of Python's, or as a `P_VALUE`. A dash stands for a missing one."""
    if pd.isna(value):
        return "–"
    if not spec or isinstance(value, str):
        return str(value)
    if spec in (P_VALUE, P_ALONE):
        return p_figure(value)
    if isinstance(value, pd.Timestamp):
        return format(value, spec)
    # A figure that rounds to nothing has no sign.
    signless = f"+z{spec[1:]}" if spec.startswith("+") else f"z{spec}"
    return format(float(value), signless).replace("-", "−")


def _cell_class(value: Any, spec: str) -> str:
    if spec == P_VALUE and pd.notna(value) and value <= LEVEL:
        return "passes"
    return "" if spec else "text"


def amount(value: float) -> str:
    """A round sum of money, such as 10M, in whatever currency the bundle has."""
    for size, letter in (1e9, "B"), (1e6, "M"), (1e3, "K"):
        if abs(value) >= size:
            return f"{value / size:.4g}{letter}"
    return f"{value:.4g}"
