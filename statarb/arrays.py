"""Array types, and the one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with numba. Sums may be reordered so that they vectorise; NaN keeps its meaning."""
    compiled: Function = numba.njit(
        cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy"
    )(function)
    return compiled


@kernel
def inner(left: Floats, right: Floats) -> float:
    """The inner product over the length of `left`. Unlike BLAS, it mixes precisions."""
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total
