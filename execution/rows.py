"""A list of dicts that is kept as columns until somebody reads it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

# A column's values, and what turns each of them into a cell.
Column = tuple[Callable[[Any], Any], Iterable[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Rows(Sequence[dict[str, Any]]):
    """A day's positions, orders or transactions, in the form that zipline's frame holds them.

    As dicts, those of a long run take gigabytes. These pickle without ever being built, and load
    as plain lists of dicts with no need for this package.
    """

    length: int
    columns: Mapping[str, Column]
    constants: Mapping[str, Any]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        # Built-in iterators only: unlike generators, they can be pickled.
        cells = zip(*(map(convert, data) for convert, data in self.columns.values()), strict=True)
        pairs: Iterator[Any] = map(zip, [tuple(self.columns)] * self.length, cells)
        return map(partial(dict, **self.constants), pairs)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (iter(self),)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))
