"""How a book is sized, ordered and charged. Importing this does not import zipline."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from pydantic import Field, field_validator

from zipline_statarb.portfolio.costs import Commission, Slippage
from zipline_statarb.settings import Settings


class ExecutionSettings(Settings):
    """Rates are fractions a year, so 0.0025 is a quarter of a percent."""

    capital: float = Field(10_000_000, gt=0, le=1e12)
    # Gross exposure over equity, 1 if unset. With a volatility target, the ceiling, 4 if unset.
    leverage: float | None = Field(None, gt=0, le=50)
    target_volatility: float | None = Field(None, gt=0, le=1)
    # The largest position, long or short, over equity.
    max_position: float | None = Field(None, gt=0, le=50)
    # The largest fill, as a share of the stock's volume that day.
    max_participation: float | None = Field(0.05, gt=0, le=1)
    # An order is held back while the commission's minimum is more than this much of its value.
    hold_back_bps: float | None = Field(10, gt=0)
    # A file of restricted and hard-to-borrow stocks.
    exclude: str | None = None

    commission: str = "ibkr-fixed"
    slippage: str = "bps:2"
    # On sales: a fraction of the value, and dollars a share up to a cap for each order.
    sec_fee: float = Field(20.60e-6, ge=0, le=0.01)
    finra_fee: float = Field(0.000195, ge=0, le=1)
    finra_fee_cap: float = Field(9.79, ge=0)
    borrow_rate: float = Field(0.0025, ge=0, le=10)
    # A file of dated rates by symbol. Stocks and days that it lacks pay `borrow_rate`.
    borrow_file: str | None = None
    # Cash earns the base rate less `cash_spread`; a debit pays it plus `margin_spread`.
    financing: bool = True
    # The base rate. If unset, the bundle's `rf`, or zero where the bundle has none.
    interest_rate: float | None = Field(None, ge=0, le=1)
    cash_spread: float = Field(0.005, ge=0, le=1)
    margin_spread: float = Field(0.015, ge=0, le=1)

    @field_validator("commission")
    @classmethod
    def _known_commission(cls, spec: str) -> str:
        Commission.parse(spec)
        return spec

    @field_validator("slippage")
    @classmethod
    def _known_slippage(cls, spec: str) -> str:
        Slippage.parse(spec)
        return spec


# Overrides that turn off every cost, cap and hold-back.
FRICTIONLESS: Mapping[str, Any] = MappingProxyType(
    {
        "max_position": None,
        "max_participation": None,
        "hold_back_bps": None,
        "commission": "none",
        "slippage": "none",
        "sec_fee": 0.0,
        "finra_fee": 0.0,
        "borrow_rate": 0.0,
        "borrow_file": None,
        "financing": False,
    }
)
