"""Import zipline in half the usual time, for a command that owns its process."""

import gc
import importlib
import sys
from typing import Any

from zipline_statarb.collector import collector_paused

# Zipline's own imports load these if they are installed, for features that no command uses.
_UNUSED_EXTRAS = ("dask", "yfinance", "IPython", "ipywidgets")


def preload_zipline(*then: str) -> None:
    """Import zipline and `then`, and leave what they hold out of every later garbage collection."""
    if "zipline" in sys.modules:
        return
    # None in `sys.modules` makes a package look absent.
    hidden: dict[str, Any] = {name: None for name in _UNUSED_EXTRAS if name not in sys.modules}
    with collector_paused():
        sys.modules.update(hidden)
        try:
            importlib.import_module("zipline")
        finally:
            for name in hidden:
                del sys.modules[name]
        for module in then:
            importlib.import_module(module)
        gc.freeze()
