"""The same steps on the same batches. Both give the starting network's Sharpe."""

import markets
import numpy as np
import torch
from peers import network

from stages import Job
from zipline_statarb.models import ModelSettings, Sample
from zipline_statarb.models.network_training import Trainer, batches

EPOCHS = 3


def untrained(sample: Sample) -> Trainer:
    torch.set_num_threads(1)
    sizes = np.array([sample.features.shape[1], *network.HIDDEN, 1])
    return Trainer(sizes, ModelSettings(), 1.0, np.random.default_rng(0))


def untrained_in_torch(sample: Sample) -> torch.nn.Module:
    model, parameters = network.build(sample.features.shape[1]), untrained(sample).values[:-1]
    torch.nn.utils.vector_to_parameters(torch.from_numpy(parameters), model.parameters())
    return model


def _batches(sample: Sample) -> list[Sample]:
    return list(batches(sample, ModelSettings().batch_days, np.random.default_rng(0)))


def ours(days: int) -> Job:
    sample = markets.sample(days)
    steps, sharpe = _batches(sample), untrained(sample).validation_sharpe(sample[:100])

    def job() -> list[float]:
        trainer = untrained(sample)
        for batch in EPOCHS * steps:
            trainer.step(batch)
        return [sharpe]

    return job


def peer(days: int) -> Job:
    sample = markets.sample(days)
    steps = list(map(markets.as_tables, _batches(sample)))
    sharpe = network.net_sharpe(untrained_in_torch(sample), markets.as_tables(sample[:100])).item()
    network.train(untrained_in_torch(sample), steps[:1])

    def job() -> list[float]:
        network.train(untrained_in_torch(sample), EPOCHS * steps)
        return [sharpe]

    return job
