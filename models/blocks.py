"""Blocks of rows, held as (columns of the table, rows), and their matrix products.

On layers this narrow BLAS spends longer packing than multiplying. Each product here keeps a tile of
eight sums in registers, and a tile that overhangs the last row repeats that row.
"""

import numpy as np

from zipline_statarb.arrays import Floats, kernel
from zipline_statarb.models.lanes import LANES, add_product, load, repeated, store

_CACHE_LINE = 64


@kernel
def aligned_zeros(rows: int, columns: int) -> Floats:
    """A load that straddles two cache lines costs as much as two."""
    spare = np.zeros(rows * columns + _CACHE_LINE // 4, np.float32)
    first = (_CACHE_LINE - np.int64(spare.ctypes.data) % _CACHE_LINE) // 4
    return spare[first : first + rows * columns].reshape(rows, columns)


@kernel
def read_block(rows: Floats, first: int, block: Floats) -> int:
    """Transpose rows from `first` into the block, and say how many there were."""
    some = rows[first : first + block.shape[1]]
    for row in range(len(some)):
        for feature in range(len(block)):
            block[feature, row] = some[row, feature]
    return len(some)


@kernel
def multiply(weights: Floats, inputs: Floats, out: Floats) -> None:
    """`out = weights @ inputs`, for a number of columns that 2 * LANES divides."""
    last = len(out) - 1
    for a in range(0, len(out), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for column in range(0, out.shape[1], 2 * LANES):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = repeated(0.0)
            for term in range(len(inputs)):
                x0, x1 = load(inputs, term, column), load(inputs, term, column + LANES)
                weight = repeated(weights[a, term])
                a0, a1 = add_product(a0, weight, x0), add_product(a1, weight, x1)
                weight = repeated(weights[b, term])
                b0, b1 = add_product(b0, weight, x0), add_product(b1, weight, x1)
                weight = repeated(weights[c, term])
                c0, c1 = add_product(c0, weight, x0), add_product(c1, weight, x1)
                weight = repeated(weights[d, term])
                d0, d1 = add_product(d0, weight, x0), add_product(d1, weight, x1)
            for row, first, second in (a, a0, a1), (b, b0, b1), (c, c0, c1), (d, d0, d1):
                store(out, row, column, first)
                store(out, row, column + LANES, second)


@kernel
def add_outer(left: Floats, right: Floats, sums: Floats) -> None:
    """Add `left @ right.T` to `sums`, where each entry is spread over LANES columns."""
    last = len(right) - 1
    for upper in range(0, len(left), 2):
        lower = min(upper + 1, len(left) - 1)
        for a in range(0, len(right), 4):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            a0, a1 = load(sums, upper, a * LANES), load(sums, lower, a * LANES)
            b0, b1 = load(sums, upper, b * LANES), load(sums, lower, b * LANES)
            c0, c1 = load(sums, upper, c * LANES), load(sums, lower, c * LANES)
            d0, d1 = load(sums, upper, d * LANES), load(sums, lower, d * LANES)
            for column in range(0, left.shape[1], LANES):
                x0, x1 = load(left, upper, column), load(left, lower, column)
                other = load(right, a, column)
                a0, a1 = add_product(a0, other, x0), add_product(a1, other, x1)
                other = load(right, b, column)
                b0, b1 = add_product(b0, other, x0), add_product(b1, other, x1)
                other = load(right, c, column)
                c0, c1 = add_product(c0, other, x0), add_product(c1, other, x1)
                other = load(right, d, column)
                d0, d1 = add_product(d0, other, x0), add_product(d1, other, x1)
            for row, first, second in (a, a0, a1), (b, b0, b1), (c, c0, c1), (d, d0, d1):
                store(sums, upper, row * LANES, first)
                store(sums, lower, row * LANES, second)
