"""Gradient ascent on net Sharpe, over runs of consecutive days, stopped on validation."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from scipy.special import expit, logit
from torch.optim.adam import adam

from zipline_statarb.arrays import Floats, Indices
from zipline_statarb.errors import StatarbError
from zipline_statarb.models.base import Sample
from zipline_statarb.models.network_kernels import layers_of, network_gradient, network_scores
from zipline_statarb.models.settings import ModelSettings

STARTING_SPEED = 0.2
_SLOWEST, _FASTEST = 0.02, 0.99
# The speed's logit has far further to travel than any weight.
_SPEED_STRIDE = 5.0
_LONGEST_GRADIENT = 5.0
_RESTARTS = 5

Pass = tuple[Floats, Callable[[Floats], Floats]]


def initial_parameters(sizes: Indices, rng: np.random.Generator) -> Floats:
    """Small weights and positive hidden biases, so that every unit starts alive."""
    parameters = np.empty(int(((sizes[:-1] + 1) * sizes[1:]).sum()), np.float32)
    for weights, biases in layers_of(parameters, sizes):
        bound = 1 / math.sqrt(weights.shape[1])
        weights[:] = rng.uniform(-bound, bound, weights.shape)
        biases[:] = 0.2
    parameters[-1] = 0.0
    return parameters


def kernel_pass(parameters: Floats, sizes: Indices, features: Floats) -> Pass:
    """The scores, and the map from a gradient by scores to one by parameters."""

    def backward(by_score: Floats) -> Floats:
        return network_gradient(parameters, sizes, features, by_score)

    return network_scores(parameters, sizes, features), backward


def torch_pass(parameters: Floats, sizes: Indices, features: Floats, device: str) -> Pass:
    """`kernel_pass` on any torch device."""
    layers = [
        [torch.tensor(part, device=device, requires_grad=True) for part in layer]
        for layer in layers_of(parameters, sizes)
    ]
    values = torch.from_numpy(features).to(device)
    for index, layer in enumerate(layers):
        values = torch.nn.functional.linear(values.relu() if index else values, *layer)

    def backward(by_score: Floats) -> Floats:
        pull = torch.tensor(by_score[:, None], dtype=torch.float32, device=device)
        parts = torch.autograd.grad(values, [part for layer in layers for part in layer], pull)
        return np.asarray(torch.cat([part.ravel() for part in parts]).cpu())

    return np.asarray(values.detach().cpu(), np.float64)[:, 0], backward


class Trainer:
    """One network on its way up. The last of its `values` sets the speed, if that is learned."""

    def __init__(
        self, sizes: Indices, settings: ModelSettings, speed: float, rng: np.random.Generator
    ) -> None:
        if settings.device != "cpu" and not torch.cuda.is_available():
            raise StatarbError("torch finds no CUDA device on this machine: set device=cpu.")
        self._sizes, self._settings = sizes, settings
        start = logit(speed if speed < 1 else STARTING_SPEED) / _SPEED_STRIDE
        self.values = np.append(initial_parameters(sizes, rng), np.float32(start))
        self._tensor = torch.from_numpy(self.values)
        self._moments = [[torch.zeros_like(self._tensor)] for _ in range(2)]
        self._steps = [torch.tensor(0.0)]

    @property
    def speed(self) -> float | None:
        if not self._settings.learn_speed:
            return None
        return float(np.clip(expit(_SPEED_STRIDE * self.values[-1]), _SLOWEST, _FASTEST))

    def run(self, features: Floats) -> Pass:
        if self._settings.device == "cpu":
            return kernel_pass(self.values[:-1], self._sizes, features)
        return torch_pass(self.values[:-1], self._sizes, features, self._settings.device)

    def step(self, batch: Sample) -> None:
        speed = self.speed
        scores, backward = self.run(batch.features)
        performance = batch.at_speed(speed).objective(scores)
        gradient = np.zeros_like(self.values)
        gradient[:-1] = backward(performance.sharpe_gradient())
        if speed is not None:
            gradient[-1] = performance.book.speed_gradient * speed * (1 - speed) * _SPEED_STRIDE
        gradient /= max(float(np.linalg.norm(gradient)) / _LONGEST_GRADIENT, 1.0)
        # torch.optim.Adam would import torch's compiler, which takes longer than a small study.
        options: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
        adam(
            [self._tensor],
            [torch.from_numpy(gradient)],
            *self._moments,
            [],
            self._steps,
            foreach=False,
            amsgrad=False,
            maximize=True,
            lr=self._settings.learning_rate,
            **options,
        )

    def validation_sharpe(self, validation: Sample) -> float:
        """Minus infinity for a dead network, whose constant score would otherwise often win."""
        scores, _ = self.run(validation.features)
        if not np.ptp(scores) > 1e-5 * np.abs(scores).max():
            return -math.inf
        return validation.at_speed(self.speed).objective(scores).sharpe


def batches(training: Sample, batch_days: int, rng: np.random.Generator) -> Iterator[Sample]:
    """Runs that cover the days once, cut at a random offset and shuffled, each with its burn-in."""
    length = min(batch_days + training.objective.burn_in, len(training))
    starts = np.arange(-rng.integers(batch_days), len(training) - length + batch_days, batch_days)
    for start in rng.permutation(np.unique(np.clip(starts, 0, len(training) - length))):
        yield training[start : start + length]


def train_network(
    sizes: Indices, training: Sample, validation: Sample, settings: ModelSettings, seed: int
) -> tuple[Floats, float | None]:
    """The parameters and speed of the epoch with the best validation Sharpe."""
    rng = np.random.default_rng(seed)
    for _ in range(_RESTARTS):
        trainer = Trainer(sizes, settings, training.objective.rules.speed, rng)
        best, best_sharpe, best_epoch = None, -math.inf, 0
        for epoch in range(settings.epochs):
            for batch in batches(training.at_speed(trainer.speed), settings.batch_days, rng):
                trainer.step(batch)
            sharpe = trainer.validation_sharpe(validation)
            if sharpe > best_sharpe:
                best, best_sharpe, best_epoch = (
                    (trainer.values[:-1].copy(), trainer.speed),
                    sharpe,
                    epoch,
                )
            elif epoch - best_epoch >= settings.patience:
                break
        if best is not None:
            return best
    raise StatarbError(
        f"The network gave every stock the same score in {_RESTARTS} starts: lower learning_rate, "
        "or check that the features differ between stocks."
    )
