"""Counting what shards hold: by class, and by feature."""

from functools import partial

import numpy as np

from streamhier.corpus import records
from streamhier.corpus.records import COLUMNS, RecordFilter
from streamhier.corpus.shards import EVERYTHING, ShardSet
from streamhier.features.terms import FEATURES
from streamhier.workers import Workers

_SHARDS_A_TASK = 32


def take_census(shard_set: ShardSet, workers: Workers, record_filter: RecordFilter = EVERYTHING) -> np.ndarray:
    """uint64, (classes, COLUMNS)."""
    return _survey(shard_set, workers, record_filter, 0)[0]


def count_features(
    shard_set: ShardSet, workers: Workers, record_filter: RecordFilter = EVERYTHING
) -> tuple[np.ndarray, np.ndarray]:
    """The census, and the number of documents that have each feature."""
    return _survey(shard_set, workers, record_filter, FEATURES)


def widened(census: np.ndarray, classes: int) -> np.ndarray:
    return np.pad(census, ((0, classes - len(census)), (0, 0)))


def _survey(
    shard_set: ShardSet, workers: Workers, record_filter: RecordFilter, features: int
) -> tuple[np.ndarray, np.ndarray]:
    shards = shard_set.taking(record_filter).shards
    count = max(1, min(len(shards), workers.count), len(shards) // _SHARDS_A_TASK)
    results = workers.map(
        partial(_tally, record_filter, features), [shard_set.holding(shards[at::count]) for at in range(count)]
    )
    census, frequencies = next(results)
    for more, more_frequencies in results:
        census += more
        frequencies += more_frequencies
    return census, frequencies


def _tally(record_filter: RecordFilter, features: int, shard_set: ShardSet) -> tuple[np.ndarray, np.ndarray]:
    census, frequencies = np.zeros((len(shard_set.ranks), COLUMNS), np.uint64), np.zeros(features, np.uint32)
    for part in shard_set.one_by_one():
        records.survey(part.data(None, record_filter), census, frequencies)
    return census, frequencies
