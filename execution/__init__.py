"""Inside zipline: fills, commissions, borrow and the order log."""

from zipline_statarb.lazy import lazy_exports

__getattr__ = lazy_exports(
    __name__,
    {
        "desk": "Desk",
        "models": "BrokerCommission MarketImpact",
        "settings": "ExecutionSettings FRICTIONLESS",
        "terms": "Terms",
    },
)
