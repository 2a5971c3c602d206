import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from zipline_statarb.models.blocks import add_outer, aligned_zeros, multiply
from zipline_statarb.models.lanes import LANES


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([2, 4, 8]))
def test_products_equal_numpy_for_every_shape_and_write_nothing_else(units, inputs, vectors):
    rng, rows = np.random.default_rng(units), vectors * LANES
    weights, values = (rng.standard_normal(s, "f4") for s in [(units, inputs), (inputs, rows)])
    out, sums = aligned_zeros(units + 1, rows), aligned_zeros(units + 1, inputs * LANES)

    multiply(weights, values, out[:-1])
    for _ in range(2):
        add_outer(out[:-1], values, sums[:-1])

    np.testing.assert_allclose(out[:-1], weights @ values, atol=1e-5)
    totals = sums[:-1].reshape(units, inputs, LANES).sum(axis=2)
    np.testing.assert_allclose(totals, 2 * out[:-1] @ values.T, rtol=1e-4, atol=1e-3)
    assert not out[-1].any()
    assert not sums[-1].any()
