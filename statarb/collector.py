"""Spare Python's cycle collector its searches of objects that are all still in use."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click


@contextmanager
def collector_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def heavy_imports() -> Iterator[None]:
    """Import zipline and the like in about two thirds of the time.

    Where a command owns the process, what was imported is also left out of every later search,
    the one at exit included.
    """
    known = len(sys.modules)
    with collector_paused():
        yield
        if len(sys.modules) > known and click.get_current_context(silent=True):
            gc.freeze()
