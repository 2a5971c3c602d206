"""How scores become a book, and what trading it is taken to cost."""

from typing import Literal, Self

from pydantic import Field, model_validator

from zipline_statarb.settings import Settings

Execution = Literal["close", "next_open", "next_close"]


class BookRules(Settings):
    """The steps from scores to weights, in the order in which they apply."""

    # Keep only the k highest and k lowest scores, measured from the day's median.
    top_k: int | None = Field(None, ge=1)
    # Score the top share of stocks +1, the bottom share -1, and the rest 0.
    quantile: float | None = Field(None, gt=0, le=0.5)
    # Divide each weight by the stock's 30-day volatility.
    volatility_scaling: bool = False
    # The share of the way to its target that the book moves each day; 1 is no smoothing.
    speed: float = Field(1.0, gt=0, le=1)
    # A weight may stray this many average positions from its target before it is traded.
    band: float = Field(0.0, ge=0)
    # Take out the factor exposure that volatility scaling, smoothing and bands let back in.
    reproject: bool = True

    @model_validator(mode="after")
    def _one_selection(self) -> Self:
        if self.top_k and self.quantile:
            raise ValueError("top_k and quantile both choose stocks: set one of them")
        return self

    def differentiable(self) -> "BookRules":
        """The rules without selection and band, which have no useful gradient."""
        return self.only(BookRules).model_copy(
            update={"top_k": None, "quantile": None, "band": 0.0}
        )


class PortfolioSettings(BookRules):
    execution: Execution = "next_open"
    cost_bps: float = Field(5.0, ge=0, le=1000)
    # Yesterday's weights move with returns before today's turnover is measured, as at a broker.
    drift: bool = True
