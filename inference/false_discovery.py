"""Control of the share of discoveries that are false."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from zipline_statarb.errors import StatarbError, unknown
from zipline_statarb.inference.arithmetic import Array

_METHODS = ("by", "bh")


def false_discovery_rates(p_values: ArrayLike, method: Literal["by", "bh"] = "by") -> Array:
    """Adjusted p-values in the same shape: of those at or under q, at most q are expected false.

    "by" (Benjamini-Yekutieli) holds under any dependence. "bh" (Benjamini-Hochberg) finds more,
    but needs tests that are independent or positively dependent, which attributions that must
    sum to a total are not. NaN marks a test that was not made: it is not counted, and stays NaN.
    """
    from scipy.stats import false_discovery_control

    if method not in _METHODS:
        raise unknown("false discovery method", method, _METHODS)
    adjusted = np.array(p_values, dtype=np.float64)
    if ((adjusted < 0) | (adjusted > 1)).any():
        raise StatarbError("Some p-values are outside 0 to 1: pass fractions, not percent.")
    tested = ~np.isnan(adjusted)
    adjusted[tested] = false_discovery_control(adjusted[tested], method=method)
    return adjusted
