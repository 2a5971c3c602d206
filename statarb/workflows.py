"""Jobs that span several folders."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zipline_statarb.evaluation.run import Run


def backtest(
    study: Path | str,
    out: Path | str,
    arm: str | None = None,
    start: Any = None,
    end: Any = None,
    **settings: Any,
) -> Run:
    """Trade an arm of a study under zipline, and save the run in `out`.

    `start` and `end` bound the traded days, by default all that the study covers. `settings`
    replace the study's execution settings, as in `commission="ibkr-tiered", capital=1e6`.
    """
    from zipline_statarb.algorithms.launch import launch
    from zipline_statarb.algorithms.request import Request
    from zipline_statarb.evaluation.run import Run

    launch(Request(Path(study), arm, Path(out), settings), start, end)
    return Run.open(out)
