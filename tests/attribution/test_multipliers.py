import numpy as np
import pytest

from zipline_statarb.attribution.multipliers import (
    MultiplierSettings,
    rule_multipliers,
    yearly_multipliers,
)

SETTINGS = MultiplierSettings()
A = np.array([3.0, -1.0, 0.5, -0.2])


@pytest.mark.parametrize(
    ("transform", "signal"),
    [("magnitude", A), ("sign", [1, -1, 1, -1]), ("rank", [1.5, -1.5, 0.5, -0.5])],
)
def test_each_transform_follows_the_formula(transform, signal):
    expected = 1 + 0.5 * np.tanh(signal / np.std(signal))
    np.testing.assert_allclose(yearly_multipliers(A, transform, SETTINGS), expected)


@pytest.mark.parametrize("transform", ["magnitude", "sign", "rank"])
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_equal_attributions_change_nothing(transform, value):
    assert yearly_multipliers(np.full(3, value), transform, SETTINGS).tolist() == [1, 1, 1]


def test_rules_compound_average_and_stay_in_bounds():
    years = {"ffn": np.tile([1.0, -1.0], (5, 1)), "xgb": np.tile([-1.0, 1.0], (5, 1))}
    up, down = 1 + 0.5 * np.tanh(1), 1 - 0.5 * np.tanh(1)

    def under(rule):
        return rule_multipliers(years.get, "ffn", rule, "magnitude", SETTINGS)

    np.testing.assert_allclose(under("own"), [[up, down]] * 5)
    np.testing.assert_allclose(under("stabilised")[:, 0], [up, up**2, up**3, 3, 3])
    np.testing.assert_allclose(under("stabilised")[:, 1], down ** np.arange(1, 6))
    np.testing.assert_allclose(under("cross"), 1)
    years["xgb"] = np.zeros((5, 2))
    np.testing.assert_allclose(under("stabilised-cross")[:, 0], ((1 + up) / 2) ** np.arange(1, 6))
