"""Both grow 100 trees on four fifths of the days, and score the last fifth after each."""

import markets
from peers import boosting

from stages import Job
from zipline_statarb.models import XGB, ModelSettings, Sample
from zipline_statarb.models.boosting import tree_parameters

SETTINGS = ModelSettings(trees=100, tree_patience=100)


def _samples(days: int) -> tuple[Sample, Sample]:
    sample = markets.sample(days)
    return sample[: 4 * len(sample) // 5], sample[4 * len(sample) // 5 :]


def ours(days: int) -> Job:
    training, validation = _samples(days)
    XGB.fit(training[:30], validation[:30], ModelSettings(trees=1), 0)

    def job() -> None:
        XGB.fit(training, validation, SETTINGS, 0)

    return job


def peer(days: int) -> Job:
    training, validation = map(markets.as_tables, _samples(days))
    options = tree_parameters(SETTINGS, len(training.features), 0)
    return lambda: boosting.train(training, validation, options, SETTINGS.trees)
