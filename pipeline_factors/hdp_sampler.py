"""Blocked Gibbs sweeps of the weak-limit sticky HDP-HMM, with an AR(1) in each state.

The model is Fox, Sudderth, Jordan and Willsky's, truncated to L states:

    top-level weights   β ~ Dirichlet(γ / L, ..., γ / L)
    transitions         P_j ~ Dirichlet(α β + κ e_j), and a run's first state ~ Dirichlet(α β)
    emissions           (intercept, ar, variance) ~ normal-inverse-gamma

The concentrations α, γ and κ are fixed at our own choices; β is learned. Data is in the pool's
units, where a typical residual is 1, and the emission prior weighs about one observation.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zipline_statarb.arrays import Floats, Indices, kernel
from zipline_statarb.pipeline_factors.regime_filter import sample_paths, tally_paths
from zipline_statarb.pipeline_factors.regime_pool import SMALLEST_VARIANCE

TOP_CONCENTRATION = 2.0  # γ
ROW_CONCENTRATION = 5.0  # α
STICKINESS = 45.0  # κ: before any data, a state lasts about ten days
_VARIANCE_SHAPE = 1.5
_SMALLEST_GAMMA = 1e-12  # a gamma draw of tiny shape underflows to zero


class Parameters(NamedTuple):
    """One value of the model, in the order that the compiled passes take it."""

    start: Floats
    transition: Floats
    intercept: Floats
    ar: Floats
    variance: Floats


@dataclass(frozen=True)
class Tally:
    """All that the parameters' posterior needs to know, given the state paths."""

    starts: Floats  # (states,) runs that begin in each state
    moves: Floats  # (states, states)
    sums: Floats  # (states, 3, 3) of z z' for z = (1, lag, residual)
    weights: Floats  # (states,) β

    @classmethod
    def of(cls, runs: Floats, paths: Indices, weights: Floats) -> Tally:
        starts = np.bincount(paths[0], minlength=weights.size).astype(np.float64)
        moves, sums = tally_paths(runs, paths, weights.size)
        return cls(starts, moves, sums, weights)

    @property
    def days(self) -> Floats:
        """The observations that each state holds."""
        return self.sums[:, 0, 0]

    def merged(self, kept: int, dropped: int) -> Tally:
        """The tally of the same paths with state `dropped` relabelled as `kept`."""
        relabel = np.eye(self.weights.size)
        relabel[kept, dropped] = 1.0
        relabel = np.delete(relabel, dropped, axis=0)
        return Tally(
            relabel @ self.starts,
            relabel @ self.moves @ relabel.T,
            np.einsum("jk,kab->jab", relabel, self.sums),
            relabel @ self.weights,
        )

    def posterior_mean(self) -> Parameters:
        rows = _normalised(self._dirichlet_rows())
        coefficients, _, shape, rate = self._regressions()
        variance = np.maximum(rate / (shape - 1.0), SMALLEST_VARIANCE)
        intercept, ar = coefficients.T.copy()
        return Parameters(rows[-1], rows[:-1], intercept, ar, variance)

    def posterior_draw(self, rng: np.random.Generator) -> Parameters:
        rows = _dirichlet(self._dirichlet_rows(), rng)
        coefficients, covariance, shape, rate = self._regressions()
        variance = np.maximum(rate / rng.standard_gamma(shape), SMALLEST_VARIANCE)
        noise = np.linalg.cholesky(covariance) @ rng.standard_normal((shape.size, 2, 1))
        intercept, ar = (coefficients + np.sqrt(variance)[:, None] * noise[..., 0]).T.copy()
        return Parameters(rows[-1], rows[:-1], intercept, ar, variance)

    def with_drawn_weights(self, truncation: int, rng: np.random.Generator) -> Tally:
        """Redraw β given the paths, through the Chinese restaurant franchise's table counts."""
        tables = count_tables(self._counts(), self._prior_rows(), rng)
        # A table on the diagonal may owe its dish to stickiness, and then says nothing about β.
        sticky_share = STICKINESS / (STICKINESS + ROW_CONCENTRATION * self.weights)
        informative = tables.sum(axis=0) - rng.binomial(np.diag(tables), sticky_share)
        weights = _dirichlet(TOP_CONCENTRATION / truncation + informative, rng)
        return Tally(self.starts, self.moves, self.sums, weights)

    def _counts(self) -> Floats:
        return np.vstack([self.moves, self.starts])

    def _prior_rows(self) -> Floats:
        states = self.weights.size
        return ROW_CONCENTRATION * self.weights + STICKINESS * np.eye(states + 1, states)

    def _dirichlet_rows(self) -> Floats:
        return self._prior_rows() + self._counts()

    def _regressions(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Coefficients, their covariance per unit of variance, and the variance's shape, rate."""
        sums = self.sums + np.eye(3)
        covariance = np.linalg.inv(sums[:, :2, :2]).astype(np.float64)
        coefficients = np.einsum("kab,kb->ka", covariance, sums[:, :2, 2])
        squared_errors = sums[:, 2, 2] - (coefficients * sums[:, :2, 2]).sum(axis=1)
        return coefficients, covariance, _VARIANCE_SHAPE + self.days / 2, squared_errors / 2


def sweep(
    runs: Floats, tally: Tally, sweeps: int, truncation: int, rng: np.random.Generator
) -> Tally:
    """Draw parameters, paths and β in turn; return the mean tally of the later half of sweeps."""
    tallies = []
    for _ in range(sweeps):
        paths = sample_paths(runs, *tally.posterior_draw(rng), rng.random(runs.shape))
        tally = Tally.of(runs, paths, tally.weights).with_drawn_weights(truncation, rng)
        tallies.append((tally.starts, tally.moves, tally.sums, tally.weights))
    return Tally(*(np.mean(part, axis=0) for part in zip(*tallies[sweeps // 2 :], strict=True)))


def count_tables(customers: Floats, concentration: Floats, rng: np.random.Generator) -> Indices:
    """Tables in each restaurant, where customer i opens one with probability c / (c + i)."""
    tables = np.zeros(customers.shape, dtype=np.int64)
    _seat(
        customers.ravel(), concentration.ravel(), rng.random(int(customers.sum())), tables.ravel()
    )
    return tables


@kernel
def _seat(customers: Floats, concentration: Floats, uniforms: Floats, tables: Indices) -> None:
    used = 0
    for cell in range(customers.size):
        for seated in range(int(customers[cell])):
            tables[cell] += uniforms[used] * (concentration[cell] + seated) < concentration[cell]
            used += 1


def _dirichlet(rows: Floats, rng: np.random.Generator) -> Floats:
    return _normalised(np.maximum(rng.standard_gamma(rows), _SMALLEST_GAMMA))


def _normalised(rows: Floats) -> Floats:
    return rows / rows.sum(axis=-1, keepdims=True)
