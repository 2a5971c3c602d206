"""A list of dicts that is kept as columns until somebody reads it."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True, eq=False, repr=False)
class Rows(Sequence[dict[str, Any]]):
    """A day's positions, orders or transactions, in the form that zipline's frame holds them.

    As dicts, those of a long run take gigabytes. These pickle without ever being built, and load
    as plain lists of dicts with no need for this package.
    """

    columns: Mapping[str, NDArray[Any]]
    # For the columns whose cells are not plain numbers: what turns a number into the cell.
    converters: Mapping[str, Callable[[int], Any]]
    constants: Mapping[str, Any]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        # Built-in iterators only: unlike generators, they can be pickled.
        cells = zip(*map(self._cells, self.columns), strict=True)
        pairs: Iterator[Any] = map(zip, [tuple(self.columns)] * len(self), cells)
        return map(partial(dict, **self.constants), pairs)

    def _cells(self, name: str) -> Iterable[Any]:
        column = self.columns[name]
        numbers = array(column.dtype.char, column.tobytes())
        return map(self.converters[name], numbers) if name in self.converters else numbers

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (iter(self),)

    def __len__(self) -> int:
        return len(self.columns["sid"])

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))
