"""Residual statistical arbitrage: trade one arm of a trained study.

zipline -e zipline_statarb.extension -x study=STUDY -x out=RUN \\
    run -f algorithms/residual_arb.py -b NAME -s 2020-01-02 -e 2024-07-01 --no-benchmark

At each close the study's pipeline computes the features, that date's model scores them, and the
desk orders the book. `-x arm=ARM` picks the arm, and any execution setting can be given the same
way, as in `-x commission=per-share:0.004,min=1`.
"""

import pandas as pd
from zipline import TradingAlgorithm
from zipline.protocol import BarData

from zipline_statarb.algorithms.request import open_desk


def initialize(context: TradingAlgorithm) -> None:
    context.desk = open_desk(context)
    # Your own set_commission, set_slippage and trading controls go here.


def handle_data(context: TradingAlgorithm, data: BarData) -> None:
    context.desk.rebalance()


def analyze(context: TradingAlgorithm, perf: pd.DataFrame) -> None:
    context.desk.finish(perf)
