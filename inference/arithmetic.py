"""Arithmetic that stays exact for flat series and far into a tail."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]

_ROUNDING = 1e-12


def volatility(values: Array, axis: int, ddof: int = 0) -> Array:
    """The standard deviation, with the rounding noise of a constant series set to zero."""
    deviation = values.std(axis=axis, ddof=ddof)
    return np.where(deviation > _ROUNDING * np.abs(values.mean(axis=axis)), deviation, 0.0)


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Array:
    """numerator / denominator, and 0 where the denominator is not positive."""
    top, bottom = np.broadcast_arrays(numerator, denominator)
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)


def normal_tail(statistic: float) -> float:
    """P(Z > statistic) for a standard normal Z, accurate far into the tail."""
    return 0.5 * math.erfc(statistic / math.sqrt(2.0))
