"""Work out from prices themselves which adjustments a vendor has already made."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from zipline_statarb.bundles.history import Array, History, volatility
from zipline_statarb.bundles.price_rows import Layout
from zipline_statarb.errors import StatarbError

Adjusted = Literal["none", "splits", "all"]

# Evidence is in log odds. 3 is 20 to 1.
ENOUGH = 3.0
CERTAIN = 8.0
_BLOCK = 50


def miss(moves: Array, bar: int, expected_fall: float) -> float:
    """How far the nearer of a bar's open and close is from a fall of this log size."""
    return float(np.abs(moves[:, bar] + expected_fall).min())


def odds_of_falls(moves: Array, bars: NDArray[np.intp], falls: Array, otherwise: Array) -> float:
    """Log odds that the opens of `bars` fell by `falls` and not by `otherwise`."""
    noise = np.array([volatility(moves[0], bar) for bar in bars])
    # Student's t with four degrees of freedom, so that one wild day does not decide.
    wrong, right = (np.log1p(((moves[0, bars] + x) / noise) ** 2 / 4) for x in (otherwise, falls))
    return float(2.5 * (wrong - right).sum())


def split_votes(history: History) -> NDArray[np.int_]:
    """For each bar with a split: 1 if prices are adjusted for it, -1 if not, 0 if it is unclear."""
    votes, moves = np.zeros(len(history.days), int), history.moves()
    for bar in (np.flatnonzero(history["split"][1:] != 1) + 1).tolist():
        fall = np.log(history["split"][bar])
        level, fallen = miss(moves, bar, 0), miss(moves, bar, fall)
        if abs(fall) > 6 * volatility(moves[0], bar) and min(level, fallen) < abs(fall) / 3:
            votes[bar] = 1 if level < fallen else -1
    return votes


def on_ticks(prices: Array) -> bool:
    """Whether prices are in whole cents or 64ths, as traded ones are and adjusted ones are not."""
    whole = [np.abs(prices * ticks - np.round(prices * ticks)) < 0.05 for ticks in (100, 64)]
    return len(prices) > 2 and bool((whole[0] | whole[1]).mean() > 0.8)


def rounded_to_cents(prices: Array) -> bool:
    return bool(np.allclose(prices, prices.round(2), rtol=0, atol=1e-9))


def factor_steps(adjusted: Array, close: Array) -> tuple[Array, Array]:
    """Each bar's log change in adjusted / close, and how much of it may be rounding."""
    factor = np.log(adjusted / close)
    known = np.flatnonzero(~np.isnan(factor))
    steps, noise = np.zeros(len(close)), np.full(len(close), 2e-5)
    steps[known[1:]] = np.diff(factor[known])
    # The factor is constant on most days, so its ordinary change is the file's rounding.
    moved = known[1:][np.diff(close[known]) != 0]
    if len(moved) >= 5:
        sizes = np.abs(steps[moved])
        blocks = np.pad(sizes, (0, -len(sizes) % _BLOCK), "reflect").reshape(-1, _BLOCK)
        usual = np.pad(np.sort(blocks, axis=1)[:, _BLOCK * 3 // 4], 1, "edge")
        nearby = np.maximum(usual[1:-1], np.maximum(usual[2:], usual[:-2]))
        block = np.minimum(moved.searchsorted(np.arange(len(close))) // _BLOCK, len(nearby) - 1)
        noise = np.maximum(noise, 3.5 * nearby[block])
    return steps, noise


def simple_ratio(step: float, tolerance: float) -> float:
    """The split ratio for a log step: 3/2 and not 1.49998, where that is within `tolerance`."""
    ratio = float(Fraction(np.exp(abs(step))).limit_denominator(20))
    near = abs(np.log(ratio) - abs(step)) <= tolerance
    return float(ratio ** np.sign(step) if near else np.exp(step))


def dividend_odds(history: History) -> tuple[float, float]:
    """Log odds that the closes are not adjusted for the dividends beside them.

    The first part comes from the form of the file, the second from its ex-dates. Splits must
    already be undone.
    """
    payouts = history.payouts()
    bars = np.flatnonzero((payouts > 0) & (payouts < 0.5))
    if not len(bars):
        return 0.0, 0.0
    form = -14.0 if Layout.AUTO_ADJUSTED in history.layout else 0.0
    before = history["close"][: bars[-1]]
    if on_ticks(before):
        form += 10 if rounded_to_cents(before) else 20
    elif on_ticks(history["close"][bars[-1] :]):
        form -= 4
    moves = history.moves() + np.log(history["split"])
    return form, odds_of_falls(moves, bars, -np.log1p(-payouts[bars]), np.zeros(len(bars)))


def timing_odds(history: History) -> float:
    """Log odds that prices fall the day after the listed dividends, and not on the day."""
    payouts, moves = history.payouts(), history.moves()
    bars = np.flatnonzero((payouts[:-1] > 0) & (payouts[:-1] < 0.5))
    falls, none = -np.log1p(-payouts[bars]), np.zeros(len(bars))
    return odds_of_falls(moves, bars + 1, falls, none) - odds_of_falls(moves, bars, falls, none)


class Basis:
    """Answers for a stock whose own prices cannot tell: the user's word, or the other stocks'."""

    def __init__(self, stated: Adjusted | None, market: Callable[[], Iterator[History]]) -> None:
        self.stated = stated
        self._market = market

    def includes_splits(self, history: History) -> bool:
        if self.stated is not None:
            return self.stated != "none"
        if history.layout & (Layout.ADJUSTED | Layout.AUTO_ADJUSTED):
            return True
        if self._split_votes:
            return self._split_votes > 0
        if "adj_close" in history:
            # It would show a step at any split that the closes lack.
            return True
        raise _cannot_tell(history.symbol, "splits")

    def includes_dividends(self, history: History) -> bool:
        if self.stated is not None or Layout.ADJUSTED in history.layout:
            return self.stated in ("all", None)
        odds = sum(dividend_odds(history))
        if abs(odds) < CERTAIN:
            odds = self._dividend_odds if abs(self._dividend_odds) > abs(odds) else odds
        if abs(odds) < ENOUGH:
            raise _cannot_tell(history.symbol, "dividends")
        return odds < 0

    @cached_property
    def dividends_are_early(self) -> bool:
        """For Norgate's layout: yes, as it documents, unless the prices show otherwise."""
        return 1 + self._pool(timing_odds, 3 * CERTAIN) > 0

    @cached_property
    def _split_votes(self) -> float:
        return self._pool(lambda history: split_votes(history).sum(), 10)

    @cached_property
    def _dividend_odds(self) -> float:
        def odds(history: History) -> float:
            if "adj_close" in history or "traded_close" in history:
                return 0.0
            history["split"][split_votes(history) >= 0] = 1
            return sum(dividend_odds(history))

        return self._pool(odds, 5 * CERTAIN)

    def _pool(self, evidence: Callable[[History], float], enough: float) -> float:
        total = 0.0
        for history in self._market():
            total += evidence(history)
            if abs(total) >= enough:
                break
        return total


def _cannot_tell(symbol: str, actions: str) -> StatarbError:
    return StatarbError(
        f"The data does not show whether {symbol}'s prices already include its {actions}: "
        "say so with --adjusted none (as traded), splits, or all (splits and dividends)."
    )
