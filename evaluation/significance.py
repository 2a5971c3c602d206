"""When a p-value supports a claim, and how one is written."""

LEVEL = 0.05
_SMALLEST_SHOWN = 0.001


def p_figure(value: float) -> str:
    """For a table: 0.42, 0.031 or <0.001."""
    if value < _SMALLEST_SHOWN:
        return f"<{_SMALLEST_SHOWN}"
    return f"{value:.{3 if value < 0.1 else 2}f}"


def p_phrase(value: float) -> str:
    """For a sentence: p = 0.42 or p < 0.001."""
    return f"p < {_SMALLEST_SHOWN}" if value < _SMALLEST_SHOWN else f"p = {p_figure(value)}"
