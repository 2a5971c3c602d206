"""The projection off the factors, held as an orthonormal basis and never as an N x N matrix."""

import numpy as np

from zipline_statarb.arrays import Floats, inner, kernel

_COLLINEAR = 1e-6


@kernel
def orthonormal_basis(loadings: Floats, members: int, dollar_neutral: bool) -> Floats:
    """Turn (stocks, factors) loadings into (directions, stocks), by Gram-Schmidt.

    The directions are orthonormal over the first `members` stocks; the others get the same
    combinations of their own loadings. A direction that adds nothing is zero.
    """
    stocks, factors = loadings.shape
    basis = np.ones((factors + dollar_neutral, stocks))
    for stock in range(stocks):
        for factor in range(factors):
            basis[factor, stock] = loadings[stock, factor]
    for index in range(len(basis)):
        direction = basis[index]
        length_before = np.sqrt(inner(direction[:members], direction))
        # By index: iterating over rows hides that they are contiguous, and nothing vectorises.
        for before in range(index):
            earlier = basis[before]
            overlap = inner(direction[:members], earlier)
            for stock in range(stocks):
                direction[stock] -= overlap * earlier[stock]
        length = np.sqrt(inner(direction[:members], direction))
        scale = 1.0 / length if length > _COLLINEAR * length_before else 0.0
        for stock in range(stocks):
            direction[stock] *= scale
    return basis
