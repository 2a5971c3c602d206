"""The terms that an account trades on: the settings, as far as its bundle can support them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from zipline_statarb.bundles import Bundle
from zipline_statarb.errors import StatarbError, unknown
from zipline_statarb.execution.settings import ExecutionSettings
from zipline_statarb.portfolio.costs import Commission, SaleFees, Slippage

EXECUTIONS = ("close", "next_open", "next_close")
_US_CALENDAR = "XNYS"


@dataclass(frozen=True)
class Venue:
    """What decides which costs can be charged rightly on a bundle. A run keeps a copy."""

    name: str
    calendar: str
    has_volume: bool
    has_as_traded_prices: bool

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        return cls(
            bundle.name, bundle.calendar_name, bundle.has_volume, bundle.has_as_traded_prices
        )

    def obstacle(self, commission: str) -> str | None:
        """Why a commission cannot be charged here, and the remedy."""
        if commission.strip().lower().startswith("ibkr") and self.calendar != _US_CALENDAR:
            return (
                f"is a US schedule and {self.name!r} trades on {self.calendar}: "
                "give your broker's rates, as in bps:5,min=3"
            )
        if Commission.parse(commission).per_share and not self.has_as_traded_prices:
            return (
                f"is charged by the share and {self.name!r} has only adjusted prices: "
                "ingest it with --splits, or use a rate on value such as bps:5"
            )
        return None


@dataclass(frozen=True)
class Terms:
    bundle: Bundle
    execution: str
    settings: ExecutionSettings
    # What was changed from the settings to suit the bundle, and why.
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.execution not in EXECUTIONS:
            raise unknown("execution", self.execution, EXECUTIONS)
        if self.execution == "next_open" and not self.bundle.has_opens:
            raise StatarbError(
                f"The bundle {self.bundle.name!r} has no opens: use execution=next_close."
            )
        for name, cause, _ in _unsupported(self.settings, self.bundle):
            raise StatarbError(f"{name}={getattr(self.settings, name)} {cause}.")

    @classmethod
    def adapted(
        cls, bundle: Bundle, execution: str, settings: ExecutionSettings, chosen: Collection[str]
    ) -> Self:
        """Replace each default that the bundle cannot support, and say so.

        The settings named in `chosen` were asked for, so they are refused instead.
        """
        changes, notes = {}, []
        for name, cause, replacement in _unsupported(settings, bundle):
            if name not in chosen:
                changes[name] = replacement
                notes.append(
                    f"Using {name}={str(replacement).lower()}, since {getattr(settings, name)} "
                    f"{cause.partition(':')[0]}."
                )
        return cls(bundle, execution, settings.model_copy(update=changes), tuple(notes))

    @property
    def delay(self) -> int:
        """Sessions from a decision to its fills."""
        return 0 if self.execution == "close" else 1

    @property
    def fees(self) -> SaleFees:
        if self.bundle.calendar_name != _US_CALENDAR:
            return SaleFees()
        settings = self.settings
        return SaleFees(settings.sec_fee, settings.finra_fee, settings.finra_fee_cap)

    def trade_date(self, decision: pd.Timestamp) -> pd.Timestamp:
        return self.bundle.calendar.session_offset(decision, self.delay)

    def base_rates(self) -> pd.Series:
        """The yearly rate that is known at each session's close."""
        sessions, factors, settings = self.bundle.sessions, self.bundle.factors, self.settings
        if settings.interest_rate is not None or factors is None or "rf" not in factors:
            return pd.Series(settings.interest_rate or 0.0, sessions)
        # Factor files end a month or two before prices do, and the bill rate moves slowly.
        known = factors["rf"].dropna().reindex(sessions, method="ffill").fillna(0.0)
        return known * self.bundle.periods_per_year


def _unsupported(settings: ExecutionSettings, bundle: Bundle) -> list[tuple[str, str, Any]]:
    """Each setting that cannot hold: its name, the cause and remedy, and what could stand in."""
    found: list[tuple[str, str, Any]] = []
    if obstacle := Venue.of(bundle).obstacle(settings.commission):
        found.append(("commission", obstacle, "bps:5"))
    if not bundle.has_volume:
        cause = f"needs volume and {bundle.name!r} has none: use"
        if settings.max_participation is not None:
            found.append(("max_participation", f"{cause} none", None))
        if Slippage.parse(settings.slippage).impact:
            found.append(("slippage", f"{cause} a fixed one such as bps:5", "bps:5"))
    return found
