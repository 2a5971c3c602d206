"""A zipline algorithm that orders, one stock at a time, the weights in the file $WEIGHTS."""

import os
from typing import Any

import pandas as pd
from zipline import api
from zipline.finance.commission import PerShare
from zipline.finance.slippage import FixedBasisPointsSlippage


def initialize(context: Any) -> None:
    api.set_commission(PerShare(0.004, 1))
    api.set_slippage(FixedBasisPointsSlippage(2))
    context.weights = pd.read_parquet(os.environ["WEIGHTS"])
    context.assets = api.symbols(*context.weights.columns)


def handle_data(context: Any, data: Any) -> None:
    today = context.weights.loc[api.get_datetime().normalize().tz_localize(None)]
    held = context.portfolio.positions
    for asset, weight in zip(context.assets, today, strict=True):
        if weight or (asset in held and data.can_trade(asset)):
            api.order_target_percent(asset, weight)
