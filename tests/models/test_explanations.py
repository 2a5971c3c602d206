import numpy as np
import pytest
import shap
import torch
import xgboost
from books import planted_sample
from sklearn.tree import DecisionTreeRegressor

from zipline_statarb.models import FFN, XGB, Ensemble, Linear, ModelSettings, explain_with_shap
from zipline_statarb.models.ensemble import Member
from zipline_statarb.models.forest import Forest
from zipline_statarb.models.network_kernels import layers_of

SAMPLE = planted_sample(0, 400, [1e-3, 5e-4, 0, 0, 0], [0.9] * 5)
ROWS = SAMPLE.features[:300]


def fitted(model):
    return model.fit(SAMPLE[:300], SAMPLE[300:], ModelSettings(epochs=10, trees=12), 0)


def as_torch(network):
    layers = []
    for weights, biases in layers_of(network.parameters, network.sizes):
        layer = torch.nn.Linear(*weights.shape[::-1])
        layer.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(biases)})
        layers += [layer, torch.nn.ReLU()]
    return torch.nn.Sequential(*layers[:-1])


def test_network_values_equal_deep_explainer():
    network = fitted(FFN)
    explainer = shap.DeepExplainer(as_torch(network).double(), torch.zeros(1, 5).double())
    found = network.explain(ROWS)
    np.testing.assert_allclose(
        found.values, explainer.shap_values(torch.tensor(ROWS).double())[..., 0], atol=1e-6
    )
    assert found.base == pytest.approx(explainer.expected_value[0], abs=1e-6)


def test_network_multiplier_slopes_equal_autograd():
    network, rows = fitted(FFN), torch.tensor(ROWS, requires_grad=True)
    as_torch(network)(rows).sum().backward()
    np.testing.assert_allclose(network.multiplier_slopes(ROWS), ROWS * rows.grad.numpy(), atol=1e-6)


@pytest.mark.parametrize("depth", [1, 3, 6])
def test_forest_equals_xgboost_and_tree_explainer(depth):
    rows = SAMPLE.features[:2000].round(1)  # puts values exactly on the thresholds
    target = np.sin(3 * rows[:, 0]) * rows[:, 1] + rows[:, 2] ** 2
    options = {"max_depth": depth, "base_score": 0, "gamma": 2, "nthread": 1}
    booster = xgboost.train(options, xgboost.DMatrix(rows, target), 15)
    forest = Forest.from_json(booster.save_raw("json"))
    values, expected = forest.explain(rows)
    explained = shap.TreeExplainer(booster)(rows)
    np.testing.assert_allclose(forest.score(rows), booster.inplace_predict(rows), atol=1e-5)
    np.testing.assert_allclose(values, explained.values, atol=1e-5)
    assert expected == pytest.approx(explained.base_values[0], abs=1e-5)


def test_values_sum_to_the_score_for_every_model_and_their_ensemble():
    models = [fitted(model) for model in (FFN, XGB, Linear)]
    for model in [*models, Ensemble.of([Member.sized(model, SAMPLE) for model in models])]:
        found = model.explain(ROWS)
        np.testing.assert_allclose(
            found.values.sum(axis=1) + found.base, model.score(ROWS), atol=1e-5
        )


@pytest.mark.parametrize("width", [3, 12])
def test_any_function_is_explained_through_shap(width):
    rows = np.random.default_rng(0).normal(size=(6, width))
    found = explain_with_shap(lambda x: 1 + 2 * x[:, 0] + x[:, 1] * x[:, 2], rows)
    half = rows[:, 1] * rows[:, 2] / 2
    np.testing.assert_allclose(found.values[:, :3], np.c_[2 * rows[:, 0], half, half], atol=1e-9)
    np.testing.assert_allclose(found.base, 1)


def test_an_estimator_is_explained_through_shap():
    tree = DecisionTreeRegressor(max_depth=3).fit(ROWS, ROWS[:, 0] ** 2)
    found = explain_with_shap(tree, ROWS)
    np.testing.assert_allclose(found.values.sum(axis=1) + found.base, tree.predict(ROWS), atol=1e-5)
