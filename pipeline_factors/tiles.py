"""Share a table of stock-days among the cores, in pieces that stay in cache."""

from collections.abc import Callable

from zipline_statarb.parallel import thread_map

_CELLS_IN_A_TILE = 8192
# Fewer tiles are done before threads would have started.
_FEWEST_TO_SHARE = 4


def for_each_tile(function: Callable[[slice], None], length: int, breadth: int) -> None:
    """Call `function` on slices that cover one axis of a table, whose other is `breadth` long."""
    step = max(_CELLS_IN_A_TILE // max(breadth, 1), 1)
    tiles = [slice(first, min(first + step, length)) for first in range(0, length, step)]
    mapper = map if len(tiles) < _FEWEST_TO_SHARE else thread_map
    list(mapper(function, tiles))
