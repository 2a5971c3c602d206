"""Random books, and the method's formulas written plainly on dense arrays."""

from dataclasses import dataclass

import numpy as np

from zipline_statarb.models import Sample
from zipline_statarb.portfolio import BookRules, CrossSections, Objective


@dataclass
class Dense:
    held: np.ndarray
    loadings: np.ndarray
    returns: np.ndarray
    volatility: np.ndarray
    neutral: bool

    @classmethod
    def random(cls, seed, days=40, stocks=14, factors=3, neutral=False, holes=0.1):
        rng = np.random.default_rng(seed)
        held = rng.random((days, stocks)) >= holes
        held[:, : factors + 4] = True
        loadings = rng.normal(0.5, 1, (stocks, factors)) + rng.normal(
            0, 0.05, (days, stocks, factors)
        )
        returns = rng.normal(0, 0.02, held.shape)
        return cls(held, loadings, returns, rng.uniform(0.01, 0.04, held.shape), neutral)

    @property
    def days(self):
        offsets = np.append(0, np.cumsum(self.held.sum(axis=1)))
        stocks = self.held.nonzero()[1].astype(np.int32)
        loadings, volatility = self.loadings[self.held], self.volatility[self.held]
        return CrossSections.build(offsets, stocks, loadings, self.neutral, volatility)

    def objective(self, cost=5e-4, drift=True, **rules):
        returns = self.returns[self.held]
        return Objective(self.days, returns, np.full(len(returns), cost), BookRules(**rules), drift)

    def phi(self, day):
        """I - B (B'B)^-1 B' over the day's universe, and zero outside it."""
        inside = self.held[day]
        b = self.loadings[day, inside]
        b = np.c_[b, np.ones(len(b))] if self.neutral else b
        phi = np.zeros((len(inside), len(inside)))
        phi[np.ix_(inside, inside)] = np.eye(len(b)) - b @ np.linalg.inv(b.T @ b) @ b.T
        return phi

    def weights(self, scores, speed=1.0, volatility_scaling=False, reproject=True):
        weights, state = np.zeros(scores.shape), np.zeros(scores.shape[1])
        for day, score in enumerate(scores):
            again = self.phi(day) if reproject else np.eye(len(score))
            u = self.phi(day) @ score
            if volatility_scaling:
                u = again @ (u / self.volatility[day])
            state = self.held[day] * ((1 - speed) * state + speed * u / np.abs(u).sum())
            u = again @ state if speed < 1 else state
            weights[day] = u / np.abs(u).sum()
        return weights

    def profit(self, weights, drift):
        gross = (weights * self.returns).sum(axis=1)
        before = weights * (1 + self.returns) / (1 + gross[:, None]) if drift else weights
        return gross[1:], np.abs(weights[1:] - before[:-1]).sum(axis=1)


def planted_sample(seed, days, edges, persistence, neutral=True, cost=5e-4, stocks=60):
    """Features that follow AR(1)s; each adds its `edge` times itself to tomorrow's return."""
    rng, rho = np.random.default_rng(seed), np.array(persistence)
    features = rng.normal(size=(days, stocks, len(edges)))
    for day in range(1, days):
        features[day] = rho * features[day - 1] + np.sqrt(1 - rho**2) * features[day]
    dense = Dense.random(seed, days, stocks, neutral=neutral, holes=0)
    dense.loadings[:] = dense.loadings[0]
    dense.returns = features @ np.array(edges) + rng.normal(0, 0.015, (days, stocks))
    return Sample(features[dense.held].astype(np.float32), dense.objective(cost))
