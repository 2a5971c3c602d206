"""The feed-forward network, and the linear model as the network without hidden layers."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from zipline_statarb.arrays import Floats, Indices
from zipline_statarb.errors import StatarbError
from zipline_statarb.models.base import Explanation, Model, Sample, load_arrays, save_arrays
from zipline_statarb.models.network_kernels import network_credit, network_scores
from zipline_statarb.models.settings import ModelSettings


def as_rows(features: Floats, count: int) -> Floats:
    """Features as the kernels take them. The kernels do not check bounds, so this does."""
    rows = np.require(features, np.float32, ["C", "W"])
    if rows.ndim != 2 or rows.shape[1] != count:
        raise StatarbError(f"The model takes (rows, {count}) features, and was given {rows.shape}.")
    return rows


@dataclass(frozen=True, eq=False)
class FFN(Model):
    """A ReLU network trained on net Sharpe. See `network_kernels` for the layout."""

    parameters: Floats
    sizes: Indices
    speed: float | None = None

    def __post_init__(self) -> None:
        needed = int(((self.sizes[:-1] + 1) * self.sizes[1:]).sum())
        if self.parameters.shape != (needed,) or self.sizes[-1] != 1 or self.sizes.min() < 1:
            raise StatarbError("The network's parameters do not fit its layers: train it again.")

    @classmethod
    def fit(cls, training: Sample, validation: Sample, settings: ModelSettings, seed: int) -> Self:
        from zipline_statarb.models.network_training import train_network

        sizes = np.array([training.features.shape[1], *settings.hidden, 1])
        parameters, speed = train_network(sizes, training, validation, settings, seed)
        return cls(parameters, sizes, speed)

    def score(self, features: Floats) -> Floats:
        return network_scores(self.parameters, self.sizes, as_rows(features, self.sizes[0]))

    def explain(self, features: Floats) -> Explanation:
        base = float(self.score(np.zeros((1, self.sizes[0])))[0])
        return Explanation(self._credit(features, secants=True), base)

    def multiplier_slopes(self, features: Floats) -> Floats:
        return self._credit(features, secants=False)

    def _credit(self, features: Floats, secants: bool) -> Floats:
        rows = as_rows(features, self.sizes[0])
        credit = np.empty_like(rows)
        network_credit(self.parameters, self.sizes, rows, secants, credit)
        return credit

    def save(self, path: Path) -> None:
        save_arrays(path, parameters=self.parameters, sizes=self.sizes, speed=self.speed)

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = load_arrays(path)
        speed = stored["speed"].item() if "speed" in stored else None
        return cls(stored["parameters"], stored["sizes"], speed)


class Linear(FFN):
    """An intercept and a coefficient for each feature, trained on net Sharpe."""

    @classmethod
    def fit(cls, training: Sample, validation: Sample, settings: ModelSettings, seed: int) -> Self:
        # With so few parameters it needs longer steps to get as far in as many epochs.
        changes = {"hidden": (), "learning_rate": 5 * settings.learning_rate}
        return super().fit(training, validation, settings.model_copy(update=changes), seed)
