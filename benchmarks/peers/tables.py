"""A run of days as dense arrays."""

from dataclasses import dataclass

import numpy as np

COST = 5e-4


@dataclass(frozen=True)
class Tables:
    held: np.ndarray  # (days, stocks)
    features: np.ndarray  # (stock-days held, features)
    basis: np.ndarray  # (days, stocks, factors), orthonormal each day and zero where not held
    returns: np.ndarray  # (days, stocks)

    def __getitem__(self, days: slice) -> "Tables":
        first = self.held[: days.start or 0].sum()
        rows = slice(first, first + self.held[days].sum())
        return Tables(self.held[days], self.features[rows], self.basis[days], self.returns[days])

    def spread(self, rows: np.ndarray) -> np.ndarray:
        dense = np.zeros((*self.held.shape, *rows.shape[1:]), rows.dtype)
        dense[self.held] = rows
        return dense
