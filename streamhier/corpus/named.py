"""The names of classes that stored documents have in their texts.

The store keeps no texts, so they are found as a document is read. Each match is two terms of the kind NAMED: its class,
and then its fields. Learners never read them.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from streamhier.core.kernels.strings import Strings
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.features.names import NameFinder
from streamhier.corpus.features.terms import FEATURE_SHIFT, KINDS, NAMED, Terms
from streamhier.corpus.records import TERMS, RecordFilter
from streamhier.corpus.shards import Records, ShardSet


def name_terms(texts: Strings, finder: NameFinder) -> Terms:
    offsets, matches = finder.matches(texts)
    halves = np.column_stack([matches >> 32, matches]).astype(np.uint32).ravel()
    return Terms(2 * offsets, halves << FEATURE_SHIFT | NAMED, np.empty(0, np.float32))


def just_names(shard_set: ShardSet) -> ShardSet:
    return replace(shard_set, kinds=np.arange(KINDS) == NAMED)


def matches_of(documents: Records) -> tuple[np.ndarray, np.ndarray]:
    """Their offsets and their matches. They were read by `just_names`."""
    halves = (documents.terms() >> FEATURE_SHIFT).astype(np.int64)
    return np.append(0, np.cumsum(documents.field(TERMS) // 2, dtype=np.int64)), halves[::2] << 32 | halves[1::2]


def name_counts(shard_set: ShardSet, record_filter: RecordFilter, workers: Workers) -> np.ndarray:
    """int32, (classes, 2): the documents that name each class, and those of them that have it as a label."""
    parts = workers.map(partial(_counts, record_filter), just_names(shard_set).one_by_one(record_filter))
    return np.asarray(sum(parts, np.zeros((len(shard_set.ranks), 2))), np.int32)


def _counts(record_filter: RecordFilter, shard_set: ShardSet) -> np.ndarray:
    documents, size = shard_set.read(None, record_filter).documents(), len(shard_set.ranks)
    (offsets, matches), (label_offsets, labels) = matches_of(documents), documents.labels()
    rows, named = np.arange(len(documents.starts)) * size, matches >> 32
    is_right = np.isin(np.repeat(rows, np.diff(offsets)) + named, np.repeat(rows, np.diff(label_offsets)) + labels)
    return np.column_stack([np.bincount(named, weights, size) for weights in (None, is_right)])
