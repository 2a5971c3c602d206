"""The spread and shape of each stock's recent residuals."""

import numpy as np
import pandas as pd

from zipline_statarb.arrays import Floats, kernel
from zipline_statarb.pipeline_factors.residual_window import ResidualWindow
from zipline_statarb.pipeline_factors.trailing import side_by_side


@kernel
def moments(values: Floats) -> Floats:
    """Sample standard deviation, skewness and excess kurtosis down each column: (3, stocks)."""
    days, stocks = values.shape
    mean = np.zeros(stocks)
    for day in range(days):
        for stock in range(stocks):
            mean[stock] += values[day, stock] / days
    central = np.zeros((3, stocks))
    for day in range(days):
        for stock in range(stocks):
            gap = values[day, stock] - mean[stock]
            central[0, stock] += gap * gap
            central[1, stock] += gap * gap * gap
            central[2, stock] += gap * gap * gap * gap
    for stock in range(stocks):
        variance = central[0, stock] / days
        central[0, stock] = np.sqrt(central[0, stock] / (days - 1))
        central[1, stock] /= days * variance * np.sqrt(variance)
        central[2, stock] = central[2, stock] / (days * variance * variance) - 3.0
    return central


class Moments(ResidualWindow):
    """`res_vol`, `res_skew` and `res_kurt`, of residuals or of any other daily series."""

    outputs = ("res_vol", "res_skew", "res_kurt")

    def describe(self, dates: pd.DatetimeIndex, residuals: Floats, window: int) -> Floats:
        return moments(side_by_side(residuals, window))
