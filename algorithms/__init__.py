"""The files that `zipline run -f` takes, and what sets them going."""

from zipline_statarb.lazy import lazy_exports

__getattr__ = lazy_exports(__name__, {"request": "Request open_desk"})
