"""A model of your own: ridge regression on returns, with the penalty chosen by net Sharpe.

statarb -e examples/custom_model.py train -b NAME -o STUDY --set models=ridge --set headline=ridge
statarb -e examples/custom_model.py backtest STUDY -o RUN --arm ridge/stabilised
"""

from pathlib import Path
from typing import Self

import numpy as np

from zipline_statarb.models import (
    Model,
    ModelSettings,
    Sample,
    load_arrays,
    register_model,
    save_arrays,
)

PENALTIES = (0.01, 0.1, 1.0, 10.0)


class Ridge(Model):
    def __init__(self, slopes: np.ndarray) -> None:
        self.slopes = slopes

    @classmethod
    def fit(cls, training: Sample, validation: Sample, settings: ModelSettings, seed: int) -> Self:
        features, returns = training.features.astype(float), training.objective.returns
        rows, count = features.shape
        covariance, with_returns = features.T @ features / rows, features.T @ returns / rows
        fits = [
            cls(np.linalg.solve(covariance + penalty * np.eye(count), with_returns))
            for penalty in PENALTIES
        ]
        # The objective turns scores into a hedged book, and charges it for trading.
        return max(
            fits, key=lambda fit: validation.objective(fit.score(validation.features)).sharpe
        )

    def score(self, features: np.ndarray) -> np.ndarray:
        return features @ self.slopes

    def shap_subject(self) -> tuple[np.ndarray, float]:
        """Slopes and an intercept, which shap explains exactly. Without this it samples `score`."""
        return self.slopes, 0.0

    def save(self, path: Path) -> None:
        save_arrays(path, slopes=self.slopes)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(load_arrays(path)["slopes"])


register_model("ridge", Ridge)
