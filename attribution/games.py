"""Attributions that re-evaluate Sharpe itself, with no first-order approximation.

Each takes `worth`, a function from one number for each feature to a Sharpe.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations, product

import numpy as np
from scipy.special import comb

from zipline_statarb.arrays import Floats
from zipline_statarb.parallel import thread_map

Worth = Callable[[Floats], float]


def _worths(worth: Worth, points: Floats) -> Floats:
    return np.array(list(thread_map(worth, points)))


def shapley_values(worth: Worth, features: int, coalitions: int = 512, seed: int = 0) -> Floats:
    """Shapley values, where `worth` gets 1 for a present feature and 0 for an absent one.

    They are exact if `coalitions` covers all of them. Otherwise they are the kernel regression's,
    on coalitions drawn with their complements. Either way they sum to worth(all) - worth(none).
    """
    nothing, everything = _worths(worth, np.array([np.zeros(features), np.ones(features)]))
    if features == 1:
        return np.array([everything - nothing])
    if 2**features - 2 <= coalitions:
        present = np.array(list(product((0.0, 1.0), repeat=features)))[1:-1]
        sizes = present.sum(axis=1)
        weights = 1 / (comb(features, sizes) * sizes * (features - sizes))
    else:
        present, weights = _sampled_coalitions(features, coalitions, seed)
    # Solving for all but the last feature keeps the sum exact.
    gains = _worths(worth, present) - nothing - present[:, -1] * (everything - nothing)
    design, root = present[:, :-1] - present[:, -1:], np.sqrt(weights)
    values = np.linalg.lstsq(design * root[:, None], gains * root)[0]
    return np.append(values, everything - nothing - values.sum())


def _sampled_coalitions(features: int, wanted: int, seed: int) -> tuple[Floats, Floats]:
    """`wanted` distinct coalitions or one more, and how often the Shapley kernel drew each."""
    rng, sizes = np.random.default_rng(seed), np.arange(1, features)
    chances = 1 / (sizes * (features - sizes))
    drawn: dict[tuple[bool, ...], int] = {}
    while len(drawn) < wanted:
        present = rng.permutation(features) < rng.choice(sizes, p=chances / chances.sum())
        for coalition in (tuple(present), tuple(~present)):
            drawn[coalition] = drawn.get(coalition, 0) + 1
    return np.array(list(drawn), float), np.array(list(drawn.values()), float)


def path_attribution(worth: Worth, features: int, segments: int = 4) -> Floats:
    """Split worth(1) - worth(0) among the features, along the straight path between.

    Within each segment the features move one at a time, in an order that reverses from segment to
    segment. The steps telescope, so the sum is exact, and trees, which are flat almost everywhere,
    need no special case. As segments shorten this is the integral of the gradient.
    """
    order = np.arange(features)
    movers = np.concatenate([order[:: -1 if segment % 2 else 1] for segment in range(segments)])
    points = np.cumsum(np.vstack([np.zeros(features), np.eye(features)[movers]]), axis=0) / segments
    return np.bincount(movers, np.diff(_worths(worth, points)), features).astype(float)


def interactions(worth: Worth, features: int, step: float = -0.5) -> Floats:
    """What moving two multipliers together, from 1 by `step`, adds to moving each alone.

    The result is symmetric, with each feature's effect alone on its diagonal.
    """
    moves, pairs = step * np.eye(features), list(combinations(range(features), 2))
    points = [np.zeros(features), *moves, *(moves[i] + moves[j] for i, j in pairs)]
    worths = _worths(worth, 1 + np.array(points))
    alone, together = np.split(worths[1:] - worths[0], [features])
    table = np.diag(alone)
    for (i, j), gain in zip(pairs, together, strict=True):
        table[i, j] = table[j, i] = gain - alone[i] - alone[j]
    return table
