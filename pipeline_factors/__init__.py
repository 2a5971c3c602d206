"""Zipline Factors and Filters: universe, loadings, residuals and features."""

from zipline_statarb.lazy import lazy_exports

__getattr__ = lazy_exports(
    __name__,
    {
        "events": "DividendDue EarningsDue",
        "feature_set": "FeatureSet register_feature",
        "liquidity": "Amihud DollarVolume",
        "loadings": "MarketLoadings PCALoadings",
        "moments": "Moments",
        "ou": "OU AR1Forecast",
        "path": "ResidualPath",
        "published_loadings": "PublishedLoadings",
        "regime": "Regime",
        "regime_schedule": "RegimeSchedule",
        "residuals": "Residual",
        "returns": "TotalReturn",
        "settings": "FeatureSettings",
        "side_tables": "Known SideTable",
        "universe": "Tradable",
    },
)
