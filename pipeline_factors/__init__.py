"""Zipline Factors and Filters: universe, loadings, residuals and features."""

from zipline_statarb.lazy import lazy_exports

__getattr__ = lazy_exports(
    __name__,
    {
        "events": "DividendDue EarningsDue",
        "path": "ResidualPath",
        "feature_set": "FeatureSet register_feature",
        "liquidity": "Amihud DollarVolume",
        "loadings": "MarketLoadings PCALoadings PublishedLoadings",
        "moments": "Moments",
        "ou": "OU AR1Forecast",
        "prices": "Known SideTable TotalReturn",
        "regime": "Regime",
        "regime_schedule": "RegimeSchedule",
        "residuals": "Residual",
        "settings": "FeatureSettings",
        "universe": "Tradable",
    },
)
