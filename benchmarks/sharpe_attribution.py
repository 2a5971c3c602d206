"""A year's attribution for one network, beside shap.DeepExplainer and the forward chain.

python benchmarks/sharpe_attribution.py [STOCKS [DAYS]]
"""

import numpy as np
import shap
import torch
from network import SIZES, torch_network
from timing import COST, FEATURES, cpu_seconds, dense, print_ratios, random_sample

from zipline_statarb.attribution import attribute
from zipline_statarb.models import FFN, Sample


def measure(stocks: int, days: int | None = None) -> dict[str, float]:
    torch.set_num_threads(1)
    sample, network = (
        random_sample(stocks, days or min(max(88_200 // stocks, 21), 252)),
        torch_network(),
    )
    parameters = torch.nn.utils.parameters_to_vector(network.parameters()).detach().numpy()
    model, found = FFN(parameters, np.array(SIZES)), {}

    def ours() -> None:
        performance = sample.objective(model.score(sample.features))
        found["ours"] = attribute(performance, model.explain(sample.features)).metrics(COST)

    ours()
    seconds = {
        "ours": cpu_seconds(ours),
        "DeepExplainer, forward chain": cpu_seconds(
            lambda: found.update(peer=_peer(network, sample))
        ),
    }
    np.testing.assert_allclose(
        found["ours"]["net_sharpe"][:-1], found["peer"], atol=0.01, rtol=0.01
    )
    return seconds


def _peer(network: torch.nn.Module, sample: Sample) -> np.ndarray:
    rows, (features, basis, returns) = torch.from_numpy(sample.features), dense(sample)
    explainer = shap.DeepExplainer(network, torch.zeros(1, FEATURES))
    values = explainer.shap_values(rows, check_additivity=False).reshape(features.shape)
    scores = network(rows).detach().numpy().reshape(*returns.shape, 1).astype(float)
    book, parts = (x - basis.transpose(0, 2, 1) @ (basis @ x) for x in (scores, values))
    size = np.abs(book).sum(axis=1, keepdims=True)
    weights = book / size
    moves = (parts - weights * (np.sign(book) * parts).sum(axis=1, keepdims=True)) / size
    sides = np.sign(np.diff(weights, axis=0))
    net, shifts = (
        (x * returns[..., None]).sum(axis=1)[1:] - COST * (sides * np.diff(x, axis=0)).sum(axis=1)
        for x in (weights, moves)
    )
    spread = net.std(ddof=1)
    by_spread = ((net - net.mean()) * shifts).sum(axis=0) / (len(net) - 1) / spread
    return np.sqrt(252) * (shifts.mean(axis=0) - net.mean() * by_spread / spread) / spread


if __name__ == "__main__":
    print_ratios(measure)
