"""LAPACK's partial eigendecomposition. `scipy.linalg.eigh` would hold the GIL, and so one core."""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

from zipline_statarb.arrays import Floats


def leading_eigenvectors(symmetric: Floats, count: int) -> Floats:
    """As columns, that of the largest eigenvalue first."""
    size = len(symmetric)
    values, vectors, status = np.empty(size), np.empty((count, size)), np.zeros(1, np.intc)
    n, lowest, work = (np.array(x, np.intc) for x in (size, size - count + 1, 64 * size))
    options, zero = [np.array(flag) for flag in (b"V", b"I", b"L")], np.zeros(1)
    found, failed, scratch = (np.empty(5 * size, np.intc) for _ in range(3))
    arguments = [
        *(*options, n, np.array(symmetric, np.float64, order="C"), n),
        *(zero, zero, lowest, n, zero, found, values, vectors, n),
        *(np.empty(work), work, scratch, failed, status),
    ]
    address = get_cython_function_address("scipy.linalg.cython_lapack", "dsyevx")
    dsyevx = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arguments))(address)
    dsyevx(*(argument.ctypes.data for argument in arguments))
    if status[0]:
        raise np.linalg.LinAlgError(f"dsyevx failed with status {status[0]}")
    return vectors[::-1].T
