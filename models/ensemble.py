"""Several fits as one model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from zipline_statarb.arrays import Floats
from zipline_statarb.models.base import Explanation, Model, Sample
from zipline_statarb.portfolio.book import remove_factors


@dataclass(frozen=True, eq=False)
class Member:
    """A fit, and the mean |Φs|₁ of its scores over its training days."""

    model: Model
    size: float

    @classmethod
    def sized(cls, model: Model, training: Sample) -> Member:
        projected = remove_factors(model.score(training.features), training.objective.days)
        return cls(model, float(np.abs(projected).sum() / len(training)) or 1.0)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The weighted mean of its members' scores, each first divided by its size."""

    members: tuple[Member, ...]
    shares: tuple[float, ...]

    @classmethod
    def of(cls, members: list[Member]) -> Ensemble:
        return cls(tuple(members), (1 / len(members),) * len(members))

    def blended(self, other: Ensemble, share: float) -> Ensemble:
        """This ensemble with `share` of its weight handed to another."""
        kept, given = np.multiply(self.shares, 1 - share), np.multiply(other.shares, share)
        return Ensemble(self.members + other.members, (*kept.tolist(), *given.tolist()))

    @property
    def speed(self) -> float | None:
        """The mean of the speeds that the members learned, if they did."""
        speeds = [member.model.speed for member in self.members]
        return None if None in speeds else float(np.dot(np.array(speeds, float), self.shares))

    def _terms(self) -> list[tuple[Model, float]]:
        pairs = zip(self.members, self.shares, strict=True)
        return [(member.model, share / member.size) for member, share in pairs if share]

    def score(self, features: Floats) -> Floats:
        scores = np.zeros(len(features))
        for model, weight in self._terms():
            scores += weight * model.score(features)
        return scores

    def multiplier_slopes(self, features: Floats) -> Floats:
        slopes = [weight * model.multiplier_slopes(features) for model, weight in self._terms()]
        return np.sum(slopes, axis=0)

    def explain(self, features: Floats) -> Explanation:
        values, base = np.zeros(features.shape, np.float32), np.zeros(len(features))
        for model, weight in self._terms():
            part = model.explain(features)
            values += np.float32(weight) * part.values
            base += weight * part.base
        return Explanation(values, base)
