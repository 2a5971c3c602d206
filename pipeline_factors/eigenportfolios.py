"""Factors found in the returns themselves, after Avellaneda and Lee (2010)."""

import numpy as np
from scipy.linalg import eigh

from zipline_statarb.arrays import Floats, Indices, kernel

STOCKS_FOR_EACH_COMPONENT = 5


@kernel
def _standardised_histories(returns: Floats, members: Indices) -> tuple[Floats, Floats]:
    """Z-scores and standard deviations of the members with a whole, moving history."""
    days = len(returns)
    scores, spreads = np.empty((len(members), days)), np.empty(len(members))
    kept = 0
    for stock in members:
        history = scores[kept]
        history[:] = returns[:, stock]
        history -= history.sum() / days
        spreads[kept] = np.sqrt(np.dot(history, history) / days)
        if spreads[kept] > 1e-12:
            history /= spreads[kept]
            kept += 1
    return scores[:kept], spreads[:kept]


def eigenportfolio_returns(returns: Floats, members: Indices, most: int) -> Floats:
    """Returns, (days, components), of the members' leading eigenportfolios, less their means.

    An eigenportfolio holds each stock by its entry in an eigenvector of the correlation matrix,
    over its volatility. It is scaled to a gross exposure of one and signed to be net long.
    """
    scores, spreads = _standardised_histories(returns, members)
    stocks, days = scores.shape
    count = min(most, stocks // STOCKS_FOR_EACH_COMPONENT, days - 1)
    if count == 0:
        return np.empty((days, 0))
    # Z Z' and Z' Z have the same leading eigenvalues, so decompose whichever is smaller.
    gram = scores @ scores.T if stocks < days else scores.T @ scores
    leading = (len(gram) - count, len(gram) - 1)
    vectors = eigh(gram, subset_by_index=leading, check_finite=False, driver="evx")[1][:, ::-1]
    if stocks >= days:
        vectors = scores @ vectors
    holdings = vectors / spreads[:, None]
    scale = np.copysign(np.abs(holdings).sum(axis=0), holdings.sum(axis=0))
    return scores.T @ (vectors / scale)
