"""Tear sheets, and hand-offs to other libraries' plots."""

from zipline_statarb.lazy import lazy_exports

__getattr__ = lazy_exports(
    __name__,
    {
        "handoffs": "shap_explanation to_alphalens to_pyfolio",
        "tear_sheet": "TearSheet write_report",
    },
)
