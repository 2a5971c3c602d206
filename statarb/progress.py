"""Progress on standard error: a bar in a terminal, and a line for each slow step."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

_WORTH_A_LINE_SECONDS = 2.0
# A log has no bar, so a step that is still going after this long says so.
_LONGEST_SILENCE_SECONDS = 30.0
_shown: ContextVar[bool] = ContextVar("progress_shown", default=False)


@contextmanager
def show_progress(shown: bool = True) -> Iterator[None]:
    """Show progress inside the block. The library is silent outside one."""
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, reporting how far the loop has come."""
    if not _shown.get():
        yield from items
        return
    started = time.monotonic()
    # Inner loops stay quiet, so that one step is one bar.
    with show_progress(False):
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import track as bar

            yield from bar(items, description, total, console=Console(stderr=True), transient=True)
        else:
            reminder = threading.Timer(_LONGEST_SILENCE_SECONDS, _say, [f"{description} ..."])
            reminder.daemon = True
            reminder.start()
            try:
                yield from items
            finally:
                reminder.cancel()
    if (seconds := time.monotonic() - started) >= _WORTH_A_LINE_SECONDS:
        _say(f"{description}: {seconds:.1f} s")


@contextmanager
def step(description: str) -> Iterator[None]:
    """Report on a block that has no loop to count."""
    for _ in track([None], description):
        yield


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
