"""The network, trained on net Sharpe by torch's autograd."""

from itertools import pairwise

import torch

from peers.tables import COST, Tables

HIDDEN, LEARNING_RATE = (32, 16, 8, 4), 0.003


def build(features: int) -> torch.nn.Sequential:
    shapes = pairwise([features, *HIDDEN, 1])
    layers = [layer for shape in shapes for layer in (torch.nn.Linear(*shape), torch.nn.ReLU())]
    return torch.nn.Sequential(*layers[:-1])


def net_sharpe(network: torch.nn.Module, batch: Tables) -> torch.Tensor:
    held, features, basis, returns = map(torch.from_numpy, vars(batch).values())
    scores = torch.zeros(*held.shape, 1).masked_scatter(held[..., None], network(features))
    book = (scores - basis @ (basis.transpose(1, 2) @ scores))[..., 0]
    weights = book / book.abs().sum(dim=1, keepdim=True)
    net = (weights * returns).sum(dim=1)[1:] - COST * weights.diff(dim=0).abs().sum(dim=1)
    return net.mean() / net.std() * 252**0.5


def train(network: torch.nn.Module, batches: list[Tables]) -> None:
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE, maximize=True)
    for batch in batches:
        optimiser.zero_grad()
        net_sharpe(network, batch).backward()
        optimiser.step()
