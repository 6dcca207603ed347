"""The user's groups of documents, such as those of one seller, which are held out together.

In a model that has them, a stored document starts with a term that is a hash of its group. Learners never read it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamhier.core.kernels.strings import Strings
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.census import count_features
from streamhier.corpus.features.terms import FEATURE_SHIFT, GROUP, KINDS, Terms
from streamhier.corpus.records import KEY, hash_ids
from streamhier.corpus.shards import ShardSet
from streamhier.reading.batch import Batch


def group_terms(batch: Batch, column: str | None, keys: np.ndarray) -> np.ndarray:
    """One for each row, or none if there is no such column in the model. A row without a group is one by itself."""
    if column is None:
        return np.empty(0, np.uint32)
    cells = batch.kept.get(column, [None] * len(batch))
    names = Strings.of("" if cell is None else str(cell).strip().casefold() for cell in cells)
    hashes = hash_ids(*names, names.data[:0])
    return np.asarray(np.where(hashes, hashes, keys).astype(np.uint32) << FEATURE_SHIFT | GROUP, np.uint32)


def with_groups(terms: Terms, groups: np.ndarray) -> Terms:
    if not len(groups):
        return terms
    return Terms(np.arange(len(groups) + 1), groups, terms.values).followed_by(terms.offsets, terms.terms)


def group_sizes(shard_set: ShardSet, workers: Workers) -> np.ndarray:
    """The number of documents, by the hash of a group."""
    return count_features(_just_groups(shard_set), workers)[1]


def groups_in(shard_set: ShardSet, workers: Workers) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each shard, its documents' keys and the hashes of their groups."""
    return workers.map(_groups_of, _just_groups(shard_set).one_by_one(), here=True)


def _groups_of(shard_set: ShardSet) -> tuple[np.ndarray, np.ndarray]:
    documents = shard_set.read().documents()
    return documents.pair(KEY), documents.terms() >> FEATURE_SHIFT


def _just_groups(shard_set: ShardSet) -> ShardSet:
    return replace(shard_set, kinds=np.arange(KINDS) == GROUP)
