"""Counting what shards hold: by class, and by feature."""

from functools import partial

import numpy as np

from streamhier.corpus import records
from streamhier.corpus.records import COLUMNS, Choice
from streamhier.corpus.shards import EVERYTHING, Shelf
from streamhier.features.terms import FEATURES
from streamhier.workers import Workers

_SHARDS_A_TASK = 32


def take_census(shelf: Shelf, workers: Workers, choice: Choice = EVERYTHING) -> np.ndarray:
    """uint64, (classes, COLUMNS)."""
    return _survey(shelf, workers, choice, 0)[0]


def count_features(shelf: Shelf, workers: Workers, choice: Choice = EVERYTHING) -> tuple[np.ndarray, np.ndarray]:
    """The census, and the number of documents that have each feature."""
    return _survey(shelf, workers, choice, FEATURES)


def widened(census: np.ndarray, classes: int) -> np.ndarray:
    return np.pad(census, ((0, classes - len(census)), (0, 0)))


def _survey(shelf: Shelf, workers: Workers, choice: Choice, features: int) -> tuple[np.ndarray, np.ndarray]:
    shards = shelf.taking(choice).shards
    count = max(1, min(len(shards), workers.count), len(shards) // _SHARDS_A_TASK)
    results = workers.map(partial(_tally, choice, features), [shelf.holding(shards[at::count]) for at in range(count)])
    census, frequencies = next(results)
    for more, more_frequencies in results:
        census += more
        frequencies += more_frequencies
    return census, frequencies


def _tally(choice: Choice, features: int, shelf: Shelf) -> tuple[np.ndarray, np.ndarray]:
    census, frequencies = np.zeros((len(shelf.ranks), COLUMNS), np.uint64), np.zeros(features, np.uint32)
    for part in shelf.one_by_one():
        records.survey(part.words(None, choice), census, frequencies)
    return census, frequencies
