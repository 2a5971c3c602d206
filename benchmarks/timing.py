"""What the benchmarks share."""

import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from zipline_statarb.models import Sample
from zipline_statarb.portfolio import BookRules, CrossSections, Objective

FEATURES, FACTORS, COST = 18, 5, 5e-4


def cpu_seconds(job: Callable[[], object]) -> float:
    """With BLAS on one thread, so that no side is charged for threads that only spin."""
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        started = time.process_time()
        job()
        return time.process_time() - started


@contextmanager
def scratch_root() -> Iterator[Path]:
    """An empty ZIPLINE_ROOT, and so an empty cache."""
    with tempfile.TemporaryDirectory() as root, mock.patch.dict(os.environ, ZIPLINE_ROOT=root):
        os.environ.pop("STATARB_CACHE", None)
        yield Path(root)


def random_sample(stocks: int, days: int) -> Sample:
    """The paper's shapes, with every stock held on every day, which suits dense peers best."""
    rng, rows = np.random.default_rng(0), days * stocks
    features = rng.standard_normal((rows, FEATURES), np.float32)
    loadings = rng.standard_normal((rows, FACTORS), np.float32)
    numbers = np.tile(np.arange(stocks, dtype=np.int32), days)
    sections = CrossSections.build(np.arange(days + 1) * stocks, numbers, loadings, False)
    returns = (0.02 * rng.standard_normal(rows) + 1e-3 * features[:, 0]).astype(np.float32)
    rates = np.full(rows, COST, np.float32)
    return Sample(features, Objective(sections, returns, rates, BookRules(), drift=False))


def dense(sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A `random_sample`'s features, basis and returns, with days on the first axis."""
    days, objective = len(sample), sample.objective
    features = sample.features.reshape(days, -1, FEATURES)
    return (
        features,
        objective.days.basis.reshape(days, FACTORS, -1),
        objective.returns.reshape(days, -1),
    )


def print_ratios(measure: Callable[..., dict[str, float]]) -> None:
    """Run a benchmark on the command line's whole numbers. Its first entry is ours."""
    seconds = measure(*(map(int, sys.argv[1:] or ["350"])))
    for name, taken in seconds.items():
        print(f"{name:28} {taken:8.3f} s  {taken / next(iter(seconds.values())):7.1f}x")
