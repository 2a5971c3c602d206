"""What in the data or the settings could flatter every figure of a study."""

from collections.abc import Iterator

from zipline_statarb.study.settings import StudySettings

_SHORTEST_REAL_LAG = 20


def caveats(settings: StudySettings, simulated: bool, coverage: float | None) -> Iterator[str]:
    """`coverage` is the share of member-days that have prices, or None without members."""
    if simulated:
        yield "The market is simulated: no figure says anything of real prices."
    if settings.universe == "complete":
        yield "The stocks were chosen with hindsight, for having a complete history."
    if coverage is None:
        yield "The bundle has no membership file, so nothing shows whether it holds only survivors."
    elif coverage < 0.995:
        yield f"Only {coverage:.0%} of index member-days have prices: the rest could not be traded."
    if settings.published_factors and settings.factor_lag < _SHORTEST_REAL_LAG:
        yield "Factor returns are used before their publication, which is hindsight."
    if settings.execution == "close":
        yield "Orders fill at the close that they were decided on, which nobody can do."
    if not settings.drift:
        yield "Turnover leaves out the trades that undo each day's price moves."
    if not settings.dollar_neutral:
        yield "The book is not dollar-neutral, and its Sharpe is not net of the riskless rate."
