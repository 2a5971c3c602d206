"""What decides the universe, the residuals and the features."""

from typing import Annotated, Literal

from pydantic import Field

from zipline_statarb.settings import Names, Settings


class FeatureSettings(Settings):
    # "auto" is "members" where the bundle has them, and otherwise "liquid".
    universe: Literal["auto", "members", "liquid", "largest", "complete", "all"] = "auto"
    # The number of stocks in a "liquid" or "largest" universe.
    universe_size: int = Field(500, ge=2)
    # Below this, the bounce between bid and ask passes for mean reversion.
    min_price: float = Field(1.0, ge=0)
    # "pca", "market", "ff5", "ff3", or columns of the bundle's factor file.
    factors: Annotated[Names, Field(min_length=1)] = ("pca",)
    # Sessions between a day and the publication of its row in the factor file.
    factor_lag: int = Field(45, ge=0, le=504)
    loadings_window: int = Field(60, ge=20, le=1260)
    loadings_refit: Literal["daily", "monthly"] = "daily"
    pca_factors: int = Field(15, ge=1, le=100)
    pca_window: int = Field(252, ge=20, le=1260)
    dollar_neutral: bool = True
    # "ar1" has no regimes: it gives `pred_res` alone, from each stock's own AR(1).
    regime: Literal["hdp-hmm", "hmm", "ar1"] = "hdp-hmm"
    # Features and feature groups by name, or "all".
    features: Annotated[Names, Field(min_length=1)] = ("all",)

    @property
    def published_factors(self) -> bool:
        """Whether the factors come from a file, and not from the prices themselves."""
        return self.factors not in {("pca",), ("market",)}
