"""Scores to weights, turnover, costs and Sharpe, with the gradient."""

from zipline_statarb.lazy import lazy_exports

__getattr__ = lazy_exports(
    __name__,
    {
        "book": "Book BookMemory factor_exposure remove_factors",
        "cross_sections": "CrossSections",
        "objective": "Objective Performance",
        "settings": "BookRules PortfolioSettings",
    },
)
