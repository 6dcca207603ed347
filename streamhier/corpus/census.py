"""Counting what shards hold: by class, and by feature."""

import math
from functools import partial

import numpy as np

from streamhier.core.runtime.workers import Workers
from streamhier.corpus import records
from streamhier.corpus.features.embeddings import directions
from streamhier.corpus.features.terms import DENSE, FAMILY_SHIFT, FEATURES
from streamhier.corpus.records import COLUMNS, LENGTH, TERMS, RecordFilter
from streamhier.corpus.shards import EVERYTHING, ShardSet

_SHARDS_A_TASK = 32
_SHARDS_A_MEAN = 8
_VALUES_AT_ONCE = 1 << 19
_IMAGINED_ZEROS = 2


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
    # Adding up a task's frequencies takes about as long as counting half a shard.
    size = sum(shard.size for shard in shards) // workers.sizes.shard
    worthwhile = 1 + math.isqrt(2 * size) if features else len(shards)
    count = max(1, min(len(shards), workers.count, worthwhile), len(shards) // _SHARDS_A_TASK)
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


def mean_embedding(shard_set: ShardSet, dimensions: int) -> np.ndarray:
    """float32: of a sample of the embeddings at unit length, shrunk a little in case they are few or all alike."""
    total, count = np.zeros(dimensions), 0
    step = max(1, len(shard_set.shards) // _SHARDS_A_MEAN)
    if dimensions:
        for part in shard_set.one_by_one()[::step]:
            found = part.read()
            stops = (found.starts + found.field(LENGTH))[found.field(TERMS) >= dimensions]
            stops = stops[found.data[stops - 1] >> FAMILY_SHIFT & 3 == DENSE]
            for some in np.array_split(stops, 1 + len(stops) * dimensions // _VALUES_AT_ONCE):
                total, count = total + directions(found.data, some, dimensions).sum(0), count + len(some)
    return np.asarray(total / (count + _IMAGINED_ZEROS), np.float32)
