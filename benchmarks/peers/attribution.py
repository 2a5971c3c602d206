"""`shap.DeepExplainer`, then each feature's values carried forward through the book to Sharpe."""

import numpy as np
import shap
import torch

from peers.tables import COST, Tables


def net_sharpe_by_feature(network: torch.nn.Module, days: Tables) -> np.ndarray:
    rows, basis = torch.from_numpy(days.features), days.basis
    explainer = shap.DeepExplainer(network, torch.zeros(1, rows.shape[1]))
    values = days.spread(explainer.shap_values(rows, check_additivity=False).reshape(rows.shape))
    scores = days.spread(network(rows).detach().numpy().astype(float))
    book, parts = (x - basis @ (basis.transpose(0, 2, 1) @ x) for x in (scores, values))
    size = np.abs(book).sum(axis=1, keepdims=True)
    weights = book / size
    moves = (parts - weights * (np.sign(book) * parts).sum(axis=1, keepdims=True)) / size
    sides, returns = np.sign(np.diff(weights, axis=0)), days.returns[..., None]
    net, shifts = (
        (x * returns).sum(axis=1)[1:] - COST * (sides * np.diff(x, axis=0)).sum(axis=1)
        for x in (weights, moves)
    )
    spread = net.std(ddof=1)
    by_spread = ((net - net.mean()) * shifts).sum(axis=0) / (len(net) - 1) / spread
    return np.sqrt(252) * (shifts.mean(axis=0) - net.mean() * by_spread / spread) / spread
