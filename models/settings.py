"""Which models are trained, on what spans, and how."""

from typing import Annotated

from pydantic import Field, PositiveInt

from zipline_statarb.settings import Names, Settings


class ScheduleSettings(Settings):
    """A year is the calendar's number of sessions: 252 in New York."""

    train_years: float = Field(4, gt=0, le=100)
    validation_years: float = Field(1, gt=0, le=20)
    refit_years: float = Field(1, gt=0, le=20)
    # Let the training window grow from `train_years` to `max_train_years` as history allows.
    expanding: bool = False
    max_train_years: float = Field(8, gt=0, le=100)


class ModelSettings(Settings):
    # Passes over the training days, and how many may fail to improve validation Sharpe.
    epochs: int = Field(30, ge=1)
    patience: int = Field(6, ge=1)
    batch_days: int = Field(63, ge=10)
    learning_rate: float = Field(0.003, gt=0)
    hidden: tuple[PositiveInt, ...] = (32, 16, 8, 4)
    # Train the book's `speed` with the weights.
    learn_speed: bool = False

    trees: int = Field(100, ge=1)
    tree_patience: int = Field(20, ge=1)
    tree_depth: int = Field(3, ge=1, le=6)
    # The size of one tree's scores, next to the scores that boosting starts from.
    tree_step: float = Field(0.04, gt=0)
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")] = "cpu"


class EnsembleSettings(Settings):
    models: Annotated[Names, Field(min_length=1)] = ("ffn", "xgb", "linear", "ou")
    # Each model is the mean of this many fits, seeded from `seed` up.
    seeds: int = Field(3, ge=1, le=100)
    seed: int = Field(0, ge=0, lt=2**31)
