"""A commission of your own: a ticket charge, and a stamp duty on purchases.

zipline -e zipline_statarb.extension -x study=STUDY -x out=RUN \\
    run -f examples/custom_commission.py -b NAME -s 2024-01-02 -e 2024-06-28 --no-benchmark
"""

import pandas as pd
from zipline import TradingAlgorithm
from zipline.api import set_commission
from zipline.finance.commission import EquityCommissionModel
from zipline.finance.order import Order
from zipline.finance.transaction import Transaction
from zipline.protocol import BarData

from zipline_statarb.algorithms.request import open_desk


class TicketAndDuty(EquityCommissionModel):
    def __init__(self, ticket: float, duty: float) -> None:
        self.ticket, self.duty = ticket, duty
        # The desk reads this to hold back orders that are too small to be worth their ticket.
        self.min_trade_cost = ticket

    def __repr__(self) -> str:
        return f"TicketAndDuty(ticket={self.ticket}, duty={self.duty})"

    def calculate(self, order: Order, transaction: Transaction) -> float:
        """What one fill adds to its order's commission."""
        ticket = 0.0 if order.commission else self.ticket
        return ticket + self.duty * max(transaction.amount, 0) * transaction.price


def initialize(context: TradingAlgorithm) -> None:
    context.desk = open_desk(context)
    set_commission(TicketAndDuty(ticket=2.0, duty=0.001))


def handle_data(context: TradingAlgorithm, data: BarData) -> None:
    context.desk.rebalance()


def analyze(context: TradingAlgorithm, perf: pd.DataFrame) -> None:
    context.desk.finish(perf)
