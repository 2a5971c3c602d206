"""The network's training steps, beside plain torch autograd on the same loss and batches.

python benchmarks/network.py [STOCKS [DAYS]]
"""

from itertools import pairwise

import numpy as np
import torch
from timing import COST, FEATURES, cpu_seconds, dense, print_ratios, random_sample

from zipline_statarb.models import ModelSettings, Sample
from zipline_statarb.models.network_training import Trainer, batches

SETTINGS = ModelSettings()
SIZES = [FEATURES, *SETTINGS.hidden, 1]


def torch_network() -> torch.nn.Sequential:
    layers = [[torch.nn.Linear(*shape), torch.nn.ReLU()] for shape in pairwise(SIZES)]
    return torch.nn.Sequential(*[layer for pair in layers for layer in pair][:-1])


def measure(stocks: int, days: int = 1008) -> dict[str, float]:
    torch.set_num_threads(1)
    rng, sample = np.random.default_rng(0), random_sample(stocks, days)
    epochs = max(3500 // stocks, 1)
    steps = [batch for _ in range(epochs) for batch in batches(sample, SETTINGS.batch_days, rng)]
    trainer, network = Trainer(np.array(SIZES), SETTINGS, 1.0, rng), torch_network()
    optimiser = torch.optim.Adam(network.parameters(), SETTINGS.learning_rate)

    def torch_step(batch: Sample) -> None:
        features, basis, returns = map(torch.from_numpy, dense(batch))
        scores = network(features)
        book = (scores - basis.transpose(1, 2) @ (basis @ scores))[..., 0]
        weights = book / book.abs().sum(dim=1, keepdim=True)
        net = (weights * returns).sum(dim=1)[1:] - COST * weights.diff(dim=0).abs().sum(dim=1)
        optimiser.zero_grad()
        (-net.mean() / net.std() * 252**0.5).backward()
        optimiser.step()

    trainer.step(steps[0])
    torch_step(steps[0])
    return {
        "ours": cpu_seconds(lambda: list(map(trainer.step, steps))),
        "torch autograd": cpu_seconds(lambda: list(map(torch_step, steps))),
    }


if __name__ == "__main__":
    print_ratios(measure)
