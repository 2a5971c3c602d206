"""The untrained threshold rule of Avellaneda and Lee (2010)."""

import numpy as np

from zipline_statarb.arrays import Floats, Indices, kernel
from zipline_statarb.portfolio.cross_sections import yesterday

THRESHOLD_RULE = "ou"
OPEN, CLOSE_LONG, CLOSE_SHORT = 1.25, -0.50, 0.75


@kernel
def threshold_positions(s_scores: Floats, back: Indices, initial: Floats) -> Floats:
    """+1, 0 or -1 for each row, from raw s-scores. A NaN, for no mean reversion, closes."""
    positions = np.zeros(len(s_scores))
    for row in range(len(positions)):
        held, s_score = yesterday(positions, back, initial, row), s_scores[row]
        if s_score < (CLOSE_LONG if held > 0 else -OPEN):
            positions[row] = 1.0
        elif s_score > (CLOSE_SHORT if held < 0 else OPEN):
            positions[row] = -1.0
    return positions
