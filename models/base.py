"""What a scoring model is. Subclass `Model` to add your own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from zipline_statarb.arrays import Floats
from zipline_statarb.errors import StatarbError
from zipline_statarb.models.settings import ModelSettings
from zipline_statarb.portfolio.objective import Objective

_MULTIPLIER_STEP = 0.25


@dataclass(frozen=True, eq=False)
class Sample:
    """Standardised (rows, features), and net Sharpe as a function of the scores given to them."""

    features: Floats
    objective: Objective

    def __len__(self) -> int:
        return len(self.objective.days)

    def __getitem__(self, days: slice) -> Sample:
        return Sample(self.features[self.objective.days.rows(days)], self.objective[days])

    def at_speed(self, speed: float | None) -> Sample:
        if speed is None:
            return self
        return Sample(self.features, self.objective.with_rules(speed=speed))


@dataclass(frozen=True, eq=False)
class Explanation:
    """SHAP values, (rows, features). With `base`, each row sums to its score."""

    values: Floats
    base: Floats | float


class Model(ABC):
    """Scores each stock-day from its standardised features."""

    # The book's trading speed, if the model learned one.
    speed: float | None = None

    @classmethod
    @abstractmethod
    def fit(cls, training: Sample, validation: Sample, settings: ModelSettings, seed: int) -> Self:
        """Train, using `validation` only to choose when to stop."""

    @abstractmethod
    def score(self, features: Floats) -> Floats:
        """(rows, features) to (rows,)."""

    def explain(self, features: Floats) -> Explanation:
        """SHAP values against an average stock, whose features are all zero."""
        return explain_with_shap(self.shap_subject(), features)

    def multiplier_slopes(self, features: Floats) -> Floats:
        """∂score/∂λ for a multiplier λ on each feature, at 1: (rows, features).

        This takes a finite step each way, because trees are flat between their splits.
        """
        steps = _MULTIPLIER_STEP * np.eye(features.shape[1], dtype=np.float32)
        rises = [self.score(features * (1 + s)) - self.score(features * (1 - s)) for s in steps]
        return np.transpose(rises) / (2 * _MULTIPLIER_STEP)

    def shap_subject(self) -> Any:
        """What `shap` is given. A tree or linear estimator is far faster than a bare function."""
        return self.score

    @abstractmethod
    def save(self, path: Path) -> None:
        """Write one file, in a format that runs no code when loaded."""

    @classmethod
    @abstractmethod
    def load(cls, path: Path) -> Self: ...


def explain_with_shap(subject: Any, features: Floats) -> Explanation:
    """SHAP values of any function or estimator that `shap.Explainer` accepts."""
    import shap

    rows = np.asarray(features, np.float64)
    explainer = shap.Explainer(subject, np.zeros((1, rows.shape[1])), seed=0)
    # One permutation and its reverse for each row: exact up to pairwise interactions.
    sampled = isinstance(explainer, shap.PermutationExplainer)
    options = {"max_evals": 2 * rows.shape[1] + 1} if sampled else {}
    if sampled or isinstance(explainer, shap.ExactExplainer):
        options["silent"] = True
    found = explainer(rows, **options)
    return Explanation(np.asarray(found.values), np.ravel(found.base_values))


def save_arrays(path: Path, **arrays: Any) -> None:
    """Store named arrays as safetensors. Those that are None are left out."""
    kept = {name: np.array(value, order="C") for name, value in arrays.items() if value is not None}
    save_file(kept, path)


def load_arrays(path: Path) -> dict[str, Any]:
    try:
        return dict(load_file(path))
    except SafetensorError as error:
        raise StatarbError(f"{path} is damaged: restore it, or train the study again.") from error
