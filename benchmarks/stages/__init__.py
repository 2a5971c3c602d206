"""Each stage has `ours(days)` and `peer(days)`, which set up and return the job to be timed.

Where the two jobs return numbers, they must agree.
"""

from collections.abc import Callable

Job = Callable[[], list[float] | None]
