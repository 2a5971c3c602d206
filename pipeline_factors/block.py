"""Terms that compute a whole pipeline chunk in one call.

This file holds every undocumented zipline hook that the factors use. A term whose `window_length`
is 0 is handed plain arrays, with as many earlier rows as its `dependencies` ask for, and price
columns reach it unadjusted: as traded.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from zipline.pipeline import Factor, Filter
from zipline.pipeline.factors.factor import RecarrayField
from zipline.pipeline.term import Term

from zipline_statarb.arrays import Flags, Floats, Indices


class _Records(np.ndarray):
    """A factor's outputs. Zipline copies its input for each reader, and no reader writes."""

    def copy(self, order: Any = "C") -> _Records:
        return self

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return np.array(item) if isinstance(key, str) else item


class _Block:
    inputs: tuple[Term, ...]
    mask: Term
    params: Any

    window_length = 0
    window_safe = True

    def lookbacks(self) -> tuple[int, ...]:
        """The rows that each input needs before the first output row."""
        return (0,) * len(self.inputs)

    def compute_block(self, dates: pd.DatetimeIndex, sids: Indices, *inputs: Any) -> Any:
        """Return (dates, sids), or (dates, sids, outputs) for a factor with several."""
        raise NotImplementedError

    @cached_property
    def dependencies(self) -> dict[Term, int]:
        return {self.mask: 0, **dict(zip(self.inputs, self.lookbacks(), strict=True))}

    def _run(self, inputs: list[Any], dates: pd.DatetimeIndex, assets: Any) -> Any:
        arrays = [_stacked(values) for values in inputs]
        return self.compute_block(dates, np.asarray(assets), *arrays)


class BlockFilter(_Block, Filter):
    """A Filter that defines `compute_block`."""

    def _compute(self, inputs: list[Any], dates: Any, assets: Any, mask: Flags) -> Flags:
        return self._run(inputs, dates, assets) & mask

    def downsample(self, frequency: str) -> Filter:
        return (self & self).downsample(frequency)


class BlockFactor(_Block, Factor):
    """A Factor that defines `compute_block`. Each of its `outputs` is an attribute."""

    dtype = np.dtype(np.float64)

    def _compute(self, inputs: list[Any], dates: Any, assets: Any, mask: Flags) -> Floats:
        values = np.ascontiguousarray(self._run(inputs, dates, assets), dtype=np.float64)
        values[~mask] = np.nan
        if values.ndim == 2:
            return values
        record = np.dtype([(name, np.float64) for name in self.outputs])
        return values.view(record)[..., 0].view(_Records)

    def downsample(self, frequency: str) -> Factor:
        """Zipline would feed this term single rows, so it gets a plain copy of it instead."""
        copy: Any = self * 1.0
        return copy.downsample(frequency)

    def fields(self) -> dict[str, Factor]:
        """Each output as a Factor of its own, by name."""
        return {name: RecarrayField(self, name) for name in self.outputs}

    def __getattr__(self, name: str) -> Factor:
        outputs = vars(self).get("outputs")
        if isinstance(outputs, tuple) and name in outputs:
            return RecarrayField(self, name)
        raise AttributeError(f"{type(self).__name__} has no attribute or output {name!r}")


def _stacked(values: Any) -> Any:
    """A plain C-ordered array, with a last axis for the outputs of a factor that has several."""
    plain = np.ascontiguousarray(values)
    if plain.dtype.names is None:
        return plain
    return plain.view(np.float64).reshape(*plain.shape, len(plain.dtype.names))


def rows_needed(term: Term) -> int:
    """How many sessions before its first row a term reads."""
    needs = (extra + rows_needed(parent) for parent, extra in term.dependencies.items())
    return max(needs, default=0)
