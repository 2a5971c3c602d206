"""Whether two bundles hold the same market through a date."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from zipline_statarb.bundles.market import TICK, Bars, total_returns

# Rounding a close moves two returns, each by up to half a tick over the price.
_ROUNDING_DEVIATION = TICK / np.sqrt(6)
_DEVIATIONS_ALLOWED = 4.0
_LEAST_TOLERANCE = 2e-4
_DAYS_AT_ONCE = 64


def fingerprint(bars: Bars) -> dict[str, str]:
    """Three numbers for each stock that has traded: a sketch of its returns, and a tolerance.

    The sketch adds each day's return along a direction in the plane that depends on the date
    alone. Rounding errors mostly cancel, while a changed return moves it by its whole size.
    """
    listed = sorted(np.flatnonzero(~np.isnan(bars.close).all(axis=0)), key=bars.symbols.__getitem__)
    days = bars.sessions.to_numpy("datetime64[D]").astype(np.int64)
    angle = 2 * np.pi * (days * days * 7919 % 104729) / 104729
    returns = total_returns(bars)
    returns[np.isnan(returns)] = 0
    np.log1p(returns, out=returns)
    inverse_squares = np.zeros(len(bars.symbols))
    for closes in np.array_split(bars.close, len(days) // _DAYS_AT_ONCE + 1):
        inverse_squares += np.nansum(1 / closes**2, axis=0)
    noise = _ROUNDING_DEVIATION * np.sqrt(inverse_squares)
    tolerance = _LEAST_TOLERANCE + _DEVIATIONS_ALLOWED * noise
    sketch = np.stack([np.cos(angle) @ returns, np.sin(angle) @ returns, tolerance], axis=1)
    return {
        "symbols": ",".join(bars.symbols[stock] for stock in listed),
        "returns": base64.b64encode(sketch[listed].astype("<f4").tobytes()).decode("ascii"),
    }


def difference(expected: Mapping[str, Any], found: Mapping[str, Any]) -> str | None:
    """How the second fingerprint differs from the first, or None if only by rounding."""
    symbols, others = expected["symbols"].split(","), found["symbols"].split(",")
    if missing := set(symbols) - set(others):
        return f"it lacks {some(sorted(missing))}"
    if added := set(others) - set(symbols):
        return f"it also has {some(sorted(added))}"
    old, new = _sketch(expected), _sketch(found)
    moved = np.hypot(*(old - new)[:, :2].T) > np.hypot(old[:, 2], new[:, 2])
    if moved.any():
        return f"the returns of {some([symbols[i] for i in np.flatnonzero(moved)])} differ"
    return None


def content_hash(
    description: str, arrays: Iterable[NDArray[Any]], tables: Iterable[pd.DataFrame | None]
) -> str:
    """An exact hash of arrays and tables, whose shapes `description` must settle."""
    digest = hashlib.sha256(description.encode())
    for array in arrays:
        digest.update(array.data)
    for table in tables:
        digest.update(repr(None if table is None else (*table.columns, len(table))).encode())
        if table is not None:
            digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return digest.hexdigest()


def some(names: list[str], shown: int = 3) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def _sketch(fingerprint: Mapping[str, Any]) -> NDArray[np.float32]:
    return np.frombuffer(base64.b64decode(fingerprint["returns"]), "<f4").reshape(-1, 3)
